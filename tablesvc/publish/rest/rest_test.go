package rest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"ingest/commitlog"
	"ingest/commitlog/logtest"
	"ingest/tablesvc/publish/iceberg"
)

// These tests show what Iceberg's own catalog in e2e does not ask for.

func serve(t *testing.T, handler http.HandlerFunc) commitlog.RESTCatalog {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	for _, name := range []string{tokenVariable, credentialVariable, scopeVariable, oauthVariable} {
		t.Setenv(name, "")
	}
	return logtest.Must(commitlog.ParseRESTCatalog(server.URL + "/api/?table=a%20b.c.d/e&warehouse=w%26x"))
}

func TestSignInPrefixAndNames(t *testing.T) {
	var requests []string
	place := serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests = append(requests, strings.TrimSpace(r.RequestURI+" "+r.Header.Get("Authorization")+r.PostFormValue("client_secret")))
		_, _ = fmt.Fprint(w, `{"access_token":"granted","overrides":{"prefix":"ws/1"}}`)
	})
	t.Setenv(credentialVariable, "me:s&cret")
	logtest.Must(logtest.Must(Connect(t.Context(), place)).load(t.Context()))
	want := "/api/v1/oauth/tokens s&cret\n/api/v1/config?warehouse=w%26x Bearer granted\n/api/v1/ws/1/namespaces/a%20b%1Fc/tables/d%2Fe Bearer granted"
	if got := strings.Join(requests, "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestTheTokenStaysSecret(t *testing.T) {
	for _, status := range []int{http.StatusUnauthorized, http.StatusTemporaryRedirect} {
		requests := 0
		place := serve(t, func(w http.ResponseWriter, r *http.Request) {
			requests++
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
			_, _ = fmt.Fprintf(w, `{"error":{"message":"no good: %s"}}`, r.Header.Get("Authorization"))
		})
		t.Setenv(tokenVariable, "hush")
		if _, err := Connect(t.Context(), place); err == nil || !strings.Contains(err.Error(), "no good") || strings.Contains(err.Error(), "hush") || requests != 1 {
			t.Errorf("%d requests: %v", requests, err)
		}
	}
	// No request is made here.
	c := Client{secrets: []string{"hush"}}
	if c.checkPrivate(&url.URL{Scheme: "http", Host: "catalog.invalid"}) == nil || c.checkPrivate(&url.URL{Scheme: "https", Host: "catalog.invalid"}) != nil {
		t.Error("credentials need https")
	}
}

func TestAnEntryIsNotOverwritten(t *testing.T) {
	var table iceberg.Table
	logtest.Check(t, json.Unmarshal([]byte(`{"uuid":"ours","location":"s3://lake/t","sequence":5,"history":[{"sequence-number":5,"timestamp-ms":50}]}`), &table))
	for name, c := range map[string]struct{ uuid, summary, want string }{
		"a later snapshot": {"ours", `"hudi-commit":"1"`, commitlog.ErrOvertaken.Error()},
		"a later table":    {"next", `"hudi-commit":"1"`, commitlog.ErrOvertaken.Error()},
		"another's commit": {"ours", `"operation":"append"`, "another engine has written"},
	} {
		place := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet {
				t.Errorf("%s: %s %s", name, r.Method, r.URL)
			}
			_, _ = fmt.Fprintf(w, `{"metadata":{"table-uuid":%q,"location":"s3://lake/t","last-sequence-number":6,"current-snapshot-id":1,
				"snapshots":[{"snapshot-id":1,"timestamp-ms":60,"summary":{%s}}]}}`, c.uuid, c.summary)
		})
		if err := logtest.Must(Connect(t.Context(), place)).Update(t.Context(), &table); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
