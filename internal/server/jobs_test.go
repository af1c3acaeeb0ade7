package server_test

import (
	"net/http"
	"strings"
	"testing"

	"ingest/internal/server"
)

const aLoad = `{"load":{"sources":["in"],"table":"t","input":{"no_header":true}}}`

func TestChangingJobsNeedsATokenOnLoopbackToo(t *testing.T) {
	r := start(t, "", server.RowsOptions{})
	for _, path := range []string{"/v1/jobs", "/v1/jobs/1/retry", "/v1/jobs/1/cancel", "/v1/schedules"} {
		r.want(r.request(http.MethodPost, path, strings.NewReader(aLoad)), 403, "INGEST_TOKEN")
	}
	r.want(r.request(http.MethodDelete, "/v1/schedules/a", nil), 403)
	r.want(r.get("/v1/jobs"), 200, "[]")
}

func TestJobAPI(t *testing.T) {
	r, token := start(t, "secret", server.RowsOptions{}), []string{"Authorization", "Bearer secret"}
	post := func(path, body string) answer {
		return r.request(http.MethodPost, path, strings.NewReader(body), token...)
	}
	r.want(post("/v1/jobs", aLoad), 200, `"id":1`, `"type":"remote-`, `"state":"queued"`)
	r.want(post("/v1/jobs", `{"engine":"load-balancing",`+aLoad[1:]), 200, `"id":2`, `"type":"load"`)
	r.want(r.get("/metrics", token...), 200, `ingest_jobs{state="queued"} 2`)
	r.want(post("/v1/jobs/1/retry", ""), 409)
	r.want(post("/v1/jobs/1/cancel", ""), 200, `"state":"cancelled"`)
	r.want(r.get("/v1/jobs?state=queued", token...), 200, `[{"id":2`)
	r.want(post("/v1/schedules", `{"cron":"@daily","job":`+aLoad+`}`), 200, `"next_at"`)

	r.want(post("/v1/jobs", `{}`), 400, "either")
	r.want(post("/v1/jobs", `{"part":{},`+aLoad[1:]), 400, "unknown field")
	r.want(post("/v1/jobs", `{"file":"a","files":{"a":"`+strings.Repeat("x", 16<<20)+`"}}`), 413)
	r.want(r.get("/v1/jobs?state=done", token...), 400, "succeeded")
	r.want(r.get("/v1/jobs/one", token...), 400)
}
