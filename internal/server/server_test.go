package server_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/goccy/go-yaml"

	"ingest"
	"ingest/internal/jobs"
	"ingest/internal/server"
)

type running struct {
	*testing.T
	url, root string
}

func start(t *testing.T, token string, opts server.RowsOptions) running {
	t.Helper()
	quiet := slog.New(slog.DiscardHandler)
	s, err := server.Listen(server.Options{Listen: "127.0.0.1:0", Token: token, Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	if opts.Intake.Run.Logger = quiet; opts.Root == "" {
		opts.Root = filepath.Join(t.TempDir(), "root")
	}
	s.Observe(&opts.Intake.Run)
	if err := s.TakeRows(t.Context(), opts); err != nil {
		t.Fatal(err)
	}
	queue, err := jobs.Open(t.Context(), filepath.Join(t.TempDir(), "queue.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = queue.Close() })
	s.TakeJobs(queue, jobs.RemoteType(opts.Root))
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- s.Serve(ctx) }()
	t.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections()
		if stop(); <-ended != nil {
			t.Error("the server failed")
		}
	})
	return running{t, s.URL(), opts.Root}
}

type answer struct {
	status int
	body   string
	header http.Header
}

func (r running) request(method, path string, body io.Reader, headers ...string) answer {
	request, _ := http.NewRequestWithContext(r.Context(), method, r.url+path, body)
	for header := range slices.Chunk(headers, 2) {
		if request.Header.Set(header[0], header[1]); header[0] == "Host" {
			request.Host = header[1]
		}
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(response.Body)
	return answer{response.StatusCode, string(text), response.Header}
}

func (r running) post(table, body string, headers ...string) answer {
	return r.request(http.MethodPost, "/v1/tables/"+table+"/rows", strings.NewReader(body), headers...)
}

func (r running) get(path string, headers ...string) answer {
	return r.request(http.MethodGet, path, nil, headers...)
}

func (r running) want(got answer, status int, texts ...string) {
	r.Helper()
	if got.status != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(got.body, text) }) {
		r.Errorf("got %d %.2000s\nwant %d with %q", got.status, got.body, status, texts)
	}
}

func (r running) export(table, format string) string {
	r.Helper()
	opened, err := ingest.Open(r.Context(), filepath.Join(r.root, table), ingest.Options{})
	if err != nil {
		r.Fatal(err)
	}
	var text strings.Builder
	scan, err := opened.Scan(r.Context(), ingest.ScanOptions{})
	if err != nil || scan.Export(r.Context(), &text, format) != nil {
		r.Fatal("cannot read the table", err)
	}
	return text.String()
}

func (r running) wantLines(table string, want ...string) {
	r.Helper()
	got := strings.Fields(r.export(table, "csv"))
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.Errorf("the table has %q, want %q", got, want)
	}
}

func TestFormatsAndKeys(t *testing.T) {
	r := start(t, "", server.RowsOptions{})
	r.want(r.post("t", "zip,n\n00501,1\n", "Content-Type", "text/csv; charset=utf-8"), 200, `"rows":1`, `"commit":"2`)
	r.want(r.post("copy", r.export("t", "arrow"), "Content-Type", "application/vnd.apache.arrow.stream"), 200, `"rows":1`)
	r.want(r.post("t", ""), 200, `"rows":0`)
	r.want(r.post("t", "zip,n00501,1", "Content-Type", "application/x-www-form-urlencoded"), 400, "--data-binary")
	const body = `{"n":2,"zip":"7"}` + "\n" + `{"n":3}`
	r.want(r.post("t", body, "Idempotency-Key", "k"), 200, `"rows":2`, `"duplicate":false`)
	replica := start(t, "", server.RowsOptions{Root: r.root})
	r.want(replica.post("t", body, "Idempotency-Key", "k"), 200, `"duplicate":true`)
	r.want(replica.post("t", `{"n":4}`, "Idempotency-Key", "k"), 422, "another body")
	r.want(replica.post("t", `{"n":"x"}`, "Idempotency-Key", "fixed"), 400, `"line":1`, `"column":"n"`)
	r.want(replica.post("t", `{"n":5}`, "Idempotency-Key", "fixed"), 200)
	r.wantLines("t", "zip,n", "00501,1", "7,2", ",3", ",5")
	r.wantLines("copy", "zip,n", "00501,1")
	r.want(r.get("/metrics"), 200, `ingest_rows_total{table="`+r.root+`/t"} 3`, `ingest_http_requests_total{code="200"} 4`, "ingest_services_backlog{", "ingest_commit_seconds_count")
	r.want(r.get("/v1/overview?table=t"), 200, `"rows":4`)
}

