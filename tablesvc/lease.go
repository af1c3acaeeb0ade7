package tablesvc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ingest/commitlog"
)

// ErrLeaseHeld means that another process is the designated writer.
var ErrLeaseHeld = errors.New("the table's services are being run")

func isLive(log *commitlog.Log, lease commitlog.Lease) bool {
	return log.Store().Now().Before(lease.Until) && !log.Options().Dead(lease.Process)
}

func (s *Service) mayTake(lease commitlog.Lease, designated bool) bool {
	return lease.ID == s.id || !isLive(s.log, lease) || designated && !lease.Designated
}

// takeLease takes or renews the lease.
func (s *Service) takeLease(ctx context.Context, designated bool) error {
	err := s.swapLease(ctx, designated)
	s.holding = err == nil
	return err
}

func (s *Service) swapLease(ctx context.Context, designated bool) error {
	return s.log.UpdateServices(ctx, func(notes *commitlog.Services) error {
		if !s.mayTake(notes.Lease, designated) {
			return fmt.Errorf("%w by %s", ErrLeaseHeld, notes.Lease.Process)
		}
		notes.Lease = commitlog.Lease{ID: s.id, Process: s.log.Options().Process, Designated: designated, Until: s.now().Add(s.opts.LeaseTime)}
		return nil
	})
}

// underLease runs work while it renews the lease, and cancels it if another process takes that.
func (s *Service) underLease(ctx context.Context, designated bool, work func(context.Context) error) error {
	if err := s.takeLease(ctx, designated); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for s.sleep(ctx, s.opts.LeaseTime/3) == nil {
			if err := s.swapLease(ctx, designated); errors.Is(err, ErrLeaseHeld) {
				stop(err)
			}
		}
	}()
	err := work(ctx)
	stop(nil)
	<-stopped
	if lost := context.Cause(ctx); errors.Is(lost, ErrLeaseHeld) {
		s.holding = false
		return lost
	}
	return err
}

// release frees the lease, although ctx may be cancelled.
func (s *Service) release(ctx context.Context) error {
	if !s.holding {
		return nil
	}
	s.holding = false
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	return s.log.UpdateServices(ctx, func(notes *commitlog.Services) error {
		if notes.Lease.ID == s.id {
			notes.Lease = commitlog.Lease{}
		}
		return nil
	})
}
