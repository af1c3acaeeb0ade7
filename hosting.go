package ingest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/zeebo/xxh3"

	"ingest/pipeline"
	"ingest/pipeline/source"
	"ingest/pipeline/spec"
)

// ErrNotAllowed marks work that its host has no leave to do, or cannot do safely.
var ErrNotAllowed = errors.New("not allowed")

// Hosting is what a worker imposes on a run that it makes for someone else, and may make again.
type Hosting struct {
	Host
	// Dir is where commands run, if there is such a folder, and Commands whether they may.
	Dir      string
	Commands bool
	// Once names the work. Input with no name is loaded once under it.
	Once string
	// Repeated means that the same work has run before.
	Repeated bool
	// CommitsAgain is called before each commit of an append that takes loaded files again.
	// MayRepeat means that an earlier run may have got that far.
	CommitsAgain func()
	MayRepeat    bool
	// Share, if set, is offered the files that can be loaded apart from each other.
	// The run leaves them alone if it returns true.
	Share func(all Part) (bool, error)
	// Part, if set, limits the run to some of the files that were shared.
	Part *Part
}

// Host is a run's view of the machine that it is on.
type Host interface {
	// Locate returns the path or URL to use for one as it was written, or refuses it.
	Locate(location string, isPattern bool) (string, error)
	// Admit may refuse a file that a path has matched, by its resolved name.
	Admit(name string) error
	LookupEnv(name string) (string, bool)
	// ReadFile reads a pipeline or a workflow.
	ReadFile(path string) (*spec.File, error)
}

// The methods of a nil Hosting impose nothing.

func (h *Hosting) locate(location string) (string, error) {
	if h == nil {
		return location, nil
	}
	return h.Locate(location, false)
}

func (h *Hosting) locatePatterns(patterns []string) (_ []string, err error) {
	if h == nil {
		return patterns, nil
	}
	located := slices.Clone(patterns)
	for i := 0; i < len(located) && err == nil; i++ {
		if !isTopic(located[i]) {
			located[i], err = h.Locate(located[i], true)
		}
	}
	return located, err
}

func (h *Hosting) admit() func(string) error {
	if h == nil {
		return nil
	}
	return h.Admit
}

func (h *Hosting) admitWatched(window *windowInput, files []*source.File) error {
	for _, file := range files {
		if h != nil && window.partOf[file].Span == nil && file.Origin.Key != "" {
			if err := h.Admit(file.Origin.Key); err != nil {
				return err
			}
		}
	}
	return nil
}

func (h *Hosting) isPart() bool { return h != nil && h.Part != nil }

// listed leaves a later attempt to look again, as a file that changed may be why the first failed.
func (h *Hosting) listed(step string) map[string]source.Listed {
	if !h.isPart() || h.Part.Step != step || h.Repeated {
		return nil
	}
	files := map[string]source.Listed{}
	for _, file := range h.Part.Files {
		files[file.Name] = file
	}
	return files
}

func (h *Hosting) environment() func(string) (string, bool) {
	if h == nil {
		return os.LookupEnv
	}
	return h.LookupEnv
}

func (h *Hosting) readFile(path string) (*spec.File, error) {
	if h == nil {
		return spec.ReadFile(path)
	}
	return h.ReadFile(path)
}

func (h *Hosting) checkCommands() error {
	if h == nil || h.Commands {
		return nil
	}
	return fmt.Errorf("a command is %w here; start the worker or server with --allow-commands", ErrNotAllowed)
}

func (h *Hosting) commandDir(dir string) string {
	if h == nil || filepath.IsAbs(dir) {
		return dir
	}
	if _, err := os.Stat(h.Dir); err != nil && dir == "" {
		return ""
	}
	return filepath.Join(h.Dir, dir)
}

// place returns a copy of a step's operator that names the host's paths.
func (h *Hosting) place(step string, operator pipeline.Operator) (_ pipeline.Operator, err error) {
	if h == nil {
		return operator, nil
	}
	switch op := operator.(type) {
	case *readFiles:
		placed := *op
		if h.Part != nil && h.Part.Step == step {
			placed.Paths = nil
			for _, file := range h.Part.Files {
				placed.Paths = append(placed.Paths, file.Name)
			}
		}
		placed.Paths, err = h.locatePatterns(placed.Paths)
		return &placed, err
	case *readTable:
		placed := *op
		placed.Location, err = h.locate(op.Location)
		return &placed, err
	case *writeTable:
		placed := *op
		placed.Evolve = op.Evolve || h.Part != nil && slices.Contains(h.Part.Founded, step)
		placed.Location, err = h.locate(op.Location)
		return &placed, err
	case *writeFile:
		placed := *op
		placed.Path, err = h.locate(op.Path)
		return &placed, err
	}
	return operator, nil
}

// nameOnce gives input with no name an id, so that running the work again does not append it again.
// Upserts and overwrites do run again, as what they read may have changed.
func (h *Hosting) nameOnce(t *target) {
	if h != nil && t.opts.ID == "" && t.appends() {
		t.opts.ID, t.opts.Again = h.Once, false
	}
}

func (h *Hosting) beforeCommit(t *target) {
	if h != nil && h.CommitsAgain != nil && t.opts.Again && t.appends() {
		h.CommitsAgain()
	}
}

// within returns the hosting of one of a workflow's pipelines, which has succeeded there so many times.
func (h *Hosting) within(place string, times int) *Hosting {
	if h == nil || place == "" {
		return h
	}
	inner := *h
	inner.Once, inner.Share = fmt.Sprintf("%s/%x/%d", h.Once, xxh3.HashString(place), times), nil
	return &inner
}

// FilesOf returns the text of a pipeline or workflow, and of the files that it is known to run,
// by path. It validates them as far as it can without the environment, which is the worker's.
func FilesOf(path string, opts RunFileOptions) (map[string]string, error) {
	top := &openFile{fileTree: &fileTree{opts: opts, texts: map[string]string{}}, path: path}
	top.opts.Logger = opts.logger()
	scope := opts.scope().Deferred()
	if err := top.read(scope); err != nil {
		return nil, err
	}
	return top.texts, top.checkVariables(scope)
}
