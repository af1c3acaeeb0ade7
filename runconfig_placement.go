package ingest

import "time"

// The engines of a run configuration.
const (
	LocalEngine         = "local"
	RemoteEngine        = "remote"
	LoadBalancingEngine = "load-balancing"
)

// Placement is the part of a run configuration that says where work runs.
type Placement struct {
	Engine      string        `yaml:"engine" enum:"local,remote,load-balancing" default:"local" doc:"Where pipelines run: here, on one server, or on the workers of a queue."`
	Server      string        `yaml:"server" doc:"The URL of an ingest serve."`
	Queue       string        `yaml:"queue" doc:"An SQLite file or a postgres:// URL."`
	Type        string        `yaml:"type" doc:"The type of the job, in place of load, pipeline or workflow."`
	Priority    int           `yaml:"priority" default:"2" doc:"From 1, which is claimed first, to 4."`
	Retries     *int          `yaml:"retries" default:"2" doc:"More attempts after a job has failed; for a workflow 0 by default."`
	Timeout     time.Duration `yaml:"timeout" doc:"The longest that one attempt may take; by default there is no limit."`
	FilesPerJob int           `yaml:"files_per_job" doc:"The most files in one part of a job that is split."`
	Schedule    string        `yaml:"schedule" doc:"A cron expression: run at those times, rather than now."`
}

// ReadRunConfig applies a run configuration of the local engine. See ReadPlacement.
func (o *RunOptions) ReadRunConfig(nameOrPath string) error {
	placement, err := o.ReadPlacement(nameOrPath)
	if err == nil && placement.Engine != LocalEngine {
		return optionErrorf("--run-config %s: only the engine %s can be used here", nameOrPath, LocalEngine)
	}
	return err
}
