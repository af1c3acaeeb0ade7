package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// call is one try of one request. Both clients send through it, so it sees whether
// the request left, whether bytes still move, and what the reply's head said.
type call struct {
	ctx         context.Context
	conn        *connection
	credentials aws.Credentials
	region      string

	watchdog *time.Timer
	sent     atomic.Bool
	status   int
	header   http.Header
	netErr   error

	// The transport may read a request's body after giving up on it; by then the caller has reused the memory.
	bodyMu sync.Mutex
	over   bool
}

var errStalled = errors.New("the connection stalled")

// run makes the call, and ends it when nothing has moved for the stall time.
func (c *call) run(ctx context.Context, send func(*call) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c.ctx = ctx
	c.watchdog = time.AfterFunc(c.conn.stall, func() { cancel(fmt.Errorf("%w for %s", errStalled, c.conn.stall)) })
	err := send(c)
	c.bodyMu.Lock()
	c.over = true
	c.bodyMu.Unlock()
	c.watchdog.Stop()
	if err != nil && ctx.Err() != nil {
		c.netErr = context.Cause(ctx)
	}
	return err
}

// RoundTrip serves minio-go.
func (c *call) RoundTrip(req *http.Request) (*http.Response, error) {
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { c.sent.Store(true) }}
	ctx, hangUp := context.WithCancel(c.ctx)
	context.AfterFunc(c.ctx, hangUp)
	req = req.WithContext(httptrace.WithClientTrace(ctx, trace))
	if req.Body != nil && req.Body != http.NoBody {
		req.Body = requestBody{req.Body, c}
	}
	start := time.Now()
	reply, err := c.conn.transport.RoundTrip(req)
	if err != nil {
		c.netErr = err
		return nil, err
	}
	c.conn.answered.Store(true)
	c.conn.clock.observe(reply.Header.Get("Date"), start, time.Now())
	c.status, c.header = reply.StatusCode, reply.Header
	// MinIO hangs up after this reply without saying so, and the next write on the connection would have
	// no clear answer. Reading or closing the body would give the connection back for reuse.
	if reply.StatusCode == http.StatusPreconditionFailed && req.Method == http.MethodPut {
		hangUp()
		reply.Body, reply.ContentLength = http.NoBody, 0
	}
	reply.Body = replyBody{reply.Body, c}
	return reply, nil
}

// Do serves the AWS SDK.
func (c *call) Do(req *http.Request) (*http.Response, error) { return c.RoundTrip(req) }

type requestBody struct {
	io.ReadCloser
	call *call
}

func (b requestBody) Read(p []byte) (int, error) {
	b.call.bodyMu.Lock()
	defer b.call.bodyMu.Unlock()
	if b.call.over {
		return 0, http.ErrBodyReadAfterClose
	}
	b.call.watchdog.Reset(b.call.conn.stall)
	return b.ReadCloser.Read(p)
}

type replyBody struct {
	io.ReadCloser
	call *call
}

func (b replyBody) Read(p []byte) (int, error) {
	b.call.watchdog.Reset(b.call.conn.stall)
	return b.ReadCloser.Read(p)
}

// serverClock follows a server's time by the Date headers of its replies.
type serverClock struct {
	offset atomic.Int64
}

func (c *serverClock) now() time.Time { return time.Now().Add(time.Duration(c.offset.Load())).Round(0) }

// observe moves the offset as little as agreeing with this reply takes. A Date counts whole seconds,
// so a local clock that is right stays untouched, and a wrong one is closed in on reply by reply.
func (c *serverClock) observe(date string, sent, received time.Time) {
	second, err := http.ParseTime(date)
	if err != nil {
		return
	}
	least, most := second.Sub(received), second.Add(time.Second).Sub(sent)
	offset := c.offset.Load()
	c.offset.CompareAndSwap(offset, min(max(offset, int64(least)), int64(most)))
}
