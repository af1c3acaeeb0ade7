package ingest_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ingest"
)

func TestLateValuesWidenANewTable(t *testing.T) {
	l := newLake(t)
	var text strings.Builder
	var want []string
	for i := range 100_000 {
		fmt.Fprintf(&text, "%d,%d,%d\n", i, i, i)
		want = append(want, fmt.Sprintf("%d.0,%d,%d", i, i, i))
	}
	late := l.file("late.csv", "a,b,c\n"+text.String()+"2.5,007,n/a\n")
	result, err := ingest.Load(t.Context(), []string{late}, l.path("t"), ingest.LoadOptions{})
	l.must(err)
	l.wantRows("t", append(want, "2.5,007,n/a")...)
	if len(result.Commits) != 1 {
		t.Errorf("made the commits %v, want one", result.Commits)
	}
}

// manyFiles writes one row to each file. Only a file that no sample looks at shows the true types.
func manyFiles(l lake, count int) (rows []string) {
	for i := range count {
		header, row, stored := "id,code", fmt.Sprintf("%d,%d", i, i), fmt.Sprintf("%d,%d,", i, i)
		if i == count-2 {
			header, row, stored = "id,code,note", fmt.Sprintf("%d,007,x", i), fmt.Sprintf("%d,007,x", i)
		}
		l.file(fmt.Sprintf("in/%03d.csv", i), header+"\n"+row+"\n")
		rows = append(rows, stored)
	}
	return rows
}

func TestTypesOfANewTableSuitTheFilesOfLaterCommits(t *testing.T) {
	l := newLake(t)
	want := manyFiles(l, 12)
	result, err := ingest.Load(t.Context(), []string{l.path("in")}, l.path("t"), ingest.LoadOptions{Run: ingest.RunOptions{CommitBytes: 1}})
	l.must(err)
	l.wantRows("t", want...)
	if len(result.Commits) != 12 {
		t.Errorf("made %d commits, want one a file", len(result.Commits))
	}
}

func TestConcurrentLoadsShareOutTheFiles(t *testing.T) {
	for _, commitBytes := range []int64{0, 50} {
		l := newLake(t)
		want := manyFiles(l, 60)
		var loads sync.WaitGroup
		var loaded atomic.Int64
		for range 6 {
			loads.Go(func() {
				result, err := ingest.Load(t.Context(), []string{l.path("in/*.csv")}, l.path("t"), ingest.LoadOptions{Run: ingest.RunOptions{CommitBytes: commitBytes}})
				if err != nil {
					t.Error(err)
					return
				}
				loaded.Add(result.FilesLoaded)
				// Success promises every file, whoever loaded it.
				if rows, err := l.open("t").Count(t.Context(), ingest.ScanOptions{}); err != nil || rows != 60 || result.FilesLoaded+result.FilesSkipped != 60 {
					t.Errorf("a load ended with %d rows in the table (%v): %+v", rows, err, result)
				}
			})
		}
		loads.Wait()
		l.wantRows("t", want...)
		if loaded.Load() != 60 {
			t.Errorf("the loads report %d files, want 60", loaded.Load())
		}
	}
}

func TestFailedLoadKeepsEarlierCommitsAndResumes(t *testing.T) {
	l := newLake(t)
	l.file("in/a.csv", "n,m\n1,1\n")
	l.file("in/b.csv", "n,m\n2,2\n2,2,2\n")
	l.file("in/c.csv", "n,m\n3,3\n")
	load := func() (ingest.TableResult, error) {
		return ingest.Load(t.Context(), []string{l.path("in")}, l.path("t"), ingest.LoadOptions{Run: ingest.RunOptions{CommitBytes: 1}})
	}
	result, err := load()
	l.wantError(err, "b.csv, line 3")
	if result.Rows != 1 {
		t.Errorf("the failed load reports %+v, want the first commit", result)
	}
	l.file("in/b.csv", "n,m\n2,2\n")
	_, err = load()
	l.must(err)
	l.wantRows("t", "1,1", "2,2", "3,3")
}

func TestEmptyFileLoadsOnceItHasRows(t *testing.T) {
	l := newLake(t)
	l.file("in/a.csv", "n\n")
	l.file("in/b.csv", "")
	_, err := ingest.Load(t.Context(), []string{l.path("in")}, l.path("t"), ingest.LoadOptions{})
	l.must(err)
	l.file("in/b.csv", "n\n2\n")
	_, err = ingest.Load(t.Context(), []string{l.path("in")}, l.path("t"), ingest.LoadOptions{})
	l.must(err)
	status, err := l.open("t").Status(t.Context())
	l.must(err)
	if status.Rows != 1 || status.Schema[0].Type != "bigint" {
		t.Errorf("a header alone must not fix a type: %+v", status)
	}
}

func TestInterruptedLoadAddsNothing(t *testing.T) {
	for name, interrupt := range map[string]func(context.CancelFunc, string){
		"canceled": func(cancel context.CancelFunc, _ string) { cancel() },
		"changed while it was being loaded": func(_ context.CancelFunc, path string) {
			_ = os.WriteFile(path, []byte("n\n3\n"), 0o644)
		},
	} {
		l := newLake(t)
		_, err := ingest.Load(t.Context(), []string{l.file("first.csv", "n\n1\n")}, l.path("t"), ingest.LoadOptions{})
		l.must(err)
		path := l.file("big.csv", "n\n"+strings.Repeat("222222222222222\n", 1<<20))
		ctx, cancel := context.WithCancel(t.Context())
		_, err = ingest.Load(ctx, []string{path}, l.path("t"), ingest.LoadOptions{Run: ingest.RunOptions{Progress: func(p ingest.Progress) {
			if p.Rows > 0 {
				interrupt(cancel, path)
			}
		}}})
		cancel()
		l.wantError(err, name)
		l.wantRows("t", "1")
		status, err := l.open("t").Status(t.Context())
		if l.must(err); len(status.Writers) > 0 {
			t.Errorf("%s: left %v pending", name, status.Writers)
		}
	}
}

// The claim of the last files runs in the background, and the new column ends the attempt before its answer is used.
func TestAFileThatChangesDuringALoadOfManyIsReportedAfterAReplay(t *testing.T) {
	l := newLake(t)
	l.create("t", ingest.Definition{Schema: "n bigint"})
	for i := range 1000 { // claimed in groups of 31, 248 and 721
		l.file(fmt.Sprintf("in/%03d.csv", i), "n\n1\n")
	}
	l.file("in/270.csv", "n,extra\n1,x\n")
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var rival sync.Once
	_, err := ingest.Load(ctx, []string{l.path("in")}, l.path("t"), ingest.LoadOptions{
		Write: ingest.WriteOptions{Evolve: true},
		Run: ingest.RunOptions{Progress: func(p ingest.Progress) {
			if p.Rows == 0 {
				return
			}
			rival.Do(func() {
				if _, err := ingest.Load(ctx, []string{l.file("in/650.csv", "n\n22\n")}, l.path("t"), ingest.LoadOptions{}); err != nil {
					t.Error(err)
				}
			})
			if p.Rows == 200 {
				time.Sleep(time.Second)
			}
		}},
	})
	l.wantError(err, "650.csv has changed")
	l.wantRows("t", "22")
}
