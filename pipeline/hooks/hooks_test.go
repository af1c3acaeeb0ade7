package hooks_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/pipeline"
	"ingest/pipeline/hooks"
)

// sleeper is a step that does nothing for a while, in Prepare and in Run.
type sleeper struct {
	traits       pipeline.Traits
	prepare, run time.Duration
}

func (s sleeper) Traits() pipeline.Traits { return s.traits }

func (s sleeper) Prepare(context.Context, *pipeline.Env, []*arrow.Schema) (*pipeline.Plan, error) {
	time.Sleep(s.prepare)
	columns := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}, nil)
	return &pipeline.Plan{Schema: columns, Run: func(context.Context, *pipeline.Port) error { time.Sleep(s.run); return nil }}, nil
}

func TestLogNamesRisksOnceAndOnlyTheStuckSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		graph := pipeline.Graph{Steps: []pipeline.Step{
			{Name: "locked", Operator: sleeper{run: 130 * time.Second}},
			{Name: "describing", Operator: sleeper{prepare: 40 * time.Second}},
			{Name: "idle", Operator: sleeper{traits: pipeline.Traits{Endless: true}, run: time.Hour}},
			{Name: "starved", Operator: sleeper{traits: pipeline.Traits{Order: pipeline.SidesFirst}}, Inputs: pipeline.From("locked", "locked")},
		}}
		var log strings.Builder
		config := pipeline.Config{Hooks: []pipeline.Hook{hooks.Log(slog.New(slog.NewTextHandler(&log, nil)), 30*time.Second)}}
		for range 2 {
			if err := pipeline.Run(t.Context(), graph, config); err != nil {
				t.Fatal(err)
			}
		}
		for text, want := range map[string]int{"risk: hop locked -> starved": 1, "step=locked": 4, "step=describing": 2, "step=idle": 0, "step=starved": 0} {
			if got := strings.Count(log.String(), text); got != want {
				t.Errorf("%q is logged %d times, want %d:\n%s", text, got, want, &log)
			}
		}
	})
}

func TestLineageReachesAServer(t *testing.T) {
	type dataset struct {
		Namespace, Name string
		Facets          struct {
			Schema struct{ Fields []struct{ Name, Type string } }
		}
	}
	type event struct {
		EventType string
		Run       struct {
			RunID  string
			Facets struct {
				Parent       struct{ Job struct{ Name string } }
				ErrorMessage struct{ Message string }
			}
		}
		Inputs, Outputs []dataset
	}
	events := make(chan event, 4)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var e event
		if json.NewDecoder(r.Body).Decode(&e) != nil || r.URL.Path != "/api/v1/lineage" || r.Header.Get("Authorization") != "Bearer key" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		events <- e
	}))
	defer server.Close()

	graph := pipeline.Graph{Name: "copy", Steps: []pipeline.Step{{Name: "in", Operator: sleeper{}}, {Name: "out", Operator: sleeper{}, Inputs: pipeline.From("in")}}}
	var log strings.Builder
	for _, key := range []string{"key", "wrong"} {
		send, err := hooks.ToServer(server.URL, key)
		if err != nil {
			t.Fatal(err)
		}
		lineage := &hooks.Lineage{Namespace: "test", Send: send, Logger: slog.New(slog.NewTextHandler(&log, nil))}
		job := lineage.PipelineJob(graph, []hooks.Dataset{{"in", "file", "/in.csv"}, {"out", "s3://lake", "t"}}, lineage.Job("nightly", nil))
		for range 2 {
			if err := pipeline.Run(t.Context(), graph, pipeline.Config{Hooks: []pipeline.Hook{job.PipelineHook}}); err != nil {
				t.Fatal(err)
			}
		}
		job.End(t.Context(), errors.New("the commit failed"))
	}

	if len(events) != 2 || strings.Count(log.String(), "401 Unauthorized") != 2 {
		t.Fatalf("%d events arrived; log:\n%s", len(events), &log)
	}
	start, end := <-events, <-events
	if start.EventType != "START" || end.EventType != "FAIL" || start.Run.RunID != end.Run.RunID ||
		start.Run.Facets.Parent.Job.Name != "nightly" || end.Run.Facets.ErrorMessage.Message != "the commit failed" {
		t.Errorf("got %+v and %+v", start, end)
	}
	if in, out := end.Inputs[0], end.Outputs[0]; in.Name != "/in.csv" || out.Namespace != "s3://lake" || out.Facets.Schema.Fields[0].Type != "bigint" {
		t.Errorf("got the datasets %+v and %+v", in, out)
	}
}