func TestABadRequestFailsAlone(t *testing.T) {
	bad := []string{`{"n":1}` + "\n" + `{"n":"x"}`, `{"n":`, `{"other":1}`, "other\n1\n", "PAR1\x00\x00", "\x1f\x8b\x00", "n\n\xff\n", `{"n":1,"side":""}`}
	opts := server.RowsOptions{Intake: ingest.IntakeOptions{Run: ingest.RunOptions{CommitEvery: 300 * time.Millisecond}, Write: ingest.WriteOptions{PartitionBy: "side"}}}
	r := start(t, "", opts)
	opts.Root = r.root
	replicas, want := []running{r, start(t, "", opts)}, []string{"n,side", "-1,a"}
	r.want(r.post("t", "n,side\n-1,a\n"), 200)
	var clients sync.WaitGroup
	for n := range 80 {
		want = append(want, fmt.Sprint(n, ",a"))
		for _, replica := range append(replicas, r) {
			clients.Go(func() {
				r.want(replica.post("t", fmt.Sprintf(`{"n":%d,"side":"a"}`, n), "Idempotency-Key", fmt.Sprint(n)), 200)
			})
		}
		clients.Go(func() { r.want(r.post("t", bad[n%len(bad)]), 400, "request") })
	}
	clients.Wait()
	r.wantLines("t", want...)
	var view ingest.Overview
	if err := json.Unmarshal([]byte(r.get("/v1/overview?table=t").body), &view); err != nil || len(view.Recent) > 50 {
		t.Errorf("320 requests made %d commits (%v)", len(view.Recent), err)
	}
}

func TestABadRequestLeavesNoColumn(t *testing.T) {
	r := start(t, "", server.RowsOptions{Intake: ingest.IntakeOptions{Run: ingest.RunOptions{CommitEvery: 300 * time.Millisecond}, Write: ingest.WriteOptions{Evolve: true}}})
	r.want(r.post("t", `{"n":0}`), 200)
	var clients sync.WaitGroup
	clients.Go(func() { r.want(r.post("t", `{"n":1,"good":1}`), 200) })
	clients.Go(func() { r.want(r.post("t", `{"n":2,"bad":1,"good":"text"}`+"\n{"), 400) })
	clients.Wait()
	r.wantLines("t", "n,good", "0,", "1,1")
}

func TestATableMayBeRemovedAndMadeAnew(t *testing.T) {
	r := start(t, "", server.RowsOptions{})
	for n, anew := range []bool{false, false, true} {
		time.Sleep(1100 * time.Millisecond)
		err := os.RemoveAll(filepath.Join(r.root, "t"))
		if anew {
			_, err = ingest.Create(t.Context(), filepath.Join(r.root, "t"), ingest.Definition{}, ingest.Options{})
		}
		if err != nil {
			t.Fatal(err)
		}
		r.want(r.post("t", fmt.Sprintf(`{"n":%d}`, n), "Idempotency-Key", "k"), 200, `"rows":1`)
		r.wantLines("t", "n", fmt.Sprint(n))
	}
	if err := os.MkdirAll(filepath.Join(r.root, "full"), 0o755); err != nil || os.WriteFile(filepath.Join(r.root, "full", "x"), nil, 0o644) != nil {
		t.Fatal(err)
	}
	r.want(r.post("full", `{"n":1}`), 503)
}

