package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"ingest/internal/testenv"
)

// topic is a new one on the real broker.
type topic struct {
	name, url string
	*kgo.Client
}

func newTopic(t *testing.T, partitions int32, opts ...kgo.Opt) topic {
	t.Helper()
	broker, name := testenv.Kafka(t), "topic-"+rand.Text()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(name), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))...)
	must(t, err)
	t.Cleanup(client.Close)
	_, err = kadm.NewClient(client).CreateTopic(t.Context(), partitions, 1, nil, name)
	must(t, err)
	return topic{name, "kafka://" + broker + "/" + name, client}
}

func (k topic) sendNumbers(t *testing.T, from, to int) {
	t.Helper()
	var records []*kgo.Record
	for n := from; n < to; n++ {
		records = append(records, kgo.SliceRecord(fmt.Appendf(nil, `{"n":%d}`, n)))
	}
	must(t, k.ProduceSync(t.Context(), records...).FirstErr())
}

// count is 0 while there is no table, or its files are cleaned under the reader.
func (p place) count(t *testing.T) int {
	cat := p.ingest(t, "cat", p.table, "--count")
	cat.exit()
	rows, _ := strconv.Atoi(strings.TrimSpace(cat.stdout.String()))
	return rows
}

func (p place) awaitCount(t *testing.T, rows int) {
	t.Helper()
	eventually(t, fmt.Sprint("the table has ", rows, " rows"), func() bool { return p.count(t) >= rows })
}

// holdsNumbers checks, with DuckDB on the live files, that column n has each number below limit once.
func (p place) holdsNumbers(t *testing.T, limit int) {
	t.Helper()
	local := t.TempDir()
	for i, file := range strings.Fields(p.do(t, "files")) {
		must(t, p.bucket.Client(t).FGetObject(t.Context(), p.bucket.Name, strings.TrimPrefix(file, p.bucket.URL("")), fmt.Sprintf("%s/%d.parquet", local, i), minio.GetObjectOptions{}))
	}
	got := duckDB(t, "SELECT concat_ws(' ', count(*), count(DISTINCT n), min(n), max(n)) AS figures FROM "+quoted(local+"/*.parquet")).Rows[0]["figures"]
	if want := fmt.Sprint(limit, limit, 0, limit-1); got != want {
		t.Errorf("rows, distinct rows, least and greatest are %v, want %v", got, want)
	}
}

func (p *process) start(t *testing.T) *process {
	t.Helper()
	must(t, p.Start())
	t.Cleanup(func() {
		if t.Failed() && p.ProcessState == nil && p.exit() != killed {
			t.Log("ended by itself:", p)
		}
	})
	return p
}

func (p *process) terminate(t *testing.T) {
	t.Helper()
	must(t, p.Process.Signal(syscall.SIGTERM))
	p.succeed(t)
}

func TestKafkaChaos(t *testing.T) {
	t.Parallel()
	kafkaChaos(t, 30_000, 20*time.Second)
}

func TestSoakKafkaChaos(t *testing.T) {
	soak(t)
	kafkaChaos(t, 1_000_000, 3*time.Minute)
}

func kafkaChaos(t *testing.T, records int, length time.Duration) {
	c, k := newChaos(t), newTopic(t, 8)
	c.do(t, "create", chaosSettings...)
	// A pause past the group's session timeout costs a consumer its partitions.
	const consumers, longPause = 4, 12 * time.Second
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	var blows atomic.Int64
	for range consumers {
		running.Go(func() {
			for ctx.Err() == nil && !t.Failed() {
				p := c.loader(t, k.url, "--commit-every", "200ms").start(t)
				time.Sleep(2*time.Second + mathrand.N(4*time.Second))
				switch blow := blows.Add(1) % 4; blow {
				case 1, 3:
					_ = p.Process.Signal(syscall.SIGSTOP)
					c.note("paused")
					time.Sleep(map[int64]time.Duration{1: longPause, 3: mathrand.N(longestPause)}[blow])
					_ = p.Process.Signal(syscall.SIGCONT)
					time.Sleep(2 * time.Second)
					fallthrough
				case 2:
					_ = p.Process.Signal(syscall.SIGTERM)
					c.note("left")
				default:
					c.kill("consumer", p)
				}
				if code := p.exit(); code != 0 && code != killed {
					t.Error(p)
				}
			}
		})
	}
	const sends = 200
	for i := range sends {
		k.sendNumbers(t, i*records/sends, (i+1)*records/sends)
		time.Sleep(length / sends)
	}
	stop()
	running.Wait()
	t.Logf("%v; %d rows were loaded meanwhile", c.events, c.count(t))

	last := c.loader(t, k.url, "--commit-every", "200ms").start(t)
	c.awaitCount(t, records)
	time.Sleep(time.Second)
	last.terminate(t)
	c.holdsNumbers(t, records)
	c.do(t, "verify")
}

