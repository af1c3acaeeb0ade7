package ingest

import "time"

// Events tells a program what its loads are doing, as for metrics. Any of the functions may be nil.
// They are called from many goroutines, and must not block.
type Events struct {
	// Table is told of a table that is being written, perhaps more than once.
	Table func(*Table)
	// Commit is told of each commit of a load.
	Commit func(CommitEvent)
	// Lag is told what an endless source has yet to load: records of Kafka, or files.
	Lag func(source string, waiting int64)
	// Refused is told of a watched file or a request that could not be loaded as it is.
	Refused func(source string)
	// Outage is told why a table cannot be written for now, and nil once it can.
	Outage func(table string, err error)
}

// CommitEvent is one commit of a load.
type CommitEvent struct {
	Table                     string
	Rows, RejectedRows, Bytes int64
	// Took runs from when the commit began to read until it was acknowledged.
	Took time.Duration
}

// withDefaults returns Events in which no function is nil.
func (e *Events) withDefaults() *Events {
	var filled Events
	if e != nil {
		filled = *e
	}
	if filled.Table == nil {
		filled.Table = func(*Table) {}
	}
	if filled.Commit == nil {
		filled.Commit = func(CommitEvent) {}
	}
	if filled.Lag == nil {
		filled.Lag = func(string, int64) {}
	}
	if filled.Refused == nil {
		filled.Refused = func(string) {}
	}
	if filled.Outage == nil {
		filled.Outage = func(string, error) {}
	}
	return &filled
}
