package main

import (
	"context"
	"os"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"ingest/internal/jobs"
	"ingest/internal/server"
	"ingest/internal/startup"
	"ingest/internal/storage"
)

const (
	serverSlots = 4
	// lastLook is how long submitters get to see how a job ended, once a stopping server has drained it.
	lastLook = time.Second
)

// serveJobsFlags are those of the server's job API, and of the worker in it that runs remote jobs.
type serveJobsFlags struct {
	queue  string
	worker jobs.WorkerOptions
}

func (f *serveJobsFlags) add(flags *pflag.FlagSet) {
	addQueueFlag(flags, &f.queue)
	flags.StringArrayVar(&f.worker.Roots, "job-root", nil, "another folder or s3:// `URL` that remote jobs may read and write; may be repeated")
	addWorkerFlags(flags, &f.worker, serverSlots)
}

func (f *serveJobsFlags) serve(ctx context.Context, app *app, s *server.Server, rows server.RowsOptions) error {
	root, err := storage.ParseLocation(rows.Root)
	if err != nil {
		return err
	}
	opts, remoteType := f.worker, jobs.RemoteType(root.String())
	opts.Roots, opts.Types, opts.Run = append([]string{rows.Root}, opts.Roots...), []string{remoteType}, rows.Intake.Run
	if err := opts.Validate(); err != nil {
		return err
	}
	queue, err := f.open(ctx, s.HasToken())
	if err != nil && (ctx.Err() != nil || f.queue != "" || os.Getenv("INGEST_QUEUE") != "") {
		return startup.UnlessStopped(ctx, err)
	} else if err != nil { // rows need no queue, and a container may have no home for the default one
		if s.LackJobs(err); s.HasToken() {
			app.opts.Logger.Warn("jobs are off; name a queue with --queue", "error", err)
		}
		return s.Serve(ctx)
	}
	defer queue.Close() //nolint:errcheck // all was committed before
	if s.TakeJobs(queue, remoteType); !s.HasToken() {
		return s.Serve(ctx)
	}
	worker, err := jobs.NewWorker(queue, opts)
	if err != nil {
		return err
	}
	return serveWithWorker(ctx, s, worker)
}

// open does not create the default queue just to show that it is empty.
func (f *serveJobsFlags) open(ctx context.Context, takesJobs bool) (*jobs.Queue, error) {
	address, err := jobs.Address(f.queue)
	if err == nil && !takesJobs && f.queue == "" && os.Getenv("INGEST_QUEUE") == "" {
		_, err = os.Stat(address)
	}
	if err != nil {
		return nil, err
	}
	return jobs.Open(ctx, address)
}

// serveWithWorker goes on answering while the worker drains.
func serveWithWorker(ctx context.Context, s *server.Server, worker *jobs.Worker) error {
	both, working := errgroup.WithContext(ctx)
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	wasBusy := make(chan bool, 1)
	context.AfterFunc(working, func() {
		s.Drain()
		status, _ := worker.Status()
		wasBusy <- status.Running > 0
	})
	both.Go(func() error { return s.Serve(serving) })
	both.Go(func() error {
		defer stopServing()
		err := worker.Run(working)
		if err == nil && <-wasBusy {
			time.Sleep(lastLook)
		}
		return err
	})
	return both.Wait()
}
