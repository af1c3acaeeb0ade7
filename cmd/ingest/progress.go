package main

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"ingest"
)

// progressDelay spares a short load the flicker of a bar.
const progressDelay = 300 * time.Millisecond

// progressBar draws a run's progress. A nil one does nothing.
type progressBar struct {
	out     io.Writer
	started time.Time
	rows    atomic.Int64
	area    *mpb.Progress
	bar     *mpb.Bar
}

// startProgress shows the progress of the run on standard error, if that is a terminal.
func (a *app) startProgress(opts *ingest.RunOptions) *progressBar {
	if !isTerminal(a.stderr) || a.verbose {
		return nil
	}
	p := &progressBar{out: a.stderr, started: time.Now()}
	opts.Progress = p.update
	return p
}

func (p *progressBar) update(now ingest.Progress) {
	if time.Since(p.started) < progressDelay {
		return
	}
	p.rows.Store(now.Rows)
	if p.bar == nil && now.TotalBytes == 0 {
		p.area = mpb.New(mpb.WithOutput(p.out), mpb.WithWidth(1))
		p.bar = p.area.AddSpinner(0, mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return counted(p.rows.Load(), "row") })))
	}
	if p.bar == nil {
		p.area = mpb.New(mpb.WithOutput(p.out), mpb.WithWidth(40))
		p.bar = p.area.AddBar(0,
			mpb.PrependDecorators(decor.Percentage(decor.WC{W: 5})),
			mpb.AppendDecorators(decor.Any(func(s decor.Statistics) string {
				return sized(s.Current) + " of " + sized(s.Total) + ", " + counted(p.rows.Load(), "row")
			})))
	}
	p.bar.SetTotal(now.TotalBytes, false)
	p.bar.SetCurrent(now.Bytes)
}

func (p *progressBar) stop() {
	if p != nil && p.bar != nil {
		p.bar.Abort(true)
		p.area.Wait()
	}
}
