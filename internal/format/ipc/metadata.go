package ipc

import (
	"encoding/binary"
	"errors"
	"fmt"

	flatbuffers "github.com/google/flatbuffers/go"

	"ingest/internal/schema"
)

// Slots and union members of Arrow's flatbuffers (Message.fbs, Schema.fbs and File.fbs), whose Go types are internal to Arrow.
const (
	messageHeaderType, messageHeader, messageBodyLength    = 1, 2, 3
	schemaHeader, dictionaryHeader, recordHeader           = 1, 2, 3
	schemaFields, schemaMetadata                           = 1, 2
	fieldTypeType, fieldType, fieldChildren, fieldMetadata = 2, 3, 5, 6
	unionType, unionTypeIDs                                = 14, 1
	dictionaryRecord, recordBuffers, recordVariadicCounts  = 1, 2, 4
	footerVersion, footerSchema                            = 0, 1
	footerDictionaries, footerRecords                      = 2, 3
	blockSize, bufferSize                                  = 24, 16
)

var errMetadata = errors.New("damaged Arrow data: its metadata counts more than it holds")

// table reads a flatbuffer. As in Arrow's own code, a bad offset is a panic that the caller contains.
type table struct{ flatbuffers.Table }

func root(data []byte) table {
	return table{flatbuffers.Table{Bytes: data, Pos: flatbuffers.GetUOffsetT(data)}}
}

func vtableOffset(slot int) flatbuffers.VOffsetT { return flatbuffers.VOffsetT(4 + 2*slot) }

func (t table) offset(slot int) flatbuffers.UOffsetT {
	return flatbuffers.UOffsetT(t.Offset(vtableOffset(slot)))
}

func (t table) follow(at flatbuffers.UOffsetT) table {
	return table{flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(at)}}
}

func (t table) child(slot int) table { return t.follow(t.Pos + t.offset(slot)) }

// vector returns where the elements of a vector start, and their number.
func (t table) vector(slot int) (start flatbuffers.UOffsetT, count int) {
	if at := t.offset(slot); at != 0 {
		return t.Vector(at), t.VectorLen(at)
	}
	return 0, 0
}

// checkMessage looks at each count that Arrow's reader allocates by before it reads what is counted.
// A wrong one could exhaust memory, from which there is no recovering.
func checkMessage(meta []byte) error {
	message := root(meta)
	c := counter{left: len(meta) / 4, body: message.GetInt64Slot(vtableOffset(messageBodyLength), 0)}
	switch header := message.child(messageHeader); message.GetByteSlot(vtableOffset(messageHeaderType), 0) {
	case schemaHeader:
		c.count(header, schemaMetadata)
		c.fields(header, schemaFields, 0)
	case dictionaryHeader:
		c.buffers(header.child(dictionaryRecord))
	case recordHeader:
		c.buffers(header)
	}
	return c.err
}

// counter allows one counted thing for every four bytes of a message.
type counter struct {
	left int
	body int64 // bytes
	err  error
}

func (c *counter) spend(n int) bool {
	if n < 0 || n > c.left {
		c.err = errMetadata
	}
	c.left -= n
	return c.err == nil
}

func (c *counter) count(t table, slot int) (start flatbuffers.UOffsetT, count int) {
	if start, count = t.vector(slot); c.spend(count) {
		return start, count
	}
	return 0, 0
}

func (c *counter) fields(parent table, slot, depth int) {
	start, count := c.count(parent, slot)
	if count > 0 && depth > 2*schema.MaxDepth { // a map takes two levels
		c.err = fmt.Errorf("a column is nested more than %d levels deep", schema.MaxDepth)
	}
	for i := 0; i < count && c.err == nil; i++ {
		field := parent.follow(start + flatbuffers.UOffsetT(4*i))
		c.count(field, fieldMetadata)
		if field.GetByteSlot(vtableOffset(fieldTypeType), 0) == unionType {
			c.count(field.child(fieldType), unionTypeIDs)
		}
		c.fields(field, fieldChildren, depth+1)
	}
}

func (c *counter) buffers(record table) {
	start, count := c.count(record, recordBuffers)
	for i := range count {
		if length := record.GetInt64(start + flatbuffers.UOffsetT(bufferSize*i+8)); length < 0 || length > c.body {
			c.err = errMetadata
		}
	}
	start, count = c.count(record, recordVariadicCounts)
	for i := range count {
		c.spend(int(record.GetInt64(start + flatbuffers.UOffsetT(8*i))))
	}
}

// parseFooter returns the schema of a file as a stream would start, and the offsets of its other messages.
// The messages at the start of the file will not do: some writers frame them wrongly, or put dictionaries last.
func parseFooter(data []byte) (schemaMessage []byte, offsets []int64) {
	footer := root(data)
	for _, slot := range []int{footerDictionaries, footerRecords} {
		start, count := footer.vector(slot)
		for blocks := data[start:][:count*blockSize]; len(blocks) > 0; blocks = blocks[blockSize:] {
			offsets = append(offsets, int64(binary.LittleEndian.Uint64(blocks)))
		}
	}
	// Offsets only point forward, so a message is built that ends with all of the footer.
	b := flatbuffers.NewBuilder(len(data) + 64)
	b.Prep(8, len(data))
	start := b.CreateByteVector(data) - flatbuffers.SizeUOffsetT
	b.StartObject(messageHeader + 1)
	b.PrependUOffsetTSlot(messageHeader, start-footer.child(footerSchema).Pos, 0)
	b.PrependInt16Slot(footerVersion, footer.GetInt16Slot(vtableOffset(footerVersion), 0), 0)
	b.PrependByteSlot(messageHeaderType, schemaHeader, 0)
	b.Finish(b.EndObject())
	return b.FinishedBytes(), offsets
}