func TestAbortedRecordsAreLeftOut(t *testing.T) {
	t.Parallel()
	p, k := onMinIO(t), newTopic(t, 1, kgo.TransactionalID(rand.Text()))
	transaction := func(from, to int, outcome kgo.TransactionEndTry) {
		must(t, k.BeginTransaction())
		k.sendNumbers(t, from, to)
		time.Sleep(300 * time.Millisecond)
		must(t, k.EndTransaction(t.Context(), outcome))
	}
	load := p.loader(t, k.url, "--commit-every", "50ms").start(t)
	transaction(0, 10, kgo.TryCommit)
	p.awaitCount(t, 10)
	transaction(100, 110, kgo.TryAbort)
	eventually(t, "the position has passed the markers", func() bool { return strings.Contains(p.do(t, "log"), "-21") })
	load.terminate(t)

	// Retention takes nothing that the table lacks.
	_, err := kadm.NewClient(k.Client).DeleteRecords(t.Context(), kadm.Offsets{k.name: {0: {Topic: k.name, At: -1}}})
	must(t, err)
	transaction(10, 20, kgo.TryCommit)
	load = p.loader(t, k.url, "--commit-every", "50ms").start(t)
	p.awaitCount(t, 20)
	load.terminate(t)
	p.holdsNumbers(t, 20)
}

func TestAnOutageOfTheStoreOnlyDelays(t *testing.T) {
	t.Parallel()
	p, k, address := onMinIO(t), newTopic(t, 2), "127.0.0.1:"+testenv.FreePort(t)
	var armed, down atomic.Bool
	proxied, _ := p.through(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		// The store goes away just as it has decided a commit.
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/outcome/") && armed.Swap(false) {
			deliver(r, forward)
			down.Store(true)
		}
		if down.Load() {
			hangUp()
		}
		forward.ServeHTTP(w, r)
	})
	load := proxied.loader(t, k.url, "--commit-every", "50ms", "--listen", address, "--services", "off").start(t)
	k.sendNumbers(t, 0, 100)
	p.awaitCount(t, 100)
	armed.Store(true)
	k.sendNumbers(t, 100, 200)
	eventually(t, "it says that it is not ready", func() bool { return get(address, "/readyz").status == http.StatusServiceUnavailable })
	k.sendNumbers(t, 200, 300)
	eventually(t, "the lag shows", func() bool { return strings.Contains(get(address, "/metrics").body, k.name+`"} 200`) })
	down.Store(false)
	p.awaitCount(t, 300)
	eventually(t, "it is ready", func() bool { return get(address, "/readyz").status == http.StatusOK })
	load.terminate(t)
	p.holdsNumbers(t, 300)
}

func TestWatchOnAPrefix(t *testing.T) {
	t.Parallel()
	p := onMinIO(t)
	put := func(key string, n int) {
		text := fmt.Sprintf("n\n%d\n", n)
		_, err := p.bucket.Client(t).PutObject(t.Context(), p.bucket.Name, key, strings.NewReader(text), int64(len(text)), minio.PutObjectOptions{})
		must(t, err)
	}
	var watchers []*process
	for range 2 {
		watchers = append(watchers, p.loader(t, p.bucket.URL("in/*/*.csv"), "--watch", "--commit-every", "100ms").start(t))
	}
	for n, key := range []string{"in/b/5.csv", "in/b/6.csv", "in/c/1.csv", "in/a/9.csv"} {
		put(key, n)
		p.awaitCount(t, n+1)
	}
	for _, watcher := range watchers {
		watcher.terminate(t)
	}
	p.holdsNumbers(t, 4)
}
