package e2e

import (
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7/pkg/sse"
)

func (p place) appender(t *testing.T, commits int, flags ...string) *process {
	flags = append(flags, "-rows=1", "-commits", strconv.Itoa(commits), p.table)
	return p.prepare(t, filepath.Join(binaries, "appender"), flags...)
}

func (p place) expectBatches(t *testing.T, count int) {
	t.Helper()
	var want []string
	for batch := range count {
		want = append(want, strconv.Itoa(batch))
	}
	got := strings.Fields(p.do(t, "cat", "--columns=batch", "--format=csv"))[1:]
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("the table has the batches %v, want the first %d", got, count)
	}
	p.do(t, "verify")
}

// remoteDelay makes the pace of appends even enough to be guessed.
const remoteDelay = 30 * time.Millisecond

// isAppend tells by the last digit of a commit's time.
func isAppend(path string) bool {
	instant, isCommit := strings.CutSuffix(path, ".commit")
	return isCommit && instant[len(instant)-1] < '5'
}

func isPart(r *http.Request) bool { return r.URL.Query().Has("partNumber") }

func isDecision(r *http.Request) bool {
	return r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/outcome/")
}

// An encrypted part's ETag is not its MD5, so a ticket that was foretold turns out wrong.
func TestEncryptionIsTurnedOnDuringABurstOfAppends(t *testing.T) {
	t.Parallel()
	p := onMinIO(t)
	var parts atomic.Int64
	proxied, _ := p.through(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if time.Sleep(remoteDelay); isPart(r) && parts.Add(1) == 8 {
			if err := p.bucket.Client(t).SetBucketEncryption(t.Context(), p.bucket.Name, sse.NewConfigurationSSES3()); err != nil {
				t.Error(err)
			}
		}
		forward.ServeHTTP(w, r)
	})
	proxied.appender(t, 16, "-services=off").succeed(t)
	p.expectBatches(t, 16)
	if sent := parts.Load(); sent > 20 {
		t.Errorf("16 commits sent %d parts: the writer went on expecting MD5", sent)
	}
}

func TestAWriterDiesBetweenItsDecisionAndItsBytes(t *testing.T) {
	t.Parallel()
	p := onMinIO(t)
	var published atomic.Int64
	var decided sync.Map
	var appender *process
	started := make(chan struct{})
	proxied, stop := p.through(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		time.Sleep(remoteDelay)
		if isPart(r) { // it is held up, to see whether the decision comes without it
			time.Sleep(3 * remoteDelay)
			if _, early := decided.Load(r.URL.Path[len(r.URL.Path)-len("20060102150405000.parquet"):]); early {
				<-started
				_ = appender.Process.Signal(syscall.SIGKILL)
				hangUp()
			}
		}
		forward.ServeHTTP(w, r)
		if isDecision(r) {
			decided.Store(filepath.Base(r.URL.Path)+".parquet", true)
		} else if isAppend(r.URL.Path) {
			published.Add(1)
		}
	})
	appender = proxied.appender(t, 100, "-services=off")
	must(t, appender.Start())
	close(started)
	if appender.exit() != killed {
		t.Fatal(appender)
	}
	stop()
	p.do(t, "services", "--once")
	if status := p.do(t, "status", "--json"); strings.Contains(status, "abandoned") {
		t.Errorf("recovery left work: %s", status)
	}
	p.expectBatches(t, int(published.Load()))
}
