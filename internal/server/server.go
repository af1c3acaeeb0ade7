// Package server is the HTTP side of a long-running command: health, metrics, the status page, rows and jobs.
//   - Without a token it is reachable only from this machine, and not by a web page of another origin.
//   - With one, nothing but health checks and the page's own files is served without it.
//   - A 200 for rows means that they are in the table.
package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"ingest"
	"ingest/internal/jobs"
)

const (
	headerTimeout = 10 * time.Second
	bodyTimeout   = 5 * time.Minute
	idleTimeout   = 2 * time.Minute
	// drainTime is how long requests under way have to finish. Kubernetes allows 30 seconds.
	drainTime = 25 * time.Second
)

//go:embed page openapi.yaml
var files embed.FS

// Options says where a Server listens, and for whom.
type Options struct {
	Listen string
	// Token, if set, must come with each request as "Authorization: Bearer TOKEN".
	Token             string
	CertFile, KeyFile string
	Logger            *slog.Logger
}

// Server answers requests once Serve is called. Everything else must be set up before that.
type Server struct {
	opts     Options
	listener net.Listener
	tls      *tls.Config
	mux      *http.ServeMux
	monitor  *monitor
	rows     *rows       // nil unless it takes rows
	jobs     *jobs.Queue // nil unless it shows jobs
	// worker is set if the process is one.
	worker   *jobs.Worker
	draining atomic.Bool
}

// Listen opens the port.
func Listen(opts Options) (s *Server, err error) {
	address, err := net.ResolveTCPAddr("tcp", opts.Listen)
	if err != nil {
		return nil, &ingest.OptionError{Err: fmt.Errorf("--listen takes HOST:PORT: %w", err)}
	} else if !address.IP.IsLoopback() && opts.Token == "" {
		return nil, &ingest.OptionError{Err: fmt.Errorf("other machines could reach %s, so it needs a token: set INGEST_TOKEN, or pass --token-file", opts.Listen)}
	}
	s = &Server{opts: opts, mux: http.NewServeMux(), monitor: newMonitor()}
	if opts.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(opts.CertFile, opts.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		s.tls = &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	}
	if s.listener, err = net.ListenTCP("tcp", address); err != nil {
		return nil, err
	}
	page, _ := fs.Sub(files, "page") // it is embedded
	s.mux.Handle("GET /{$}", http.FileServerFS(page))
	s.mux.Handle("GET /page/", http.FileServerFS(files))
	s.mux.Handle("GET /openapi.yaml", http.FileServerFS(files))
	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, struct{}{}) })
	s.mux.HandleFunc("GET /readyz", s.serveReadiness)
	s.Handle("GET /metrics", s.monitor.metrics.handler())
	s.Handle("GET /v1/status", http.HandlerFunc(s.serveStatus))
	s.Handle("GET /v1/overview", http.HandlerFunc(s.serveOverview))
	return s, nil
}

// URL is the server's address, with the port that it got.
func (s *Server) URL() string {
	if s.tls != nil {
		return "https://" + s.listener.Addr().String()
	}
	return "http://" + s.listener.Addr().String()
}

// Observe makes the runs and tables of opts show in the metrics and on the page.
func (s *Server) Observe(opts *ingest.RunOptions) {
	opts.Events, opts.Engine.Hooks = s.monitor.events(), append(opts.Engine.Hooks, s.monitor.hook)
}

// Handle adds a route that needs the token, if there is one.
func (s *Server) Handle(pattern string, handler http.Handler) {
	wanted := sha256.Sum256([]byte(s.opts.Token))
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		switch given := sha256.Sum256([]byte(token)); {
		case s.opts.Token == "" && !isLocal(r.Host):
			// A web page can point its own name at this machine, and so pass for the same origin.
			fail(w, http.StatusForbidden, errors.New("without a token, the server answers only as localhost or a loopback address"))
		case s.opts.Token != "" && (!strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(given[:], wanted[:]) != 1):
			w.Header().Set("WWW-Authenticate", "Bearer")
			fail(w, http.StatusUnauthorized, errors.New(`send the server's token as "Authorization: Bearer TOKEN"`))
		default:
			handler.ServeHTTP(w, r)
		}
	})
}

func isLocal(hostAndPort string) bool {
	host := (&url.URL{Host: hostAndPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

// Drain makes the server say that it is not ready.
func (s *Server) Drain() { s.draining.Store(true) }

// Serve answers until ctx ends, and then lets the requests under way finish.
func (s *Server) Serve(ctx context.Context) error {
	sameOrigin := http.NewCrossOriginProtection()
	sameOrigin.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fail(w, http.StatusForbidden, errors.New("a web page of another origin may not write here"))
	}))
	guarded := sameOrigin.Handler(s.mux)
	web := &http.Server{
		TLSConfig: s.tls, ReadHeaderTimeout: headerTimeout, ReadTimeout: bodyTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: 32 << 10,
		ErrorLog: slog.NewLogLogger(s.opts.Logger.Handler(), slog.LevelDebug),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			guarded.ServeHTTP(w, r)
		}),
	}
	failed := make(chan error, 1)
	go func() {
		if s.tls != nil {
			failed <- web.ServeTLS(s.listener, "", "")
		} else {
			failed <- web.Serve(s.listener)
		}
	}()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	s.Drain()
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	if web.Shutdown(draining) != nil {
		err = errors.Join(err, web.Close())
	}
	if s.rows != nil {
		s.rows.intakes.close(draining)
	}
	return err
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client has gone
}

// failure is the body of every answer other than 200.
type failure struct {
	Error  string `json:"error"`
	Line   int64  `json:"line,omitempty"`
	Column string `json:"column,omitempty"`
}

func fail(w http.ResponseWriter, status int, err error) {
	body := failure{Error: err.Error()}
	if bad, ok := errors.AsType[*ingest.BadRowError](err); ok {
		body.Line, body.Column = bad.Line, bad.Column
	}
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	reply(w, status, body)
}
