package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"ingest"
)

const (
	maxOpenTables = 1000
	// idleTableTime is how long a table stays open after its last request.
	idleTableTime = 5 * time.Minute
)

// intakes keeps one Intake for each table in use.
type intakes struct {
	ctx  context.Context
	opts ingest.IntakeOptions

	mu      sync.Mutex
	open    map[string]*openIntake
	closing sync.WaitGroup
}

type openIntake struct {
	get    func() (*ingest.Intake, error)
	users  int
	expiry *time.Timer
}

func newIntakes(ctx context.Context, opts ingest.IntakeOptions) *intakes {
	return &intakes{ctx: context.WithoutCancel(ctx), opts: opts, open: map[string]*openIntake{}}
}

func (s *intakes) add(ctx context.Context, table string, upload ingest.Upload) (ingest.Receipt, error) {
	held := s.hold(table)
	if held == nil {
		return ingest.Receipt{}, errOverloaded
	}
	intake, err := held.get()
	defer s.release(table, held, err == nil)
	if err != nil {
		return ingest.Receipt{}, errors.Join(ingest.ErrTryLater, err)
	}
	return intake.Add(ctx, upload)
}

// hold returns nil if too many tables are in use.
func (s *intakes) hold(table string) *openIntake {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.open[table]
	if held == nil {
		for other, idle := range s.open {
			if len(s.open) < maxOpenTables {
				break
			}
			s.retire(s.ctx, other, idle)
		}
		if len(s.open) >= maxOpenTables {
			return nil
		}
		held = &openIntake{get: sync.OnceValues(func() (*ingest.Intake, error) { return ingest.NewIntake(s.ctx, table, s.opts) })}
		held.expiry = time.AfterFunc(idleTableTime, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.retire(s.ctx, table, held)
		})
		s.open[table] = held
	}
	held.users++
	return held
}

func (s *intakes) release(table string, held *openIntake, opened bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if held.users--; opened {
		held.expiry.Reset(idleTableTime)
	} else if s.open[table] == held { // the next request tries anew
		held.expiry.Stop()
		delete(s.open, table)
	}
}

// retire closes an intake unless it is in use.
func (s *intakes) retire(ctx context.Context, table string, held *openIntake) {
	if held.users > 0 || s.open[table] != held {
		return
	}
	held.expiry.Stop()
	delete(s.open, table)
	s.closing.Go(func() {
		if intake, err := held.get(); err == nil {
			intake.Close(ctx)
		}
	})
}

func (s *intakes) close(ctx context.Context) {
	s.mu.Lock()
	for table, held := range s.open {
		s.retire(ctx, table, held)
	}
	s.mu.Unlock()
	s.closing.Wait()
}
