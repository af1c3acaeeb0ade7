// Package ingest loads files and Arrow records into Apache Hudi tables, on S3 or in a local folder,
// from any number of processes at once.
//   - A commit is in the table whole or not at all, and an append takes no lock.
//   - A file is loaded once, however often and in however many processes the load runs.
//   - No value changes on its way in: one that does not fit is an error.
//
// [Load] loads files, [Run] runs a pipeline, and [Open] gives a [Table] to append records to or scan.
package ingest

import (
	"cmp"
	"fmt"
	"log/slog"
	"sync"

	"ingest/internal/batch"
	"ingest/internal/storage"
)

// Limits of Options.Memory.
const (
	DefaultMemory = 256 << 20
	MinMemory     = 32 << 20
)

// Options is what every entry point takes. The zero value is durable and bounded in memory.
// Credentials, region and endpoint come from the standard AWS chain and AWS_ENDPOINT_URL.
type Options struct {
	// Memory bounds batches, encoders and upload parts, in bytes; 0 means DefaultMemory.
	// Calls in one process that give the same amount share it.
	Memory int64
	// SpillDir takes what does not fit in Memory; empty means the system's temporary folder.
	SpillDir string
	// Profile is the AWS profile of tables, and of inputs unless SourceProfile is set.
	Profile, SourceProfile string
	// KMSKey asks S3 to encrypt every object written with this key.
	KMSKey string
	// Logger gets warnings and notices; nil means slog.Default.
	Logger *slog.Logger
	// Events, if set, is told what loads do.
	Events *Events
}

func (o Options) withDefaults() (Options, error) {
	o.Memory = cmp.Or(o.Memory, DefaultMemory)
	o.SourceProfile = cmp.Or(o.SourceProfile, o.Profile)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.Events = o.Events.withDefaults()
	if o.Memory < MinMemory {
		return o, optionErrorf("--memory must be at least %d MiB, not %d bytes", MinMemory>>20, o.Memory)
	}
	return o, nil
}

var budgets sync.Map // from Options.Memory to *batch.Budget

func (o Options) budget() *batch.Budget {
	budget, ok := budgets.Load(o.Memory)
	if !ok {
		budget, _ = budgets.LoadOrStore(o.Memory, batch.NewBudget(o.Memory))
	}
	return budget.(*batch.Budget)
}

func (o Options) tableStorage() storage.Options {
	return storage.Options{Profile: o.Profile, KMSKey: o.KMSKey, Budget: o.budget(), SpillDir: o.SpillDir}
}

// OptionError is an option that is wrong whatever the input and the table.
type OptionError struct{ Err error }

func (e *OptionError) Error() string { return e.Err.Error() }
func (e *OptionError) Unwrap() error { return e.Err }

func optionErrorf(format string, args ...any) error {
	return &OptionError{fmt.Errorf(format, args...)}
}
