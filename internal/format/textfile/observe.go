package textfile

import (
	"context"
	"math"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"ingest/internal/format"
	"ingest/internal/schema"
	"ingest/internal/schema/infer"
)

const (
	surveyBlockBytes = 256 << 10
	sampleBytes      = 1 << 20
	// longSampleBytes is how far a sample goes for a column that has had only nulls.
	longSampleBytes = 32 << 20
	wholeText       = math.MaxInt64
)

// survey is what the first part of a text holds.
type survey struct {
	pass   *pass
	locale infer.Locale
	seen   infer.Columns
	err    error
}

func (r *reader) newSurvey(thorough bool) (*survey, error) {
	p, err := r.newPass(min(surveyBlockBytes, r.layout.BlockBytes))
	opts := r.source.Options
	locale := infer.Locale{DecimalMark: r.layout.DecimalMark, DateOrder: opts.DateOrder, Zone: opts.Timezone, Thorough: thorough}
	return &survey{pass: p, locale: locale}, err
}

// extend reads on, on every core, up to an offset and while more is wanted.
func (s *survey) extend(ctx context.Context, limit int64, wanted func() bool) error {
	r := s.pass.reader
	for s.err == nil && !s.pass.done && s.pass.offset < limit && wanted() {
		var group errgroup.Group
		parts := make([]*infer.Columns, 2*runtime.GOMAXPROCS(0))
		for i := 0; i < len(parts) && !s.pass.done && s.pass.offset < limit && s.err == nil; i++ {
			var c *chunk
			if c, s.err = s.pass.next(ctx); s.err != nil {
				break
			}
			group.Go(func() error {
				defer c.free()
				b, err := c.block(ctx)
				if err == nil {
					parts[i], err = r.syntax.Observe(b, &s.locale)
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			s.err = err
		}
		for _, part := range parts {
			if part != nil {
				s.seen.Merge(part)
			}
		}
		if s.err == nil && s.seen.Count() > format.MaxColumns {
			s.err = r.source.TooManyColumns()
		}
	}
	return s.err
}

// sampleEnd overlooks a short header, which would otherwise leave one more block to one core.
func (r *reader) sampleEnd() int64 {
	return int64(r.layout.Skip/surveyBlockBytes*surveyBlockBytes + sampleBytes)
}

func always() bool { return true }

func (r *reader) Observe(ctx context.Context, into *infer.Inference, whole bool) error {
	s, err := r.newSurvey(false)
	if err != nil {
		return err
	}
	defer s.pass.close()
	some := func(has func(*infer.Shape) bool) bool { return slices.ContainsFunc(s.seen.Shapes(), has) }
	_ = s.extend(ctx, r.sampleEnd(), always) // the error is kept
	_ = s.extend(ctx, longSampleBytes, func() bool { return !whole && some((*infer.Shape).IsEmpty) })
	err = s.extend(ctx, wholeText, func() bool { return whole || s.seen.Count() == 0 || some((*infer.Shape).Unsettled) })
	if err != nil {
		return err
	}
	columns, err := r.syntax.Columns(&s.seen)
	if err == nil {
		into.AddColumns(columns)
	}
	return err
}

// notationOf reads as much of the text as it takes to settle the notation of a target column.
func (r *reader) notationOf(ctx context.Context, column int, enough func(infer.Notation) bool) (found infer.Notation, err error) {
	r.notationMu.Lock()
	defer r.notationMu.Unlock()
	if r.notation == nil {
		s, err := r.newSurvey(true)
		if err != nil {
			return found, err
		}
		r.notation = s
	}
	s := r.notation
	unsettled := func() bool {
		names := r.syntax.Names()
		if names == nil {
			names = s.seen.Names()
		}
		if at := slices.Index(schema.Match(r.plan.Target.Fields(), names), column); at >= 0 && at < len(s.seen.Shapes()) {
			found = s.seen.Shapes()[at].Notation()
		}
		return !enough(found)
	}
	_ = s.extend(ctx, r.sampleEnd(), always) // the error is kept
	err = s.extend(ctx, wholeText, unsettled)
	unsettled()
	return found, err
}
