package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"ingest"
	"ingest/pipeline/spec"
)

// app holds what all commands share.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	json, verbose  bool
	opts           ingest.Options
	// started is false while an error can only be one of the command line.
	started bool
}

func (a *app) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&a.json, "json", false, "print results as JSON")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "log details to standard error")
	flags.Var((*sizeFlag)(&a.opts.Memory), "memory", "memory to work in; the rest spills to disk (default 256MiB)")
	flags.StringVar(&a.opts.SpillDir, "spill-dir", "", "`folder` for what does not fit in memory (default the temporary folder)")
	flags.StringVar(&a.opts.Profile, "profile", "", "AWS `profile` to use")
	flags.StringVar(&a.opts.SourceProfile, "source-profile", "", "AWS `profile` for reading input, if it differs")
	flags.StringVar(&a.opts.KMSKey, "sse-kms-key", "", "encrypt every S3 object written with this KMS `key`")
}

func (a *app) start() {
	a.started = true
	limitHeap(max(cmp.Or(a.opts.Memory, ingest.DefaultMemory), ingest.MinMemory))
	options := &slog.HandlerOptions{}
	if a.verbose {
		options.Level = slog.LevelDebug
	}
	if a.opts.Logger = slog.New(slog.NewTextHandler(a.stderr, options)); a.json {
		a.opts.Logger = slog.New(slog.NewJSONHandler(a.stderr, options))
	}
}

func (a *app) options() ingest.Options { return a.opts }

func (a *app) open(ctx context.Context, location string) (*ingest.Table, error) {
	return ingest.Open(ctx, location, a.opts)
}

func (a *app) printJSON(value any) error {
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// print writes a result, as JSON or as the text that describe gives.
func (a *app) print(result any, describe func(text io.Writer)) error {
	if a.json {
		return a.printJSON(result)
	}
	var text strings.Builder
	describe(&text)
	_, err := io.WriteString(a.stdout, printable(text.String()))
	return err
}

// notef writes to standard error, where a failure has nowhere to be reported.
func (a *app) notef(format string, args ...any) {
	_, _ = io.WriteString(a.stderr, printable(fmt.Sprintf(format+"\n", args...)))
}

func (a *app) printError(err error) { a.notef("ingest: %v", err) }

// printable keeps names that came from files from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// counted gives "1 row" and "2,000 rows".
func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

func sized(bytes int64) string { return humanize.Bytes(uint64(bytes)) }

// sizeFlag is a number of bytes, written as in 64MB.
type sizeFlag int64

func (s *sizeFlag) Set(text string) error { return (*spec.Bytes)(s).UnmarshalText([]byte(text)) }
func (s *sizeFlag) Type() string          { return "size" }

func (s *sizeFlag) String() string {
	if *s == 0 {
		return ""
	}
	return sized(int64(*s))
}