func TestLimits(t *testing.T) {
	r := start(t, "", server.RowsOptions{MaxBody: 100, MaxQueued: 150})
	large := "n\n" + strings.Repeat("1\n", 50)
	r.want(r.post("t", large), 413, "--max-body")
	r.want(r.request(http.MethodPost, "/v1/tables/t/rows", io.MultiReader(strings.NewReader(large))), 413)

	slow, rest := io.Pipe()
	answered := make(chan answer)
	go func() { answered <- r.request(http.MethodPost, "/v1/tables/t/rows", slow) }()
	_, _ = io.WriteString(rest, large[:90])
	for tries := 0; tries < 1000 && !strings.Contains(r.get("/metrics").body, "ingest_http_queued_bytes 90"); tries++ {
		time.Sleep(10 * time.Millisecond)
	}
	refused := r.post("t", large[:90])
	if r.want(refused, 429); refused.header.Get("Retry-After") == "" {
		t.Error("no Retry-After")
	}
	_ = rest.Close()
	r.want(<-answered, 200, `"rows":44`)
	r.want(r.post("t", large[:90]), 200)
}

func TestGuards(t *testing.T) {
	open := start(t, "", server.RowsOptions{})
	for _, name := range []string{"..%2Fout", "%2E%2E", ".hidden", "a%2Fb", "a%00", "a%5Cb"} {
		open.want(open.post(name, "n\n1\n"), 400, "name")
		open.want(open.get("/v1/overview?table="+name), 404)
	}
	open.want(open.post("t", "n\n1\n", "Origin", "https://example.com"), 403)
	open.want(open.post("t", "n\n1\n", "Sec-Fetch-Site", "same-site"), 403)
	open.want(open.post("t", "n\n1\n", "Host", "rebound.example.com", "Sec-Fetch-Site", "same-origin"), 403)
	if left, _ := os.ReadDir(filepath.Dir(open.root)); len(left) > 0 {
		t.Errorf("refused requests left %v", left)
	}

	closed := start(t, "secret", server.RowsOptions{})
	closed.want(closed.post("t", "n\n1\n"), 401)
	closed.want(closed.post("t", "n\n1\n", "Authorization", "Bearer secre"), 401)
	closed.want(closed.post("t", "n\n1\n", "Authorization", "Bearer secret", "Host", "lake.example.com"), 200)

	if _, err := server.Listen(server.Options{Listen: ":0"}); !errors.As(err, new(*ingest.OptionError)) {
		t.Errorf("every interface, without a token: %v", err)
	}
}

func TestEveryDescribedRouteAnswers(t *testing.T) {
	r := start(t, "secret", server.RowsOptions{})
	var api struct {
		Paths map[string]map[string]struct {
			Security  *[]any
			Responses map[string]any
		}
	}
	if err := yaml.Unmarshal([]byte(r.get("/openapi.yaml").body), &api); err != nil || len(api.Paths) == 0 {
		t.Fatal(err)
	}
	for pattern := range jobs.Routes((*jobs.Queue)(nil), "") {
		if method, path, _ := strings.Cut(pattern, " "); api.Paths[path][strings.ToLower(method)].Responses == nil {
			t.Errorf("%s is not described", pattern)
		}
	}
	for path, methods := range api.Paths {
		for method, operation := range methods {
			method, path := strings.ToUpper(method), strings.NewReplacer("{name}", "t", "{id}", "1").Replace(path)
			if got := r.request(method, path, nil, "Authorization", "Bearer secret"); operation.Responses[fmt.Sprint(got.status)] == nil {
				t.Errorf("%s %s answers %d, which is not described", method, path, got.status)
			}
			if got := r.request(method, path, nil); (got.status == http.StatusUnauthorized) != (operation.Security == nil) {
				t.Errorf("%s %s answers %d without the token", method, path, got.status)
			}
		}
	}
}
