package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/suggest"
	"ingest/pipeline/deadlock"
	"ingest/pipeline/rowset"
)

// Prepared is one run of a graph. Its schemas are known, and no row has moved until Run.
type Prepared struct {
	graph  Graph
	config Config
	shape  deadlock.Graph
	risks  []deadlock.Risk
	steps  []*step // producers before consumers
	hops   []*hop

	// ctx is the context of Prepare, and then that of the steps.
	ctx             context.Context
	cancel          context.CancelCauseFunc
	started, closed bool

	// mu guards the changing state of every step, hop and port. One lock lets a step that is about
	// to wait see exactly who else does; it is held for bookkeeping only, never for work on rows.
	mu  sync.Mutex
	err error // the first
}

type step struct {
	Step
	traits  Traits
	wanted  Wanted
	plan    *Plan
	spill   *SpillDir
	inputs  []*hop
	outputs [][]*hop // the consumers of each output
	// passes holds the sources whose barriers the step passes on as they come.
	passes map[*step]bool

	// Only the copy that is taking uses these.
	barriers map[*step]int64 // the last one seen from each source
	held     []*barrier
	takeErr  error // what ended Take

	ports   []*Port // the copies that are running
	taking  bool    // a copy is taking its next piece of work
	turns   int64
	nextHop int // where ReadAny looks first
	figures StepFigures
}

type hop struct {
	name     string
	from, to *step
	input    int
	feedback bool
	sources  map[*step]bool // those that feed it
	rowset   rowset.Rowset
	spilling *rowset.Spilling // the rowset, if it may spill

	taken int64
	ended bool
	// aligning means that the hop has delivered a barrier that other inputs have yet to.
	aligning bool
	// spillLeave is how many more batches may go to disk before the deadlock must show again.
	spillLeave int
}

// Run prepares a graph and runs it.
func Run(ctx context.Context, graph Graph, config Config) error {
	prepared, err := Prepare(ctx, graph, config)
	if err != nil {
		return err
	}
	return prepared.Run(ctx)
}

// Prepare validates a graph and prepares its steps, producers first.
// The caller calls Run or Close on the result.
func Prepare(ctx context.Context, graph Graph, config Config) (*Prepared, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	layout, err := graph.layOut()
	if err != nil {
		return nil, err
	}
	p := &Prepared{graph: graph, config: config, shape: layout.Graph, risks: layout.Risks(), ctx: ctx}
	steps := p.build(layout)
	if err := p.prepareSteps(); err != nil {
		return nil, p.finish(err)
	}
	routeBarriers(layout, steps)
	return p, nil
}

// Graph returns the graph that was prepared.
func (p *Prepared) Graph() Graph { return p.graph }

// Schema returns the schema of a step's output, or nil for a sink or an unknown step.
func (p *Prepared) Schema(name string) *arrow.Schema {
	for _, s := range p.steps {
		if s.Name == name && s.plan != nil {
			return s.plan.Schema
		}
	}
	return nil
}

// Unread names the steps, and the outputs of steps, whose rows no step reads.
func (p *Prepared) Unread() []string {
	var unread []string
	for _, s := range p.steps {
		for i, hops := range s.outputs {
			if len(hops) == 0 && len(s.plan.Outputs) > 0 {
				unread = append(unread, s.Name+"."+s.plan.Outputs[i])
			} else if len(hops) == 0 {
				unread = append(unread, s.Name)
			}
		}
	}
	return unread
}

// Risks explains each hop at risk of deadlock. It is empty if detection is off.
func (p *Prepared) Risks() []string {
	if p.config.NoDetection {
		return nil
	}
	explained := make([]string, len(p.risks))
	for i, risk := range p.risks {
		explained[i] = p.shape.Explain(risk)
	}
	return explained
}

