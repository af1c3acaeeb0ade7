package publish

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"
	"time"

	"ingest/commitlog"
	"ingest/internal/plainjson"
	"ingest/internal/storage"
	"ingest/tablesvc/publish/mirror"
)

// stateVersion is carried by the objects in mirror.OwnFolder.
const stateVersion = 1

// state is all that decides a format's next version. It changes only by swap, and is never deleted.
type state struct {
	Format   int    `json:"format"`
	Revision int64  `json:"revision"`
	Nonce    string `json:"nonce"`

	On       bool          `json:"on"`
	Commit   string        `json:"commit,omitempty"` // the newest that has been published
	Schema   string        `json:"schema,omitempty"` // in Avro
	Versions []version     `json:"versions,omitempty"`
	Table    mirror.Format `json:"table"`

	// Unfinished is set until Drafts have their names, and with Sweep until the garbage is gone.
	Unfinished bool           `json:"unfinished,omitempty"`
	Drafts     []mirror.Draft `json:"drafts,omitempty"`
	Sweep      bool           `json:"sweep,omitempty"`
}

// version is an Iceberg snapshot or a Delta version that has not expired.
type version struct {
	Number  int64            `json:"number"`
	Time    time.Time        `json:"time"`
	Cursor  commitlog.Cursor `json:"cursor"`            // the commits that it holds
	Removes bool             `json:"removes,omitempty"` // it lacks a file of the one before
}

func (s *state) newest() *version { return &s.Versions[len(s.Versions)-1] }

// readObject decodes one of our objects, and returns no version if there is none.
func readObject(ctx context.Context, store storage.Store, name string, into any, format *int) (storage.Version, error) {
	key := mirror.OwnFolder + name
	data, info, err := store.Get(ctx, key)
	if errors.Is(err, storage.ErrNotFound) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	if err := json.Unmarshal(data, into); *format > stateVersion {
		return "", fmt.Errorf("%s has format version %d, and this release knows version %d: upgrade ingest", key, *format, stateVersion)
	} else if err != nil {
		return "", fmt.Errorf("%s is damaged: %w", key, err)
	}
	return info.Version, nil
}

func (f format) read(ctx context.Context, store storage.Store) (state, storage.Version, error) {
	s := state{Table: f.empty()}
	stored, err := readObject(ctx, store, f.name, &s, &s.Format)
	return s, stored, err
}

// publication is a table in one format. After an error it must be loaded again.
type publication struct {
	*round
	format
	state
	stored storage.Version // of the state; empty if there has never been one
}

func (p *publication) load(ctx context.Context) (err error) {
	p.state, p.stored, err = p.read(ctx, p.log.Store())
	return err
}

func (p *publication) save(ctx context.Context) (err error) {
	p.Format, p.Revision, p.Nonce = stateVersion, p.Revision+1, p.log.Nonce()
	var next storage.Version
	if store, key, data := p.log.Store(), mirror.OwnFolder+p.name, plainjson.Encode(p.state); p.stored == "" {
		next, err = store.Create(ctx, key, data)
	} else {
		next, err = store.Swap(ctx, key, p.stored, data)
	}
	if errors.Is(err, storage.ErrExists) || errors.Is(err, storage.ErrChanged) {
		return commitlog.ErrOvertaken
	} else if err == nil {
		p.stored = next
	}
	return err
}

// explain recognises the errors of a process whose state is out of date: others have deleted what
// it wanted to read, or written what it wanted to write.
func (p *publication) explain(ctx context.Context, err error) error {
	if err == nil || yielded(err) || ctx.Err() != nil {
		return err
	}
	// After a lost reply the state has moved too, but by our own hand.
	if now, stored, readErr := p.read(ctx, p.log.Store()); readErr == nil && stored != p.stored && now.Nonce != p.Nonce {
		return commitlog.ErrOvertaken
	}
	return err
}

func (p *publication) draftFolder() string { return mirror.OwnFolder + "drafts/" + p.name + "/" }

// site is where the next revision is prepared.
func (p *publication) site() *mirror.Site {
	return &mirror.Site{Store: p.log.Store(), Budget: p.Budget, Nonce: p.log.Nonce, Revision: p.Revision + 1, DraftFolder: p.draftFolder()}
}

// decide makes the changed state the table's, and then shows it.
func (p *publication) decide(ctx context.Context, drafts []mirror.Draft, sweep bool) error {
	p.Unfinished, p.Drafts, p.Sweep = true, drafts, sweep
	if err := p.save(ctx); err != nil {
		return err
	}
	return p.finish(ctx)
}

// finish may be done by anyone who has read the state. Drafts are copied, and not written again from
// memory, so that a process which wakes up late cannot bring back what has expired.
func (p *publication) finish(ctx context.Context) error {
	store := p.log.Store()
	var drafts []string
	for _, draft := range p.Drafts {
		if err := store.Copy(ctx, draft.Key, draft.Version, draft.Target); err != nil {
			return err
		}
		drafts = append(drafts, draft.Key)
	}
	if len(drafts) > 0 {
		if err := p.Table.Point(ctx, p.site()); err != nil {
			return err
		}
	}
	if p.Sweep {
		if err := p.sweep(ctx); err != nil {
			return err
		}
	}
	p.Unfinished, p.Drafts, p.Sweep = false, nil, false
	if err := p.save(ctx); err != nil || len(drafts) == 0 {
		return err
	}
	return store.Delete(ctx, drafts...)
}

func (p *publication) list(ctx context.Context, folder string) iter.Seq2[storage.Info, error] {
	return p.log.Store().List(ctx, storage.ListOptions{Prefix: folder})
}

// sweep deletes what has expired, and what was written for a state that lost. What is garbage by one
// stored state is so by all later ones.
func (p *publication) sweep(ctx context.Context) error {
	site := p.site()
	site.Revision = p.Revision
	err := p.sweepFolder(ctx, p.draftFolder(), func(name string) bool {
		return site.Outlived(name) && !slices.ContainsFunc(p.Drafts, func(d mirror.Draft) bool { return path.Base(d.Key) == name })
	})
	if err != nil {
		return err
	}
	if err := p.sweepFolder(ctx, p.Table.Folder(), p.Table.Garbage(site)); err != nil || !p.Thorough {
		return err
	}
	for ticket, err := range site.Store.Staged(ctx) {
		if name, ours := strings.CutPrefix(ticket.Key, p.draftFolder()); err == nil && ours && site.Outlived(name) {
			err = site.Store.Drop(ctx, ticket)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *publication) sweepFolder(ctx context.Context, folder string, isGarbage func(name string) bool) error {
	var keys []string
	for object, err := range p.list(ctx, folder) {
		if err != nil {
			return err
		}
		if isGarbage(strings.TrimPrefix(object.Key, folder)) {
			keys = append(keys, object.Key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	return p.log.Store().Delete(ctx, keys...)
}
