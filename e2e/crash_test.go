package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
)

// A fault strikes a load at one of its requests to the store.
type fault struct {
	name   string
	strike func(w http.ResponseWriter, r *http.Request, forward http.Handler, victim *process)
	lasts  bool  // it strikes every later request too
	exits  []int // how the load may end
}

var (
	killBeforeRequest = fault{
		name: "kill before the request", lasts: true, exits: []int{killed},
		strike: func(_ http.ResponseWriter, _ *http.Request, _ http.Handler, victim *process) {
			_ = victim.Process.Kill()
			hangUp()
		},
	}
	killBeforeReply = fault{
		name: "kill before the reply", exits: []int{killed},
		strike: func(_ http.ResponseWriter, r *http.Request, forward http.Handler, victim *process) {
			deliver(r, forward)
			_ = victim.Process.Kill()
			hangUp()
		},
	}
	serverError = fault{
		name: "one server error", exits: []int{0},
		strike: func(w http.ResponseWriter, r *http.Request, _ http.Handler, _ *process) {
			refuse(w, r, http.StatusInternalServerError, "InternalError")
		},
	}
	lostReply = fault{
		name: "one lost reply", exits: []int{0},
		strike: func(_ http.ResponseWriter, r *http.Request, forward http.Handler, _ *process) {
			deliver(r, forward)
			hangUp()
		},
	}
	accessWithdrawn = fault{
		name: "access withdrawn", lasts: true, exits: []int{0, 1, 3},
		strike: func(w http.ResponseWriter, r *http.Request, _ http.Handler, _ *process) {
			refuse(w, r, http.StatusForbidden, "AccessDenied")
		},
	}
)

// load loads a file with the fault at the given request, counted from 1. It
// returns the exit code, and whether the load made that many requests.
func (f fault) load(t *testing.T, p place, file string, step int) (code int, struck bool) {
	t.Helper()
	var victim *process
	var requests atomic.Int64
	started := make(chan struct{})
	proxied, stop := p.through(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		<-started
		if n := int(requests.Add(1)); n == step || n > step && f.lasts {
			f.strike(w, r, forward, victim)
		} else {
			forward.ServeHTTP(w, r)
		}
	})
	victim = proxied.loader(t, file, "--partition-by", "side", "--services", "off")
	must(t, victim.Start())
	close(started)
	code = victim.exit()
	stop()

	struck, allowed := int(requests.Load()) >= step, []int{0}
	if struck {
		allowed = f.exits
	}
	if !slices.Contains(allowed, code) {
		t.Errorf("request %d: want an exit code in %v, got %v", step, allowed, victim)
	}
	return code, struck
}

// A commit has at least this many steps, so fewer mean that the proxy was bypassed.
const fewestSteps = 8

// The remains of all the faults pile up in one table, with no service to tidy
// them, so one read by Spark and Trino judges what each step leaves behind.
func TestFaultAtEveryStepOfACommit(t *testing.T) {
	t.Parallel()
	p, inputs := onMinIO(t), t.TempDir()
	p.createForBatches(t, "writer-timeout=1s")
	p.loader(t, batchFile(t, inputs, 0), "--services", "off").succeed(t)
	exits := []int{0} // by batch
	agreesWithExits := func(t *testing.T, visible batchSet) {
		t.Helper()
		for batch, code := range exits {
			if code == 0 && !visible[batch] || code == 1 && visible[batch] {
				t.Fatalf("batch %d ended with exit code %d, and visible is %v", batch, code, visible[batch])
			}
		}
	}

	for _, f := range []fault{killBeforeRequest, killBeforeReply, serverError, lostReply, accessWithdrawn} {
		t.Run(f.name, func(t *testing.T) {
			step := 1
			for ; ; step++ {
				code, struck := f.load(t, p, batchFile(t, inputs, len(exits)), step)
				exits = append(exits, code)
				if !struck {
					break
				}
			}
			if step <= fewestSteps {
				t.Fatalf("the load made only %d requests", step-1)
			}
			agreesWithExits(t, p.batches(t))
		})
	}
	t.Run("before recovery", func(t *testing.T) { p.holds(t, p.batches(t).contents(), sqlReaders...) })

	p.do(t, "services", "--once")
	recovered := p.batches(t)
	agreesWithExits(t, recovered)
	t.Run("after recovery", func(t *testing.T) { p.holds(t, recovered.contents(), sqlReaders...) })

	if rerun := p.loader(t, filepath.Join(inputs, "*.csv")).summary(t); rerun.FilesLoaded != len(exits)-len(recovered) {
		t.Errorf("%d of %d files were in the table, and a rerun loaded %d", len(recovered), len(exits), rerun.FilesLoaded)
	}
	t.Run("after a rerun", func(t *testing.T) { p.holds(t, firstBatches(len(exits)).contents()) })
	p.do(t, "verify")
}

func TestFaultAtEveryStepOfCreatingATable(t *testing.T) {
	t.Parallel()
	p, file := onMinIO(t), batchFile(t, t.TempDir(), 0)
	// These two leave every state that the others do.
	for i, f := range []fault{killBeforeReply, lostReply} {
		t.Run(f.name, func(t *testing.T) {
			for step, struck := 1, true; struck; step++ {
				p.table = p.bucket.URL(fmt.Sprintf("table-%d-%d", i, step))
				var code int
				code, struck = f.load(t, p, file, step)
				rerun := p.loader(t, file, "--partition-by", "side", "--services", "off").summary(t)
				if code == 0 && rerun.Rows != 0 || code == 1 && rerun.Rows != rowsPerBatch {
					t.Errorf("request %d: after exit code %d, a rerun loaded %d rows", step, code, rerun.Rows)
				}
				if got := p.batches(t); len(got) != 1 {
					t.Errorf("request %d: after a rerun the table holds batches %v", step, got)
				}
			}
		})
	}
}
