package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
)

var formats = []string{"csv", "tsv", "json", "jsonl", "parquet", "avro", "arrow"}

// Validate reports every option that no input could be read with.
func (o *Options) Validate() error {
	_, badDelimiter := o.DelimiterByte()
	_, badEncoding := o.TextEncoding()
	faults := []error{badDelimiter, badEncoding}
	if o.Format != "" && !slices.Contains(formats, o.Format) {
		faults = append(faults, fmt.Errorf("unknown --format %q; use one of %s", o.Format, strings.Join(formats, ", ")))
	}
	if o.DecimalMark != "" && o.DecimalMark != "." && o.DecimalMark != "," {
		faults = append(faults, fmt.Errorf(`--decimal-mark is "." or ",", not %q`, o.DecimalMark))
	}
	if o.SkipLines != nil && *o.SkipLines < 0 {
		faults = append(faults, errors.New("--skip-lines cannot be negative"))
	}
	if o.MaxExpansion < 0 {
		faults = append(faults, errors.New("--max-expansion cannot be negative"))
	}
	return errors.Join(faults...)
}

// DelimiterByte returns the delimiter, or 0 if it is to be detected.
func (o *Options) DelimiterByte() (byte, error) {
	switch d := o.Delimiter; {
	case d == "tab", d == `\t`, d == "" && o.Format == "tsv":
		return '\t', nil
	case d == "":
		return 0, nil
	case len(d) == 1 && d[0] < utf8.RuneSelf && !strings.Contains("\"\r\n\x00", d):
		return d[0], nil
	}
	return 0, fmt.Errorf(`--delimiter is "tab" or one ASCII character other than a quote or line end, not %q`, o.Delimiter)
}

// TextEncoding returns the encoding, or nil for UTF-8.
func (o *Options) TextEncoding() (encoding.Encoding, error) {
	name := strings.ToLower(o.Encoding)
	if name == "" || name == "utf-8" || name == "utf8" {
		return nil, nil
	}
	if known, _ := ianaindex.IANA.Encoding(name); known != nil && !strings.HasPrefix(name, "utf-16") {
		return known, nil
	}
	known, err := htmlindex.Get(name)
	if err != nil {
		return nil, fmt.Errorf("unknown --encoding %q; use a name such as windows-1252, latin1, shift_jis or utf-16le", o.Encoding)
	}
	return known, nil
}
