package e2e

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
)

// intercept handles a request to the store. It may pass the request on, with forward, or not.
type intercept func(w http.ResponseWriter, r *http.Request, forward http.Handler)

// through returns the same place, reached through a proxy, and a function that
// stops the proxy once its requests have been answered.
func (p place) through(t *testing.T, handle intercept) (place, func()) {
	t.Helper()
	store, err := url.Parse(p.bucket.Endpoint)
	must(t, err)
	transport := &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
	// This proxy leaves the Host header alone, which the signature covers.
	forward := httputil.NewSingleHostReverseProxy(store)
	forward.Transport, forward.ErrorLog = transport, log.New(io.Discard, "", 0)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, forward) }))
	stop := func() {
		proxy.Close()
		transport.CloseIdleConnections()
	}
	t.Cleanup(stop)
	p.bucket.Endpoint = proxy.URL
	return p, stop
}

// refuse answers as S3 does when it turns a request down.
func refuse(w http.ResponseWriter, r *http.Request, status int, code string) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%[1]s from the test's proxy</Message></Error>", code)
}

// deliver lets the store carry out a request, and keeps the reply from the client.
func deliver(r *http.Request, forward http.Handler) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	forward.ServeHTTP(reply, r)
	return reply
}

// hangUp ends the connection with no reply.
func hangUp() { panic(http.ErrAbortHandler) }
