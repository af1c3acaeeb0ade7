package hudi

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/avro"
)

const archiveNamePrefix = ".commits_.archive."

// ArchiveName names the nth file of the archive, from 1.
func ArchiveName(n int) string { return archiveNamePrefix + strconv.Itoa(n) + "_1-0-1" }

// ParseArchiveName returns the number of an archive file. Other files give false.
func ParseArchiveName(name string) (int, bool) {
	rest, ok := strings.CutPrefix(name, archiveNamePrefix)
	number, _, _ := strings.Cut(rest, "_")
	n, err := strconv.Atoi(number)
	return n, ok && err == nil
}

// Record is a completed instant with its metadata. Actions other than commits and cleans have none.
type Record struct {
	Time   string
	Action Action
	Commit *CommitMetadata
	Clean  *CleanMetadata
}

type archiveEntry struct {
	Commit  *CommitMetadata `avro:"hoodieCommitMetadata"`
	Replace *CommitMetadata `avro:"hoodieReplaceCommitMetadata"`
	Clean   *CleanMetadata  `avro:"hoodieCleanMetadata"`
	Time    string          `avro:"commitTime"`
	Action  string          `avro:"actionType"`
	State   string          `avro:"actionState"`
}

var archiveSchema = compiled(modelRecord("ArchivedMetaEntry",
	optional("hoodieCommitMetadata", modelRecord("CommitMetadata",
		optional("partitionToWriteStats", mapOf(arrayOf(modelRecord("WriteStat",
			optional("fileId", "string"),
			optional("path", "string"),
			optional("prevCommit", "string"),
			optional("numWrites", "long"),
			optional("numDeletes", "long"),
			optional("numUpdateWrites", "long"),
			optional("totalWriteBytes", "long"),
			optional("totalWriteErrors", "long"),
			optional("partitionPath", "string"),
			optional("numInserts", "long"),
			optional("fileSizeInBytes", "long"))))),
		optional("extraMetadata", mapOf("string")),
		optional("operationType", "string"))),
	optional("hoodieCleanMetadata", cleanMetadataRecord),
	optional("commitTime", "string"),
	optional("actionType", "string"),
	optional("actionState", "string"),
	optional("hoodieReplaceCommitMetadata", modelRecord("ReplaceCommitMetadata",
		optional("partitionToWriteStats", mapOf(arrayOf("HoodieWriteStat"))),
		optional("extraMetadata", mapOf("string")),
		optional("operationType", "string"),
		optional("partitionToReplaceFileIds", mapOf(arrayOf("string")))))))

// The framing of Hudi's log blocks.
const (
	blockMagic      = "#HUDI#"
	logFormat       = 1
	avroDataBlock   = 3
	schemaHeader    = 2
	contentVersion  = 3
	completedInName = "COMPLETED"
)

// AppendArchiveBlock appends one block. An archive file is a run of blocks, so files can be joined.
func AppendArchiveBlock(file []byte, records []Record) ([]byte, error) {
	be := binary.BigEndian
	content := be.AppendUint32(be.AppendUint32(nil, contentVersion), uint32(len(records)))
	for _, record := range records {
		entry := archiveEntry{Time: record.Time, Action: string(record.Action), State: completedInName, Clean: record.Clean}
		if record.Action == Replace {
			entry.Replace = record.Commit
		} else {
			entry.Commit = record.Commit
		}
		encoded, err := archiveSchema().Encode(&entry)
		if err != nil {
			return nil, fmt.Errorf("archiving %s: %w", record.Time, err)
		}
		content = append(be.AppendUint32(content, uint32(len(encoded))), encoded...)
	}

	start, text := len(file), archiveSchema().String()
	file = be.AppendUint64(append(file, blockMagic...), 0)
	body := len(file)
	for _, n := range []int{logFormat, avroDataBlock, 1, schemaHeader, len(text)} {
		file = be.AppendUint32(file, uint32(n))
	}
	file = be.AppendUint64(append(file, text...), uint64(len(content)))
	file = be.AppendUint32(append(file, content...), 0) // no footers
	file = be.AppendUint64(file, uint64(len(file)-start))
	be.PutUint64(file[body-8:], uint64(len(file)-body))
	return file, nil
}

var errBadBlock = errors.New("damaged archive block")

// blockReader takes big-endian fields from a block. Once it runs short, every field is empty.
type blockReader struct {
	rest  []byte
	short bool
}

func (r *blockReader) take(n uint64) []byte {
	if r.short = r.short || n > uint64(len(r.rest)); r.short {
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *blockReader) number(size uint64) (n uint64) {
	for _, b := range r.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

// ReadArchive calls each for every completed instant in an archive file.
func ReadArchive(file []byte, each func(Record) error) error {
	schemas := map[string]*avro.Schema{}
	for blocks := (blockReader{rest: file}); len(blocks.rest) > 0; {
		if !bytes.Equal(blocks.take(uint64(len(blockMagic))), []byte(blockMagic)) {
			return errBadBlock
		}
		block := blockReader{rest: blocks.take(blocks.number(8))}
		block.number(4) // format
		kind := block.number(4)
		var text string
		for headers := block.number(4); headers > 0 && !block.short; headers-- {
			if key, value := block.number(4), block.take(block.number(4)); key == schemaHeader {
				text = string(value)
			}
		}
		content := block.take(block.number(8))
		if block.short || kind != avroDataBlock {
			return errBadBlock
		}
		if schemas[text] == nil {
			parsed, err := avro.Parse(text)
			if err != nil {
				return fmt.Errorf("%w: %w", errBadBlock, err)
			}
			schemas[text] = parsed
		}
		if err := readEntries(content, schemas[text], each); err != nil {
			return err
		}
	}
	return nil
}

func readEntries(content []byte, s *avro.Schema, each func(Record) error) error {
	entries := blockReader{rest: content}
	entries.number(4) // version
	for count := entries.number(4); count > 0; count-- {
		encoded := entries.take(entries.number(4))
		if entries.short {
			return errBadBlock
		}
		var entry archiveEntry
		if _, err := s.Decode(encoded, &entry, avro.SkipUnknown()); err != nil {
			return fmt.Errorf("%w: %w", errBadBlock, err)
		}
		if entry.State != completedInName && entry.State != "" { // old archives hold only completed instants, with no state
			continue
		}
		record := Record{Time: entry.Time, Action: Action(entry.Action), Commit: entry.Commit, Clean: entry.Clean}
		if entry.Replace != nil {
			record.Commit = entry.Replace
		}
		if err := each(record); err != nil {
			return err
		}
	}
	return nil
}
