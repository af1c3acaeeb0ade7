package avro

import (
	"encoding/binary"
	"math"
)

// datum reads values in Avro's binary encoding. After its first error, every value is zero.
type datum struct {
	data []byte
	// allowance bounds the rows and elements, of which those of the null type take no bytes.
	allowance int
	branch    int // of the union read last
	err       error
}

func newDatum(data []byte) *datum { return &datum{data: data, allowance: len(data) + 1<<20} }

func (d *datum) fail(why string) {
	if d.data = nil; d.err == nil {
		d.err = damaged(why)
	}
}

// spend reports whether one more row or element may be read.
func (d *datum) spend() bool {
	if d.allowance--; d.allowance < 0 {
		d.fail("it counts far more values than it has bytes")
	}
	return d.err == nil
}

func (d *datum) long() int64 {
	value, size := binary.Varint(d.data)
	if size <= 0 {
		d.fail("a number is cut short")
		return 0
	}
	d.data = d.data[size:]
	return value
}

func (d *datum) int() int32 {
	value := d.long()
	if int64(int32(value)) != value {
		d.fail("an int has more than 32 bits")
	}
	return int32(value)
}

// index reads which of n branches or symbols follows.
func (d *datum) index(n int) int {
	value := d.long()
	if value < 0 || value >= int64(n) {
		d.fail("a union or enum has a member that the schema lacks")
		return 0
	}
	return int(value)
}

func (d *datum) fixed(size int64) []byte {
	if size < 0 || size > int64(len(d.data)) {
		d.fail("a value is cut short")
		return nil
	}
	value := d.data[:size]
	d.data = d.data[size:]
	return value
}

func (d *datum) bytes() []byte { return d.fixed(d.long()) }

// word reads up to eight little-endian bytes.
func (d *datum) word(size int64) uint64 {
	var padded [8]byte
	copy(padded[:], d.fixed(size))
	return binary.LittleEndian.Uint64(padded[:])
}

func (d *datum) boolean() bool {
	value := d.word(1)
	if value > 1 {
		d.fail("a boolean is neither 0 nor 1")
	}
	return value == 1
}

func (d *datum) float() float32  { return math.Float32frombits(uint32(d.word(4))) }
func (d *datum) double() float64 { return math.Float64frombits(d.word(8)) }

// each calls element for each entry of an array or map.
func (d *datum) each(element decodeFunc) {
	for count := d.long(); count != 0 && d.err == nil; count = d.long() {
		if count < 0 {
			count = -count
			d.long() // the size of these entries
		}
		for ; count > 0 && d.spend(); count-- {
			element(d)
		}
	}
}
