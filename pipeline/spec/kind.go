// Package spec reads pipelines, workflows and settings from YAML.
//
// One tagged struct describes each kind of step, and drives its parsing, its validation and its
// reference page. Every error names its line. Variables are put in after the YAML is parsed, so
// their values cannot change the structure of a file or of an expression.
//
// A struct field is a setting if it has a yaml tag. These tags refine it:
//
//	doc:"..."        what the reference says
//	required:"true"  it must be given
//	enum:"a,b"       the values that it may have
//	default:"a"      what its zero value means, for the reference
//	expr:"true"      it holds SQL, in which a variable stands for one value
//
// In a setting named path, table, file or dir, a variable cannot lead out of the folder before it.
// A setting is text, a number, a bool, a time.Duration, an encoding.TextUnmarshaler, one of this
// package's types, or a slice, pointer or struct of these. An embedded struct lends its settings.
package spec

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"

	"ingest/pipeline"
)

// Kind is one kind of step.
type Kind struct {
	Name, Doc string
	// Example is YAML for the reference. It may be empty.
	Example string
	// New returns a pointer to a struct of settings.
	New func() pipeline.Operator
}

// From is a setting that names another step, and so adds an input after those in "from".
// A graph built in Go leaves it empty, and lists the input in its Step.
type From string

// Pair is one entry of Pairs.
type Pair struct{ Name, Value string }

// Pairs is a mapping that keeps its order.
type Pairs []Pair

// Bytes is a size, written as in 64MB.
type Bytes int64

// UnmarshalText implements encoding.TextUnmarshaler.
func (b *Bytes) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if err != nil || size > math.MaxInt64 {
		return fmt.Errorf("%q is not a size such as 64MB", text)
	}
	*b = Bytes(size)
	return nil
}
