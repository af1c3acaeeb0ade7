package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"ingest/pipeline"
	"ingest/pipeline/hooks"
	"ingest/pipeline/spec"
)

// runConfig is the file that says how pipelines run.
type runConfig struct {
	Placement
	Memory      spec.Bytes         `yaml:"memory" default:"256MiB" doc:"The budget for rows in memory."`
	Rowset      string             `yaml:"rowset" enum:"blocking,batching,single-row" default:"blocking" doc:"How a hop hands over rows."`
	RowsetSize  *int               `yaml:"rowset_size" default:"10000" doc:"The rows that a hop holds before its producer waits."`
	BatchDelay  time.Duration      `yaml:"batch_delay" default:"50ms" doc:"How long a batching rowset waits for more rows."`
	Detection   *bool              `yaml:"deadlock_detection" default:"true" doc:"Log the hops at risk, and end a deadlocked run with the cycle named."`
	Mitigation  *bool              `yaml:"deadlock_mitigation" default:"true" doc:"Let a hop at risk spill while steps wait on each other."`
	SpillDir    string             `yaml:"spill_dir" doc:"The folder for what does not fit in memory; by default the temporary folder."`
	SpillQuota  spec.Bytes         `yaml:"spill_quota" doc:"The most that spill files may hold at a time; by default there is no limit."`
	StuckAfter  time.Duration      `yaml:"stuck_after" default:"30s" doc:"How long a step may move no rows before the log names it."`
	OpenLineage *openLineageConfig `yaml:"openlineage" doc:"Where to report runs."`
}

type openLineageConfig struct {
	URL       string `yaml:"url" doc:"The server to post events to."`
	APIKey    string `yaml:"api_key" doc:"Its bearer token."`
	File      string `yaml:"file" doc:"A file to append events to, in place of a server."`
	Namespace string `yaml:"namespace" default:"ingest" doc:"The namespace of the jobs."`
}

// ReadPlacement applies a run configuration, and returns where it wants work to run. It takes the
// name of an engine, or the path of a file of settings, in which ${NAME} stands for an environment
// variable. Memory and SpillDir stay as they are if they are set.
func (o *RunOptions) ReadPlacement(nameOrPath string) (Placement, error) {
	engines := []string{LocalEngine, RemoteEngine, LoadBalancingEngine}
	if slices.Contains(engines, nameOrPath) {
		return Placement{Engine: nameOrPath}, nil
	}
	file, err := spec.ReadFile(nameOrPath)
	if errors.Is(err, fs.ErrNotExist) {
		return Placement{}, optionErrorf("--run-config %s is neither a file nor an engine; the engines are %s", nameOrPath, listOf(engines, "and"))
	}
	if err != nil {
		return Placement{}, err
	}
	config := runConfig{Engine: LocalEngine}
	if err := file.Decode(&config, spec.Scope{Environment: os.LookupEnv}); err != nil {
		return Placement{}, err
	}
	if err := config.apply(o); err != nil {
		return Placement{}, file.Locate(err)
	}
	return config.Placement, nil
}

func (c runConfig) apply(o *RunOptions) (err error) {
	switch {
	case c.RowsetSize != nil && *c.RowsetSize < 1:
		return pipeline.SettingError{Setting: "rowset_size", Err: errors.New("must be at least 1")}
	case c.Memory != 0 && c.Memory < MinMemory:
		return pipeline.SettingError{Setting: "memory", Err: fmt.Errorf("must be at least %dMiB", MinMemory>>20)}
	case c.RowsetSize != nil:
		o.Engine.RowsetSize = *c.RowsetSize
	}
	o.Memory, o.SpillDir = cmp.Or(o.Memory, int64(c.Memory)), cmp.Or(o.SpillDir, c.SpillDir)
	o.StuckAfter = c.StuckAfter
	o.Engine.Rowset, o.Engine.BatchDelay = pipeline.RowsetKind(c.Rowset), c.BatchDelay
	o.Engine.NoDetection = c.Detection != nil && !*c.Detection
	o.Engine.NoMitigation = c.Mitigation != nil && !*c.Mitigation
	o.Engine.Spill = pipeline.NewSpillDir(o.SpillDir, int64(c.SpillQuota))
	if c.OpenLineage != nil {
		if o.Lineage, err = c.OpenLineage.reporter(); err != nil {
			return pipeline.SettingError{Setting: "openlineage", Err: err}
		}
	}
	return nil
}

func (c openLineageConfig) reporter() (_ *hooks.Lineage, err error) {
	lineage := &hooks.Lineage{Namespace: cmp.Or(c.Namespace, "ingest")}
	switch {
	case (c.URL == "") == (c.File == ""):
		return nil, errors.New(`give either "url" or "file"`)
	case c.File != "":
		lineage.Send = hooks.ToFile(c.File)
	default:
		lineage.Send, err = hooks.ToServer(c.URL, c.APIKey)
	}
	return lineage, err
}
