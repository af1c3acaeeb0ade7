package e2e

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ingest/internal/testenv"
)

var web = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}, Timeout: 2 * time.Minute}

// answer has the status 0 if there was none.
type answer struct {
	status int
	body   string
}

func send(method, address, path, body string, headers ...string) answer {
	request, _ := http.NewRequest(method, "http://"+address+path, strings.NewReader(body))
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	response, err := web.Do(request)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(response.Body)
	return answer{response.StatusCode, string(text)}
}

func get(address, path string) answer { return send(http.MethodGet, address, path, "") }

func awaitReady(t *testing.T, address string) {
	t.Helper()
	eventually(t, "the server is ready", func() bool { return get(address, "/readyz").status == http.StatusOK })
}

func TestHTTPChaos(t *testing.T) {
	t.Parallel()
	httpChaos(t, 50, 10*time.Second, 3*time.Second)
}

func TestSoakHTTPChaos(t *testing.T) {
	soak(t)
	httpChaos(t, 500, 10*time.Minute, time.Minute)
}

// httpChaos has clients send to either of two servers, which are killed over and over, until they get a 200.
func httpChaos(t *testing.T, clients int, length, life time.Duration) {
	const rowsPerRequest, memoryLimit = 5, 256 << 20
	p, addresses := onMinIO(t), []string{"127.0.0.1:" + testenv.FreePort(t), "127.0.0.1:" + testenv.FreePort(t)}
	p.do(t, "create", "retention=30s")
	serving, stop := context.WithCancel(t.Context())
	var servers, senders sync.WaitGroup
	var answered atomic.Int64
	for _, address := range addresses {
		servers.Go(func() {
			var peaks []int64
			for span := life; serving.Err() == nil; {
				before := answered.Load()
				server := p.ingest(t, "serve", "--root", p.bucket.URL(""), "--listen", address).start(t)
				select {
				case <-time.After(span/2 + rand.N(span/2)):
				case <-serving.Done():
				}
				// On a busy machine a life may be too short for any commit.
				if span *= 2; answered.Load() > before {
					span = life
				}
				peaks = append(peaks, peakMemory(server)>>20)
				if _ = server.Process.Kill(); server.exit() != killed {
					t.Error(server)
					return
				}
			}
			if t.Logf("peak MiB in each life of a server: %v", peaks); slices.Max(peaks) > memoryLimit>>20 {
				t.Error("a server passed its memory")
			}
		})
	}
	var requests atomic.Int64
	end := time.Now().Add(length)
	for range clients {
		senders.Go(func() {
			for time.Now().Before(end) && !t.Failed() {
				number, body := requests.Add(1)-1, ""
				for row := range int64(rowsPerRequest) {
					body += fmt.Sprintf(`{"n":%d}`+"\n", number*rowsPerRequest+row)
				}
				for !t.Failed() {
					got := send(http.MethodPost, addresses[rand.N(2)], "/v1/tables/table/rows", body, "Idempotency-Key", fmt.Sprint(number))
					if got.status == http.StatusOK {
						answered.Add(1)
						break
					} else if got.status != 0 || time.Since(end) > hang {
						t.Error(got)
					}
					time.Sleep(100 * time.Millisecond)
				}
			}
		})
	}
	senders.Wait()
	stop()
	servers.Wait()
	t.Logf("%d requests", requests.Load())
	p.holdsNumbers(t, int(requests.Load())*rowsPerRequest)
}

func peakMemory(p *process) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	var kB int64
	if match := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status); match != nil {
		kB, _ = strconv.ParseInt(string(match[1]), 10, 64)
	}
	return kB << 10
}

// browse returns a page as headless Chromium has drawn it.
func browse(t *testing.T, url string) string {
	t.Helper()
	arguments := strings.Fields("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking " +
		"--disable-component-update --disable-sync --virtual-time-budget=3000 --dump-dom")
	if os.Geteuid() == 0 {
		arguments = append(arguments, "--no-sandbox")
	}
	arguments = append(arguments, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+t.TempDir(), url)
	return place{}.prepare(t, filepath.Join(testenv.Tool(t, "chromium"), "bin", "chromium"), arguments...).succeed(t)
}

func TestStatusPage(t *testing.T) {
	t.Parallel()
	p, address := inFolder(t), "127.0.0.1:"+testenv.FreePort(t)
	other := p.loader(t, writeFile(t, t.TempDir(), "first.csv", "n\n1\n"))
	other.succeed(t)
	server := p.ingest(t, "serve", "--root", filepath.Dir(p.table), "--listen", address, "--on-bad-row", "quarantine", "--max-bad-rows", "1", "--services", "on").start(t)
	awaitReady(t, address)
	if got := send(http.MethodPost, address, "/v1/tables/table/rows", "n\n"+strings.Repeat("2\n", 1233)+"<img src=x>\n"); got.status != http.StatusOK {
		t.Fatal(got)
	}
	host, _ := os.Hostname()
	holder := fmt.Sprintf("%s:%d", host, server.Process.Pid)
	eventually(t, "it holds the lease", func() bool {
		return strings.Contains(get(address, "/v1/overview?table=table").body, `"holder":"`+holder)
	})

	page := browse(t, "http://"+address+"/")
	for _, want := range []string{
		`aria-current="page">table</a>`, "<dd>1,234</dd>", "<dd>" + holder + "</dd>", fmt.Sprint(":", other.Process.Pid, "</text>"),
		"BULK_INSERT: 1,233 rows", `aria-label="Files by size"`, "request, line 1235", "<code>&lt;img src=x&gt;</code>", "Pipeline load.table", "0%</text>",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %s:\n%s", want, page)
		}
	}
	server.terminate(t)

	guarded := p.ingest(t, "services", p.table, "--listen", address)
	guarded.Env = append(guarded.Env, "INGEST_TOKEN=secret")
	guarded.start(t)
	awaitReady(t, address)
	if page := browse(t, "http://"+address+"/"); !strings.Contains(page, `<form id="login">`) || strings.Contains(page, "1,234") {
		t.Errorf("without the token, the page shows:\n%s", page)
	}
	guarded.terminate(t)
}
