package ingest_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"testing"
	"time"

	"ingest"
	"ingest/pipeline"
	"ingest/pipeline/transform"
)

// service is an endless run in the background.
type service struct {
	lake
	cancel context.CancelFunc
	ended  chan struct{}
	err    error
}

func quickly() ingest.RunOptions {
	return ingest.RunOptions{CommitEvery: 20 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)}
}

func (l lake) start(run func(context.Context) error) *service {
	ctx, cancel := context.WithCancel(l.Context())
	s := &service{lake: l, cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		s.err = run(ctx)
	}()
	l.Cleanup(func() { _ = s.stop() })
	return s
}

func (l lake) follow(source, table string, opts ingest.LoadOptions) *service {
	if opts.Run.CommitEvery == 0 {
		opts.Run = quickly()
	}
	return l.start(func(ctx context.Context) error {
		_, err := ingest.Load(ctx, []string{source}, l.path(table), opts)
		return err
	})
}

func (s *service) stop() error {
	s.cancel()
	<-s.ended
	return s.err
}

const patience = time.Minute

// failure waits for the run to end by itself.
func (s *service) failure() error {
	select {
	case <-s.ended:
	case <-time.After(patience):
	}
	return s.stop()
}

func (s *service) await(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !done(); {
		select {
		case <-s.ended:
			s.Fatalf("the run ended before %s: %v", what, s.err)
		case <-time.After(10 * time.Millisecond):
		}
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting until %s", what)
		}
	}
}

// awaitRows waits until the table has just these rows.
func (s *service) awaitRows(table string, want ...string) {
	s.Helper()
	want = slices.Sorted(slices.Values(want))
	var got []string
	defer func() {
		if !slices.Equal(got, want) {
			s.Errorf("%s has %d rows %q, want %d: %q", table, len(got), got[:min(len(got), 10)], len(want), want[:min(len(want), 10)])
		}
	}()
	s.await("the rows are there", func() bool {
		if opened, err := ingest.Open(s.Context(), s.path(table), ingest.Options{}); err == nil {
			if count, _ := opened.Count(s.Context(), ingest.ScanOptions{}); count > 0 {
				got = s.rows(table)
			}
		}
		return slices.Equal(got, want)
	})
}

func (l lake) commitsOfRows(table string) (count int) {
	for entry, err := range l.open(table).Log(l.Context()) {
		if l.must(err); len(entry.Sources) > 0 {
			count++
		}
	}
	return count
}

var watching = ingest.InputOptions{Watch: true, Settle: 50 * time.Millisecond}

func TestWatchLoadsEachFinishedFileOnce(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	l.file("in/m.csv", "id\n1\n")
	for _, unfinished := range []string{"in/.x.csv", "in/x.csv.tmp", "in/x.csv.part", "in/x.csv~", "in/_temporary/x.csv", "in/b.tmp/x.csv", "in/empty.csv"} {
		l.file(unfinished, map[bool]string{true: "id\n99\n"}[unfinished != "in/empty.csv"])
	}
	first := l.follow(l.path("in"), "t", ingest.LoadOptions{Input: watching})
	second := l.follow(l.path("in"), "t", ingest.LoadOptions{Input: watching})
	first.awaitRows("t", "1")
	l.must(os.Symlink("nowhere", l.path("in/y.csv")))
	l.file("in/z.csv", "id\n2\n")
	l.file("in/a/before the last name.csv", "id\n3\n")
	l.file("in/empty.csv", "id\n4\n")
	l.must(os.Rename(l.path("in/x.csv.tmp"), l.path("in/x.csv")))
	first.awaitRows("t", "1", "2", "3", "4", "99")

	commits := l.commitsOfRows("t")
	time.Sleep(300 * time.Millisecond)
	l.must(errors.Join(first.stop(), second.stop()))
	if l.wantRows("t", "1", "2", "3", "4", "99"); l.commitsOfRows("t") != commits {
		t.Error("an idle watch made commits")
	}
}

func TestWatchWaitsForAFileThatGrows(t *testing.T) {
	t.Parallel()
	l := newLake(t)
	file, err := os.Create(l.file("in/a.csv", ""))
	l.must(err)
	s := l.follow(l.path("in/*.csv"), "t", ingest.LoadOptions{Input: ingest.InputOptions{Watch: true, Settle: 2 * time.Second}})
	for _, piece := range []string{"id\n1", "0\n2", "0\n"} {
		_, err := file.WriteString(piece)
		l.must(err)
		time.Sleep(100 * time.Millisecond)
	}
	l.must(file.Close())
	s.awaitRows("t", "10", "20")
	l.must(s.stop())
}

func TestWatchReportsBadAndChangedFilesAndGoesOn(t *testing.T) {
	t.Parallel()
	l, refusals := newLake(t), make(chan string, 100)
	opts := ingest.LoadOptions{Input: watching, Run: quickly()}
	opts.Run.Events = &ingest.Events{Refused: func(source string) { refusals <- source }}
	l.file("in/a.csv", "id\n1\n")
	s := l.follow(l.path("in"), "t", opts)
	s.awaitRows("t", "1")

	l.file("in/a.csv", "id\n1\n7\n")
	l.file("in/b.csv", "id\n2\nx\n")
	l.file("in/c.csv", "id\n3\n")
	s.await("both are refused", func() bool { return len(refusals) == 2 })
	s.awaitRows("t", "1", "3")
	l.file("in/b.csv", "id\n2\n")
	s.awaitRows("t", "1", "2", "3")
	refused, _ := errors.AsType[*ingest.RefusedFilesError](s.stop())
	if refused == nil || len(refused.Files) != 1 {
		t.Fatalf("got %v, want one refused file", s.err)
	}
	l.wantError(refused, "a.csv has changed since it was loaded")
}

func TestEndlessSourceNeedsRowByRowSteps(t *testing.T) {
	l := newLake(t)
	for _, between := range []pipeline.Operator{&transform.Sort{By: []string{"id"}}, &transform.Deduplicate{}} {
		graph := pipeline.Graph{Steps: []pipeline.Step{
			{Name: "in", Operator: ingest.ReadFiles([]string{l.path("in")}, watching)},
			{Name: "between", Operator: between, Inputs: pipeline.From("in")},
			{Name: "out", Operator: ingest.WriteTable(l.path("t"), ingest.WriteOptions{}), Inputs: pipeline.From("between")},
		}}
		l.wantError(ingest.Check(t.Context(), graph, ingest.RunOptions{}), "is endless")
		_, err := ingest.Run(t.Context(), graph, ingest.RunOptions{})
		l.wantError(err, "is endless")
	}
}

func TestAStopDuringTheStartIsClean(t *testing.T) {
	l := newLake(t)
	l.file("in/a.csv", "n\n1\n")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := ingest.Load(ctx, []string{l.path("in")}, l.path("t"), ingest.LoadOptions{Input: ingest.InputOptions{Watch: true}})
	l.must(err)
}
