package lock

import (
	"context"
	"errors"
	"time"
)

// clockDrift is how long past its end Hudi still honours a lease.
const clockDrift = 500 * time.Millisecond

// owner is the single-owner lock, which Spark takes too. Update and Exclusive both hold it.
type owner struct {
	id       string
	released bool
	// until is zero if the record only states its lease, which then runs from when it is first seen.
	until time.Time
	lease time.Duration
}

// tryOwn takes the owner record if it is free and nobody has waited longer, and otherwise queues up.
func (h *Hold) tryOwn(ctx context.Context) (blocker string, err error) {
	list, _, err := h.readRoster(ctx)
	if err != nil {
		return "", err
	}
	current, version, err := h.records.readOwner(ctx)
	if err != nil {
		return "", err
	}
	switch {
	case current.id == h.id: // a write of ours landed after all
	case version != "" && !h.isFree(current, version):
		blocker = current.id
	case len(list.Waiting) > 0 && list.Waiting[0].ID != h.id:
		blocker = list.Waiting[0].ID
	}
	if blocker == "" {
		if err = h.writeOwner(ctx, version, false); errors.Is(err, errRaced) {
			return "another process", nil
		} else if err == nil && h.listed {
			err = h.amend(ctx, func(r *roster) bool { return r.remove(h.id) })
			h.listed = err != nil
		}
		return "", err
	}
	if h.isFresh(list.Waiting) {
		return blocker, nil
	}
	return blocker, h.amend(ctx, func(r *roster) bool { return h.enter(&r.Waiting) })
}

func (h *Hold) isFree(current owner, version string) bool {
	if version != h.seen {
		h.seen, h.seenAt = version, time.Now()
	}
	switch {
	case current.released:
		return true
	case current.until.IsZero():
		return time.Since(h.seenAt) > current.lease
	}
	return h.now().After(current.until.Add(clockDrift))
}

// writeOwner replaces a version of the owner record by ours. After errRaced the record is not ours.
func (h *Hold) writeOwner(ctx context.Context, version string, released bool) (err error) {
	mine := owner{id: h.id, released: released, until: h.now().Add(h.opts.Lease), lease: h.opts.Lease}
	for range maxSends {
		var written string
		if written, err = h.records.writeOwner(ctx, mine, version); err == nil {
			h.owned = written
			return nil
		}
		// This write, or an earlier one whose answer was lost, may have landed.
		current, found, readErr := h.records.readOwner(ctx)
		switch {
		case readErr != nil:
			return errors.Join(err, readErr)
		case current.id == h.id:
			version, h.owned = found, found
		case found != version:
			h.owned = ""
			return errRaced
		}
	}
	return err
}

func (h *Hold) renew(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.mode != Shared {
		if h.owned == "" {
			return ErrLost
		}
		if err := h.writeOwner(ctx, h.owned, false); err != nil {
			return err
		}
	}
	if h.mode == Update {
		return nil
	}
	return h.amend(ctx, func(r *roster) bool { return r.extend(h.id, h.now().Add(h.opts.Lease)) })
}

func (h *Hold) now() time.Time { return h.opts.Store.Now() }
