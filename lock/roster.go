package lock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
)

const (
	rosterFormat = 1
	// maxSends bounds the repeats of a write that got no clear answer.
	maxSends = 3
)

// roster holds what Hudi's lock has no room for: shared holders and the queue. It is a record of
// its own, because a change to the owner record would break the renewals of a Spark that holds it.
type roster struct {
	Format int    `json:"format"`
	Nonce  string `json:"nonce"`
	// Excluding is the owner, once it has asked for Exclusive.
	Excluding []member `json:"excluding,omitempty"`
	Sharing   []member `json:"sharing,omitempty"`
	Waiting   []member `json:"waiting,omitempty"`
}

type member struct {
	ID    string    `json:"id"`
	Until time.Time `json:"until"`
}

func (r *roster) lists() []*[]member { return []*[]member{&r.Excluding, &r.Sharing, &r.Waiting} }

func (r *roster) drop(gone func(member) bool) (changed bool) {
	for _, list := range r.lists() {
		before := len(*list)
		*list = slices.DeleteFunc(*list, gone)
		changed = changed || len(*list) != before
	}
	return changed
}

func (r *roster) remove(id string) bool { return r.drop(func(m member) bool { return m.ID == id }) }

func (r *roster) extend(id string, until time.Time) (changed bool) {
	for _, list := range r.lists() {
		if at := find(*list, id); at >= 0 {
			(*list)[at].Until, changed = until, true
		}
	}
	return changed
}

func find(list []member, id string) int {
	return slices.IndexFunc(list, func(m member) bool { return m.ID == id })
}

// enter puts this hold on a list, or renews its place there.
func (h *Hold) enter(list *[]member) (changed bool) {
	h.listed = true
	entry := member{ID: h.id, Until: h.now().Add(h.opts.Lease)}
	if at := find(*list, h.id); at >= 0 {
		(*list)[at] = entry
	} else {
		*list = append(*list, entry)
	}
	return true
}

// isFresh reports whether this hold is on a list, and need not renew its place yet.
func (h *Hold) isFresh(list []member) bool {
	at := find(list, h.id)
	return at >= 0 && list[at].Until.Sub(h.now()) > h.opts.Lease-h.opts.Lease/renewals
}

// readRoster leaves out the members whose leases have run out.
func (h *Hold) readRoster(ctx context.Context) (*roster, string, error) {
	data, version, err := h.records.readRoster(ctx)
	r := &roster{Format: rosterFormat}
	if err != nil || version == "" {
		return r, "", err
	}
	if err := json.Unmarshal(data, r); err != nil {
		return nil, "", fmt.Errorf("the list of holders is damaged: %w", err)
	} else if r.Format > rosterFormat {
		return nil, "", errors.New("a newer release of ingest uses this lock; upgrade")
	}
	now := h.now()
	r.drop(func(m member) bool { return now.After(m.Until) })
	return r, version, nil
}

// amend applies a change, which may be applied any number of times, to the latest roster.
func (h *Hold) amend(ctx context.Context, change func(*roster) (changed bool)) error {
	for sends := 1; ; {
		r, version, err := h.readRoster(ctx)
		if err != nil || !change(r) {
			return err
		}
		r.Nonce = uuid.NewString()
		data, err := json.Marshal(r)
		if err != nil {
			return err
		}
		if err = h.records.writeRoster(ctx, data, version); errors.Is(err, errRaced) {
			continue
		}
		if sends++; err == nil || sends > maxSends {
			return err
		}
	}
}

func (h *Hold) tryShare(ctx context.Context) (blocker string, err error) {
	err = h.amend(ctx, func(r *roster) bool {
		if blocker = ""; len(r.Excluding) > 0 && find(r.Sharing, h.id) < 0 {
			blocker = r.Excluding[0].ID
			return false
		}
		return h.enter(&r.Sharing)
	})
	return blocker, err
}

func (h *Hold) tryExclude(ctx context.Context) (blocker string, err error) {
	current, _, err := h.records.readOwner(ctx)
	if err != nil {
		return "", err
	} else if current.id != h.id {
		return "", ErrLost
	}
	h.mode = Exclusive
	err = h.amend(ctx, func(r *roster) bool {
		if blocker = ""; len(r.Sharing) > 0 {
			blocker = r.Sharing[0].ID
		}
		if h.isFresh(r.Excluding) {
			return false
		}
		r.Excluding = nil // an earlier owner's
		return h.enter(&r.Excluding)
	})
	return blocker, err
}
