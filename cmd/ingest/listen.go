package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"ingest"
	"ingest/internal/server"
)

// listenFlags are those of a command that serves health checks, metrics and the status page.
type listenFlags struct {
	opts      server.Options
	tokenFile string
}

func (f *listenFlags) add(cmd *cobra.Command, defaultAddress string) {
	flags := cmd.Flags()
	flags.StringVar(&f.opts.Listen, "listen", defaultAddress, "serve the status page, /metrics, /healthz and /readyz at `HOST:PORT`")
	flags.StringVar(&f.tokenFile, "token-file", "", "`file` with the token that clients must send (default: $INGEST_TOKEN)")
	flags.StringVar(&f.opts.CertFile, "tls-cert", "", "serve HTTPS with the certificate in this PEM `file`")
	flags.StringVar(&f.opts.KeyFile, "tls-key", "", "PEM `file` with that certificate's key")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
}

// listen opens the port, and makes the runs of opts report to it.
func (f *listenFlags) listen(app *app, opts *ingest.RunOptions) (*server.Server, error) {
	f.opts.Token, f.opts.Logger = os.Getenv("INGEST_TOKEN"), app.opts.Logger
	if f.tokenFile != "" {
		token, err := os.ReadFile(f.tokenFile)
		if f.opts.Token = string(token); err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		} else if strings.TrimSpace(f.opts.Token) == "" {
			return nil, fmt.Errorf("--token-file: %s is empty", f.tokenFile)
		}
	}
	f.opts.Token = strings.TrimSpace(f.opts.Token)
	s, err := server.Listen(f.opts)
	if err != nil {
		return nil, err
	}
	s.Observe(opts)
	app.opts.Logger.Info("listening", "url", s.URL())
	return s, nil
}

// observe serves beside the command's own work, if it was asked to, until stop is called.
func (f *listenFlags) observe(ctx context.Context, app *app, opts *ingest.RunOptions) (stop func(), err error) {
	if f.opts.Listen == "" {
		return func() {}, nil
	}
	s, err := f.listen(app, opts)
	if err != nil {
		return nil, err
	}
	return app.serveBeside(ctx, s), nil
}

func (a *app) serveBeside(ctx context.Context, s *server.Server) (stop func()) {
	context.AfterFunc(ctx, s.Drain)
	serving, cancel := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		if err := s.Serve(serving); err != nil {
			a.opts.Logger.Error("the status server has stopped", "error", err)
		}
	}()
	return cancel
}
