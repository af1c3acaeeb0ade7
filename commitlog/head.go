package commitlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog/hudi"
	"ingest/internal/plainjson"
	"ingest/internal/storage"
)

// Head is the one object of a table that changes, always by compare and swap.
// None of its instant times ever falls.
type Head struct {
	Format   int    `json:"format"`
	Revision int64  `json:"revision"`
	Nonce    string `json:"nonce"`

	Name       string      `json:"name"`
	Partitions []Partition `json:"partitions,omitempty"`
	Key        []string    `json:"key,omitempty"`
	OrderBy    string      `json:"orderBy,omitempty"`
	Lock       string      `json:"lock,omitempty"`
	TakenOver  bool        `json:"takenOver,omitempty"` // another engine created the table
	Settings   Settings    `json:"settings"`
	AvroSchema string      `json:"schema,omitempty"`
	// SchemaHidden is set while a commit with an older schema could still become the newest.
	SchemaHidden bool `json:"schemaHidden,omitempty"`
	// Retype, while it is set, keeps every other instant from beginning.
	Retype retype `json:"retype,omitzero"`

	Floor    string `json:"floor"`    // no instant may begin at or below it
	Settled  string `json:"settled"`  // every instant up to it is published or aborted, and in Checkpoint
	Cleaning string `json:"cleaning"` // files replaced up to it may be gone
	Cleaned  string `json:"cleaned"`  // files replaced up to it are gone
	Archived string `json:"archived"` // every published instant up to it is in the archive
	Adopted  string `json:"adopted"`  // the newest commit of another engine that AvroSchema takes in

	Savepoints []string `json:"savepoints,omitempty"`
	Thinned    string   `json:"thinned,omitempty"` // of the files replaced up to it, only those of savepoints are left

	Checkpoint []run    `json:"checkpoint,omitempty"`
	Services   Services `json:"services"`

	// Modified is a time that the store's own clock has reached, whatever this host's says.
	Modified time.Time `json:"-"`
	version  storage.Version
	schema   *arrow.Schema
}

// Services is what designated writers note for one another. Safety never rests on it.
type Services struct {
	Lease     Lease     `json:"lease,omitzero"`
	LastRound time.Time `json:"lastRound,omitzero"`
	// Counted is the instant after which commits count towards the next round.
	Counted string `json:"counted,omitempty"`
	// Clustered is the instant up to which clustering has dealt with every commit.
	Clustered string `json:"clustered,omitempty"`
	// Uncleaned is when the oldest replacecommit whose files are still kept was published.
	Uncleaned time.Time `json:"uncleaned,omitzero"`
	// RetireAt is when archived instants can leave the timeline.
	RetireAt     time.Time `json:"retireAt,omitzero"`
	UploadsSwept time.Time `json:"uploadsSwept,omitzero"`
}

// Lease names the designated writer.
type Lease struct {
	ID      string  `json:"id"`
	Process Process `json:"process"`
	// Designated is set if it was asked to run the services, and does not just find them due.
	Designated bool      `json:"designated"`
	Until      time.Time `json:"until"`
}

// knownHead returns the newest head seen, which nobody may change.
func (l *Log) knownHead() *Head {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.head
}

// Head reads the head. That of a table which ingest has never written is empty.
func (l *Log) Head(ctx context.Context) (Head, error) {
	head, err := l.readHead(ctx)
	if errors.Is(err, storage.ErrNotFound) && !l.owned() {
		return Head{}, nil
	} else if err != nil {
		return Head{}, err
	}
	return *head, nil
}

func (l *Log) readHead(ctx context.Context) (*Head, error) {
	data, info, err := l.store.Get(ctx, headKey)
	if err != nil {
		return nil, err
	}
	head := *l.knownHead()
	if head.version != info.Version {
		head = Head{version: info.Version}
		if err := decode(headKey, data, &head, &head.Format); err != nil {
			return nil, err
		}
	}
	head.Modified = info.Modified
	return &head, l.noteHead(&head)
}

// noteHead parses the schema of a head, and remembers the head if it is the newest.
func (l *Log) noteHead(head *Head) (err error) {
	if known := l.knownHead(); head.AvroSchema == known.AvroSchema {
		head.schema = known.schema
	} else if head.AvroSchema != "" {
		if head.schema, err = hudi.ArrowSchema(head.AvroSchema); err != nil {
			return fmt.Errorf("the schema in %s: %w", headKey, err)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if head.Revision >= l.head.Revision {
		l.head = head
	}
	return nil
}

// errNoChange, from a change to the head, ends the update without a swap.
var errNoChange = errors.New("the head needs no change")

// updateHead swaps a changed head in, and returns it. After a lost reply, change may be
// given a head that already holds its effect.
func (l *Log) updateHead(ctx context.Context, change func(*Head) error) (*Head, error) {
	var sent []string
	for attempt := 0; ; attempt++ {
		current, err := l.readHead(ctx)
		if err != nil || slices.Contains(sent, current.Nonce) {
			return current, err
		}
		next := *current
		if err := change(&next); errors.Is(err, errNoChange) {
			return current, nil
		} else if err != nil {
			return nil, err
		}
		next.Revision++
		next.Nonce = l.Nonce()
		next.version, err = l.store.Swap(ctx, headKey, current.version, plainjson.Encode(&next))
		switch {
		case err == nil:
			return &next, l.noteHead(&next)
		case unclear(err) && len(sent) < maxSends:
			sent = append(sent, next.Nonce)
		case !lostRace(err):
			return nil, err
		}
		if err := l.backOff(ctx, attempt); err != nil {
			return nil, err
		}
	}
}

// raise lifts one of the head's times to at least to.
func raise(mark *string, to string) error {
	if *mark >= to {
		return errNoChange
	}
	*mark = to
	return nil
}

// UpdateServices changes the services' notes. It may call change more than once.
func (l *Log) UpdateServices(ctx context.Context, change func(*Services) error) error {
	if err := l.Prepare(ctx); err != nil {
		return err
	}
	_, err := l.updateHead(ctx, func(head *Head) error {
		before := head.Services
		if err := change(&head.Services); err != nil || head.Services != before {
			return err
		}
		return errNoChange
	})
	return err
}
