package pipeline

import (
	"context"
	"fmt"
	"time"
)

// Point is a moment in the life of a run.
type Point string

// The points of a run, in order. Finish follows every Start, and Completed every BeforePrepare.
const (
	BeforePrepare Point = "before prepare"
	Start         Point = "start"       // schemas are known
	BeforeStep    Point = "before step" // once for each step, before its Init
	Finish        Point = "finish"      // every step has stopped
	Completed     Point = "completed"   // everything is freed
)

// Event is what a Hook is told.
type Event struct {
	Point Point
	Run   *Prepared
	Step  string // at BeforeStep
	Err   error  // at Finish and Completed: why the run failed, or nil
}

// Hook observes a run. It is called on the goroutine that calls Prepare or Run.
// Its error fails the run.
type Hook func(ctx context.Context, event Event) error

func (p *Prepared) fire(event Event) error {
	event.Run = p
	ctx := p.ctx
	if event.Point == Finish || event.Point == Completed {
		ctx = context.WithoutCancel(ctx) // a failure is to be reported too
	}
	var failed error
	for _, hook := range p.config.Hooks {
		if err := guard(func() error { return hook(ctx, event) }); err != nil {
			failed = join(failed, fmt.Errorf("%s hook: %w", event.Point, err))
		}
	}
	return failed
}

// StepFigures is what a step has done so far.
type StepFigures struct {
	Name    string `json:"name"`
	Copies  int    `json:"copies"`
	RowsIn  int64  `json:"rows_in"`
	RowsOut int64  `json:"rows_out"`
	// The time that the step has been blocked on empty and on full hops.
	WaitedForInput  time.Duration `json:"waited_for_input_ns"`
	WaitedForOutput time.Duration `json:"waited_for_output_ns"`
	// BytesSpilled counts the step's own spill files and those of the hops that leave it.
	BytesSpilled int64 `json:"bytes_spilled"`
	// Silent is the longest that a copy has now been in the step's own code, taking and emitting
	// nothing. It grows while the step waits for something outside the pipeline.
	Silent time.Duration `json:"-"`
}

func (f *StepFigures) addWait(port *Port, waited time.Duration) {
	switch port.waiting {
	case forRows:
		f.WaitedForInput += waited
	case forRoom:
		f.WaitedForOutput += waited
	}
}

// HopFigures is how full a hop is now.
type HopFigures struct {
	From string `json:"from"`
	To   string `json:"to"`
	Rows int64  `json:"rows"`
	// Fill is its share of the capacity, in rows or bytes. Past 1, the producer waits or the hop spills.
	Fill float64 `json:"fill"`
}

// Hops returns the state of every hop. It may be called at any time.
func (p *Prepared) Hops() (all []HopFigures) {
	for _, s := range p.steps {
		for _, h := range s.inputs {
			rows, fill := h.rowset.Fill()
			all = append(all, HopFigures{From: h.from.Name, To: s.Name, Rows: rows, Fill: fill})
		}
	}
	return all
}

// Figures returns the figures of every step, producers first. It may be called at any time.
func (p *Prepared) Figures() []StepFigures {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := make([]StepFigures, len(p.steps))
	for i, s := range p.steps {
		f := s.figures
		f.Name, f.Copies, f.BytesSpilled = s.Name, s.Copies, s.spill.Written()
		for _, port := range s.ports {
			since := time.Since(port.lastSeen)
			f.addWait(port, since)
			if port.waiting == notWaiting {
				f.Silent = max(f.Silent, since)
			}
		}
		all[i] = f
	}
	return all
}
