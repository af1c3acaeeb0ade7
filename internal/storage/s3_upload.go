package storage

import (
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"sync"
	"time"
)

const (
	// partsPerSize parts are sent before their size doubles, so that S3's 10,000 hold 300 GB.
	partsPerSize = 2000
	// abortWait bounds the clean-up of an upload, which also runs after its context has ended.
	abortWait = 3 * time.Second
	// maxForetoldBytes take less time to hash than a request takes to wait for.
	maxForetoldBytes = 2 << 20
)

// partReceipt is a part's entry in a ticket.
func partReceipt(version Version, checksum string) string { return string(version) + " " + checksum }

func splitReceipt(receipt string) (Version, string) {
	version, checksum, _ := strings.Cut(receipt, " ")
	return Version(version), checksum
}

// Stage returns at once: the upload is opened while its first bytes are written.
func (s *s3Store) Stage(ctx context.Context, key string) (Upload, error) {
	u := &s3Upload{store: s, key: key, started: make(chan struct{}), current: new(part)}
	u.ctx, u.cancel = context.WithCancelCause(ctx)
	// Stopping this request halfway would leave an upload whose id nobody knows.
	startCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	u.stopStart = stop
	go func() {
		defer close(u.started)
		defer stop()
		if u.ctx.Err() != nil {
			return
		}
		u.note(s.do(startCtx, s.about("write", key), func(c *call) (err error) {
			u.id, err = s.client.startUpload(c, s.prefix+key)
			return err
		}))
	}()
	return u, nil
}

type s3Upload struct {
	store     *s3Store
	key       string
	ctx       context.Context // its cause is the first failure
	cancel    context.CancelCauseFunc
	started   chan struct{}
	stopStart context.CancelFunc
	id        string // set before started is closed

	current  *part
	receipts []*string
	sending  sync.WaitGroup
	foretold string // the receipt expected for its only part
}

func (u *s3Upload) note(err error) {
	if err != nil {
		u.cancel(err)
	}
}

func (u *s3Upload) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && u.ctx.Err() == nil; {
		limit := minPartBytes << (len(u.receipts) / partsPerSize)
		n := min(len(rest), limit-u.current.size)
		u.note(u.store.parts.append(u.current, rest[:n]))
		rest = rest[n:]
		if u.current.size == limit && u.store.parts.sending.take(u.ctx) == nil {
			send := u.cut()
			u.sending.Go(func() {
				defer u.store.parts.sending.give()
				send()
			})
		}
	}
	if u.ctx.Err() != nil {
		u.store.parts.free(u.current)
		return 0, context.Cause(u.ctx)
	}
	return len(p), nil
}

// cut ends the current part, and returns the job of sending it.
func (u *s3Upload) cut() func() {
	s, body, receipt := u.store, u.current, new(string)
	u.current, u.receipts = new(part), append(u.receipts, receipt)
	number := len(u.receipts)
	return func() {
		defer s.parts.free(body)
		select {
		case <-u.started:
		case <-u.ctx.Done():
			return
		}
		req := s.about("write", u.key)
		req.missing = fmt.Errorf("the upload was dropped or has expired: %w", ErrNotFound)
		u.note(s.do(u.ctx, req, func(c *call) error {
			ticket := Ticket{Key: s.prefix + u.key, ID: u.id}
			err := s.client.uploadPart(c, ticket, number, io.NewSectionReader(body, 0, int64(body.size)), body.checksum())
			*receipt = partReceipt(etag(c.header.Get("ETag")), body.checksum())
			return err
		}))
	}
}

// Foretell relies on a part's ETag being its MD5, as it is unless the bucket's encryption hides
// that. It does so only if the last part that it was asked about bore that out.
func (u *s3Upload) Foretell() (Ticket, bool) {
	if len(u.receipts) > 0 || u.current.size > maxForetoldBytes {
		return Ticket{}, false
	}
	select {
	case <-u.started:
	case <-u.ctx.Done():
	}
	digest := md5.New()
	if _, err := io.Copy(digest, io.NewSectionReader(u.current, 0, int64(u.current.size))); err != nil || u.ctx.Err() != nil {
		return Ticket{}, false
	}
	u.foretold = partReceipt(Version(hex.EncodeToString(digest.Sum(nil))), u.current.checksum())
	return Ticket{Key: u.key, ID: u.id, Parts: []string{u.foretold}}, u.store.tagsAreMD5.Load()
}

func (u *s3Upload) Finish() (Ticket, error) {
	if u.current.size > 0 || len(u.receipts) == 0 {
		u.cut()()
	}
	u.sending.Wait()
	if u.ctx.Err() != nil {
		return Ticket{}, context.Cause(u.ctx)
	}
	u.cancel(errUploadClosed)
	ticket := Ticket{Key: u.key, ID: u.id}
	for _, receipt := range u.receipts {
		ticket.Parts = append(ticket.Parts, *receipt)
	}
	if u.foretold != "" {
		u.store.tagsAreMD5.Store(ticket.Parts[0] == u.foretold)
	}
	return ticket, nil
}

func (u *s3Upload) Abort() error {
	u.cancel(errUploadClosed)
	u.sending.Wait()
	u.store.parts.free(u.current)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(u.ctx), abortWait)
	defer cancel()
	defer context.AfterFunc(ctx, u.stopStart)()
	if <-u.started; u.id == "" {
		return nil
	}
	return u.store.Drop(ctx, Ticket{Key: u.key, ID: u.id})
}

func (s *s3Store) inBucket(ticket Ticket) Ticket {
	ticket.Key = s.prefix + ticket.Key
	return ticket
}

func (s *s3Store) Reveal(ctx context.Context, ticket Ticket) error {
	return s.do(ctx, s.about("complete the upload of", ticket.Key), func(c *call) error {
		return s.client.completeUpload(c, s.inBucket(ticket))
	})
}

func (s *s3Store) Drop(ctx context.Context, ticket Ticket) error {
	err := s.do(ctx, s.about("abort the upload of", ticket.Key), func(c *call) error {
		return s.client.abortUpload(c, s.inBucket(ticket))
	})
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// Staged finds nothing on MinIO, which lists uploads only by exact key, and removes stale ones itself.
func (s *s3Store) Staged(ctx context.Context) iter.Seq2[Ticket, error] {
	return func(yield func(Ticket, error) bool) {
		for after := (Ticket{}); ; {
			var page []Ticket
			var next Ticket
			err := s.do(ctx, s.about("list the uploads under", ""), func(c *call) (err error) {
				page, next, err = s.client.listUploads(c, s.prefix, after)
				return err
			})
			if err != nil {
				yield(Ticket{}, err)
				return
			}
			for _, ticket := range page {
				var ours bool
				if ticket.Key, ours = strings.CutPrefix(ticket.Key, s.prefix); ours && !yield(ticket, nil) {
					return
				}
			}
			if after = next; after.Key == "" && after.ID == "" {
				return
			}
		}
	}
}