// build makes the steps and hops, and returns the steps in the graph's order.
func (p *Prepared) build(l *layout) []*step {
	steps, wanted := make([]*step, len(l.Steps)), l.wanted(p.graph.Steps)
	for _, i := range l.order {
		s := &step{Step: p.graph.Steps[i], traits: l.traits[i], wanted: wanted[i], spill: p.config.Spill.Account(), barriers: map[*step]int64{}}
		s.Copies = cmp.Or(s.Copies, runtime.GOMAXPROCS(0))
		if !s.traits.Parallel {
			s.Copies = 1
		}
		steps[i] = s
		p.steps = append(p.steps, s)
	}
	for i, shape := range l.Hops {
		h := &hop{name: l.HopName(i), from: steps[shape.From], to: steps[shape.To], input: shape.Input, feedback: shape.Feedback}
		p.config.equip(h, len(l.Hops), slices.ContainsFunc(p.risks, func(r deadlock.Risk) bool { return r.Hop == i }))
		h.to.inputs = append(h.to.inputs, h)
		p.hops = append(p.hops, h)
	}
	return steps
}

func (p *Prepared) prepareSteps() error {
	if err := p.fire(Event{Point: BeforePrepare}); err != nil {
		return err
	}
	for _, s := range p.steps {
		if err := p.prepareStep(s); err != nil {
			return err
		}
	}
	for _, h := range p.hops {
		if !h.feedback {
			continue
		}
		if err := h.connect(); err != nil {
			return err
		}
		if back, first := h.from.plan.Schema, h.to.inputs[0].from.plan.Schema; !sameColumns(back, first) {
			return inputError(h.to.Name, h.input, "feedback from %q has the columns (%s), but the loop starts with (%s); select the same ones",
				h.from.Name, describe(back), describe(first))
		}
	}
	return nil
}

func (p *Prepared) prepareStep(s *step) error {
	schemas := make([]*arrow.Schema, len(s.inputs))
	for i, h := range s.inputs {
		if h.feedback {
			schemas[i] = schemas[0] // checked once its producer is prepared
			continue
		}
		if err := h.connect(); err != nil {
			return err
		}
		schemas[i] = h.from.plan.Schema
	}
	env := &Env{
		Step: s.Name, Copies: s.Copies, Wanted: s.wanted, Budget: p.config.Budget, Spill: s.spill,
		Reject: p.config.Reject, Logger: p.config.Logger.With("step", s.Name),
	}
	return p.alone(s, func() error {
		plan, err := s.Operator.Prepare(p.ctx, env, schemas)
		if err != nil {
			return err
		}
		if s.plan = plan; plan == nil || plan.Run == nil {
			return errors.New("its operator returned a plan without Run")
		}
		if plan.Schema != nil {
			s.outputs = make([][]*hop, max(1, len(plan.Outputs)))
		}
		return nil
	})
}

// connect attaches a hop to the output of its producer, which is prepared.
func (h *hop) connect() error {
	plan, name := h.from.plan, h.to.Inputs[h.input].Output
	output := slices.Index(plan.Outputs, name)
	switch {
	case plan.Schema == nil:
		return inputError(h.to.Name, h.input, "step %q emits no rows; read from the step before it", h.from.Name)
	case len(plan.Outputs) == 0 && name == "":
		output = 0
	case len(plan.Outputs) == 0:
		return inputError(h.to.Name, h.input, "step %q has a single output; leave out %q", h.from.Name, "."+name)
	case name == "":
		return inputError(h.to.Name, h.input, "step %q has the outputs %s; name one, as in %q",
			h.from.Name, strings.Join(plan.Outputs, ", "), h.from.Name+"."+plan.Outputs[0])
	case output < 0:
		return inputError(h.to.Name, h.input, "step %q has no output %q%s", h.from.Name, name, suggest.HintOrList(name, plan.Outputs))
	}
	h.from.outputs[output] = append(h.from.outputs[output], h)
	return nil
}

func sameColumns(a, b *arrow.Schema) bool { return describe(a) == describe(b) }

func describe(schema *arrow.Schema) string {
	columns := make([]string, schema.NumFields())
	for i, field := range schema.Fields() {
		columns[i] = fmt.Sprintf("%s %s", field.Name, field.Type)
	}
	return strings.Join(columns, ", ")
}
