package jobs

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"ingest"
	"ingest/pipeline"
	"ingest/pipeline/source"
	"ingest/pipeline/spec"
)

// The types that jobs have unless they are given another.
const (
	loadType     = "load"
	pipelineType = "pipeline"
	workflowType = "workflow"
)

// DefaultTypes are those that a worker serves unless it is told otherwise.
var DefaultTypes = []string{loadType, pipelineType, workflowType}

const (
	defaultPriority, lowestPriority = 2, 4
	defaultRetries, maxRetries      = 2, 100
)

var typePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z][a-z0-9_-]{1,63}$`) })

// Request is work for a worker: a load, or a pipeline or workflow with the files that it runs.
type Request struct {
	Load *Load `json:"load,omitempty"`
	// File names the one of Files to run.
	File      string            `json:"file,omitempty"`
	Files     map[string]string `json:"files,omitempty"`
	Variables map[string]string `json:"variables,omitempty"`
	// Dir is what relative paths start from; empty means the worker's first root.
	Dir      string   `json:"dir,omitempty"`
	Settings Settings `json:"settings,omitzero"`

	// Engine is remote, or load-balancing, which lets the work be split.
	Engine      string        `json:"engine,omitempty"`
	Type        string        `json:"type,omitempty"`
	Priority    int           `json:"priority,omitempty"`
	Retries     *int          `json:"retries,omitempty"`
	Timeout     time.Duration `json:"timeout_ns,omitempty"`
	FilesPerJob int           `json:"files_per_job,omitempty"`
}

// Load is what ingest.Load takes.
type Load struct {
	Sources []string            `json:"sources"`
	Table   string              `json:"table"`
	Input   ingest.InputOptions `json:"input,omitzero"`
	Where   string              `json:"where,omitempty"`
	Select  string              `json:"select,omitempty"`
	Write   ingest.WriteOptions `json:"write,omitzero"`
}

// Settings are those of a run that go with the work. The others belong to the machine.
type Settings struct {
	CommitEvery  time.Duration       `json:"commit_every_ns,omitempty"`
	CommitBytes  int64               `json:"commit_bytes,omitempty"`
	StuckAfter   time.Duration       `json:"stuck_after_ns,omitempty"`
	Rowset       pipeline.RowsetKind `json:"rowset,omitempty"`
	RowsetSize   int                 `json:"rowset_size,omitempty"`
	BatchDelay   time.Duration       `json:"batch_delay_ns,omitempty"`
	NoDetection  bool                `json:"no_deadlock_detection,omitempty"`
	NoMitigation bool                `json:"no_deadlock_mitigation,omitempty"`
	Verbose      bool                `json:"verbose,omitempty"`
}

// NewRequest returns a request with no work in it yet.
func NewRequest(placement ingest.Placement, opts ingest.RunOptions) Request {
	engine := opts.Engine
	return Request{
		Engine: placement.Engine, Type: placement.Type, Priority: placement.Priority,
		Retries: placement.Retries, Timeout: placement.Timeout, FilesPerJob: placement.FilesPerJob,
		Settings: Settings{
			CommitEvery: opts.CommitEvery, CommitBytes: opts.CommitBytes, StuckAfter: opts.StuckAfter,
			Rowset: engine.Rowset, RowsetSize: engine.RowsetSize, BatchDelay: engine.BatchDelay,
			NoDetection: engine.NoDetection, NoMitigation: engine.NoMitigation,
		},
	}
}

// over returns a worker's options with these settings in place of its own.
func (s Settings) over(opts ingest.RunOptions) ingest.RunOptions {
	opts.CommitEvery, opts.CommitBytes, opts.StuckAfter = s.CommitEvery, s.CommitBytes, cmp.Or(s.StuckAfter, opts.StuckAfter)
	engine := &opts.Engine
	engine.Rowset, engine.RowsetSize = cmp.Or(s.Rowset, engine.Rowset), cmp.Or(s.RowsetSize, engine.RowsetSize)
	engine.BatchDelay = cmp.Or(s.BatchDelay, engine.BatchDelay)
	engine.NoDetection, engine.NoMitigation = s.NoDetection || engine.NoDetection, s.NoMitigation || engine.NoMitigation
	return opts
}

func (r Request) name() string {
	if r.Load != nil {
		return r.Load.Table
	}
	return filepath.Base(r.File)
}

// withDefaults fails with an *ingest.OptionError.
func (r Request) withDefaults() (Request, error) {
	kind, err := r.kind()
	if err != nil {
		return r, &ingest.OptionError{Err: err}
	}
	r.Engine, r.Type = cmp.Or(r.Engine, ingest.LoadBalancingEngine), cmp.Or(r.Type, kind)
	r.Priority = cmp.Or(r.Priority, defaultPriority)
	if kind == workflowType {
		r.Retries = cmp.Or(r.Retries, new(0)) // its actions have retries of their own
	}
	r.Retries = cmp.Or(r.Retries, new(defaultRetries))
	if err := errors.Join(r.checkLimits(), checkType(r.Type), r.checkNoSecrets()); err != nil {
		return r, &ingest.OptionError{Err: err}
	}
	return r, nil
}

var errStdin = errors.New("standard input cannot be sent to another machine; save it where the worker can read it")

func (r Request) kind() (string, error) {
	text, hasFile := r.Files[r.File]
	switch {
	case hasFile == (r.Load != nil):
		return "", errors.New(`a job has either "load", or a "file" that is among its "files"`)
	case hasFile:
		file, err := spec.Parse(r.File, text)
		if err == nil && file.IsWorkflow() {
			return workflowType, nil
		}
		return pipelineType, err
	case len(r.Load.Sources) == 0 || r.Load.Table == "":
		return "", errors.New(`a load needs "sources" and a "table"`)
	case slices.Contains(r.Load.Sources, source.Stdin):
		return "", errStdin
	}
	return loadType, nil
}

func (r Request) checkLimits() error {
	switch {
	case r.Engine != ingest.RemoteEngine && r.Engine != ingest.LoadBalancingEngine:
		return fmt.Errorf("the engine of a job is %s or %s, not %q", ingest.RemoteEngine, ingest.LoadBalancingEngine, r.Engine)
	case r.Priority < 1 || r.Priority > lowestPriority:
		return fmt.Errorf("priority goes from 1 to %d, not %d", lowestPriority, r.Priority)
	case *r.Retries < 0 || *r.Retries > maxRetries:
		return fmt.Errorf("retries goes from 0 to %d, not %d", maxRetries, *r.Retries)
	case r.Timeout < 0 || r.FilesPerJob < 0:
		return errors.New("timeout and files_per_job cannot be negative")
	case r.Dir != "" && !filepath.IsAbs(r.Dir):
		return fmt.Errorf("dir must be an absolute path, not %q", r.Dir)
	case slices.ContainsFunc(r.texts(), isUnstorable):
		return errors.New("a job's paths, files and variables must be UTF-8 with no NUL")
	}
	return nil
}

func checkType(name string) error {
	if !typePattern().MatchString(name) {
		return fmt.Errorf("a job's type is 2 to 64 lower-case letters, digits, - and _, starting with a letter; %q is not", name)
	}
	return nil
}

// texts returns the parts of the request that may name a place or a password.
func (r Request) texts() []string {
	texts := slices.AppendSeq(slices.AppendSeq([]string{r.Dir, r.File}, maps.Values(r.Files)), maps.Values(r.Variables))
	if r.Load != nil {
		texts = append(append(texts, r.Load.Sources...), r.Load.Table, r.Load.Write.Lock, r.Load.Input.Registry)
	}
	return texts
}

// isUnstorable reports whether JSON would change the text, or PostgreSQL refuse it.
func isUnstorable(text string) bool {
	return !utf8.ValidString(text) || slices.Contains([]byte(text), 0)
}
