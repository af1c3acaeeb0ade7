package spec_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"ingest/pipeline"
	"ingest/pipeline/spec"
	"ingest/pipeline/workflow"
)

type Shared struct {
	Null []string `yaml:"null" doc:"A | B."`
}

type probe struct {
	Shared
	Table  string        `yaml:"table"`
	Where  string        `yaml:"where" expr:"true"`
	How    string        `yaml:"how" enum:"inner,left" default:"inner"`
	Limit  *int          `yaml:"limit"`
	Fast   bool          `yaml:"fast"`
	Wait   time.Duration `yaml:"wait"`
	Size   spec.Bytes    `yaml:"size"`
	Set    spec.Pairs    `yaml:"set" expr:"true"`
	Lookup spec.From     `yaml:"lookup"`
	Cases  []probeCase   `yaml:"cases"`
}

type probeCase struct {
	Name string `yaml:"name" required:"true" doc:"Its name."`
}

func (*probe) Traits() pipeline.Traits {
	return pipeline.Traits{Order: pipeline.AsReady, RowByRow: true}
}

func (p *probe) Prepare(context.Context, *pipeline.Env, []*arrow.Schema) (*pipeline.Plan, error) {
	if p.Where == "bad" {
		return nil, pipeline.SettingError{Setting: "where", Err: errors.New("no such column")}
	}
	return &pipeline.Plan{Schema: arrow.NewSchema(nil, nil), Run: func(context.Context, *pipeline.Port) error { return nil }}, nil
}

var kinds = []spec.Kind{
	{Name: "probe", Doc: "Probes.", New: func() pipeline.Operator { return &probe{} }},
	{Name: "other", New: func() pipeline.Operator { return &probe{} }},
}

var scope = spec.Scope{
	Variables:   spec.Variables{"LAKE": {"a: b, {c} ${X}"}, "FILES": {"x", "y"}, "N": {"-5"}, "CODE": {"007"}, "UP": {"a/../.."}, "EVIL": {`x' or "1"='1`}},
	Environment: func(name string) (string, bool) { return "from env", name == "ENV" },
}

func read(text string) (*spec.Pipeline, error) {
	file, err := spec.Parse("p.yaml", text)
	if err != nil {
		return nil, err
	}
	return file.Pipeline(kinds, scope)
}

const everything = `# Comments are fine.
---
steps:
  a:
    probe: &common
      table: ${LAKE}/007
      null: [NULL, "", "${FILES}", 1.50, no]
      limit: 1_000
      fast: yes
      wait: 90s
      size: 2KiB
      set: {z: 010, a: sum(x)}
      cases: {name: ~}
  b:
    from: [a, a.big]
    feedback: b
    copies: 3
    probe:
      <<: *common
      lookup: a
      table: "${ENV} ${NONE:-d} $${X} $5"
      where: >-
        a and
        b
  c:
    other:
`

func TestAFileMeansTheSameHoweverItIsSaved(t *testing.T) {
	limit := 1000
	a := probe{
		Shared: Shared{[]string{"NULL", "", "x", "y", "1.50", "no"}}, Table: "a: b, {c} ${X}/007", Limit: &limit, Fast: true,
		Wait: 90 * time.Second, Size: 2048, Set: spec.Pairs{{"z", "010"}, {"a", "sum(x)"}}, Cases: []probeCase{{"~"}},
	}
	b := a
	b.Lookup, b.Table, b.Where = "a", "from env d ${X} $5", "a and b"
	want := pipeline.Graph{Name: "orders", Steps: []pipeline.Step{
		{Name: "a", Operator: &a},
		{Name: "b", Operator: &b, Copies: 3, Inputs: []pipeline.Input{{From: "a"}, {From: "a", Output: "big"}, {From: "b", Feedback: true}, {From: "a"}}},
		{Name: "c", Operator: &probe{}},
	}}
	windows := strings.ReplaceAll(everything, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for _, text := range []string{everything, strings.TrimSpace(everything), "\ufeff" + windows, wide} {
		path := filepath.Join(t.TempDir(), "orders.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		file, err := spec.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		got, err := file.Pipeline(kinds, scope)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got.Graph); diff != "" {
			t.Error(diff)
		}
	}
}

func TestAVariableInSQLIsOneValue(t *testing.T) {
	for written, want := range map[string]string{
		`a = '${EVIL}'`:                `a = 'x'' or "1"=''1'`,
		`a = 'it''s ${EVIL}'`:          `a = 'it''s x'' or "1"=''1'`,
		`a =${EVIL}`:                   `a = 'x'' or "1"=''1' `,
		`a = "${EVIL}"`:                `a = "x' or ""1""='1"`,
		`a -${N}-${CODE}`:              `a - -5 - '007' `,
		`"it's" =${CODE}`:              `"it's" = '007' `,
		`a /* ' /* */ ${EVIL} */${N}`:  `a /* ' /* */   */ -5 `,
		`E'\'' || $q$'$q$ ||${CODE}`:   `E'\'' || $q$'$q$ || '007' `,
		"a -- it's\n          =${N}+1": "a -- it's\n= -5 +1",
	} {
		p, err := read("steps:\n  a:\n    probe:\n        where: |-\n          " + written)
		if err != nil {
			t.Fatal(err)
		}
		if got := p.Graph.Steps[0].Operator.(*probe).Where; got != want {
			t.Errorf("%s: got %s, want %s", written, got, want)
		}
	}
}

func TestErrorsPointAtTheLine(t *testing.T) {
	const top = "steps:\n  in: {probe: {}}\n"
	bomb := "x0: &x0 [a, a, a, a, a, a, a, a, a, a]\n"
	for i := range 9 {
		bomb += fmt.Sprintf("x%d: &x%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*x%d, ", i), 10))
	}
	for text, want := range map[string]string{
		"":                                 `1:1: expected lines of "name: value"`,
		"step:\n  a: {probe: {}}":          `1:1: unknown field "step"; did you mean "steps"?`,
		"name: x\nsteps:\n  - a":           `2:1: expected "steps", with a line`,
		top + "  a: {porbe: {}}":           `3:7: unknown field "porbe"; did you mean "probe"?`,
		top + "  a: {probe: {tabel: t}}":   `3:15: unknown field "tabel"; did you mean "table"?`,
		top + "  a: {from: in}":            `3:3: "a" does not say what it does; add one of probe, other`,
		top + "  in: {probe: {}}":          `3:3: not valid YAML: mapping key "in" already defined`,
		top + "  a.b: {probe: {}}":         `3:3: a step's name cannot hold a dot`,
		top + "  a: {probe: x}":            `3:14: expected settings, as in {null: ...}`,
		top + "\ta: {probe: {}}":           `indent with spaces, not tabs`,
		top + "---\nsteps: {}":             `a file holds one document`,
		top + "  a: {probe: {how: lft}}":   `3:20: how cannot be "lft"; did you mean "left"?`,
		top + "  a: {probe: {limit: 1.5}}": `3:22: limit: expected a whole number, not "1.5"`,
		top + "  a: {probe: {wait: 5}}":    `3:21: wait: expected a time such as 30s, not "5"`,
		top + "  a: {probe: {table: [x]}}": `3:22: "table" takes a single value`,

		top + "  a: {probe: {}, other: {}}":             `3:18: "a" has both probe and other`,
		top + "  a: {from: im, probe: {}}":              `3:13: step "a": there is no step "im"; did you mean "in"?`,
		top + "  a: {from: in, probe: {lookup: x}}":     `3:33: step "a": there is no step "x"; choose from in`,
		top + "  a: {probe: {lookup: in}}":              `3:3: step "a" needs "from"`,
		top + "  a: {copies: 0, probe: {}}":             `3:7: copies must be at least 1`,
		top + "  a: {copies: 9999, probe: {}}":          `3:7: step "a": copies: must be 1 to 1024`,
		top + "  a: {probe: {cases: [{}]}}":             `3:15: the field "name" is missing. Its name.`,
		top + "  a: {probe: {where: f(a, b) > 1}}":      `unknown field "b) > 1"; inside { }, a value that holds a comma needs quotes`,
		top + "  a: {probe: {set: {x: f(a, b)}}}":       `"b)" has no value; inside { }, a value that holds a comma needs quotes`,
		top + "  a: {probe: {table: ${LAKE}/t}}":        `put a value with a variable in quotes`,
		top + "  a: {probe: {table: *.csv}}":            `a value that starts with * needs quotes`,
		top + "  a: {probe: {table: '${LKAE}'}}":        `3:22: variable "LKAE" is not set; did you mean "LAKE"?`,
		top + "  a: {probe: {table: '${DAY}'}}":         `pass --set DAY=VALUE`,
		top + "  a: {probe: {table: '${UP}/t/${UP}'}}":  `${UP} is "a/../..", which would lead out of the folder`,
		top + "  a: {probe: {table: '${DAY'}}":          `a variable is written ${NAME}`,
		top + "  a: {probe: {table: '${FILES}'}}":       `${FILES} has 2 values, but one is needed here`,
		top + `  a: {probe: {where: "E'${N}'"}}`:        `${N} cannot be used inside E'...'`,
		top + "  a:\n    probe:\n      table:\n":        `5:7: "table" has no value`,
		top + "  a:\n    probe:\n      where: bad":      `5:7: step "a": where: no such column`,
		"a: " + strings.Repeat("[", 100_000):            "nested more than 32 deep",
		"a:\n" + strings.Repeat("- ", 10_000) + "x":     "nested more than 32 deep",
		"a: " + strings.Repeat("too long ", 30_000):     "larger than 256 KiB",
		"a: " + strings.Repeat("&x !!str ", 1000) + "x": "p.yaml:1:",
		strings.Repeat("k: 1\n", 6000):                  "5001:2: a mapping has more than 5000 entries",
		bomb:                                            "more than 100000 values",
	} {
		p, err := read(text)
		if err == nil {
			err = p.Locate(pipeline.Run(t.Context(), p.Graph, pipeline.Config{}))
		}
		if _, located := errors.AsType[*spec.Error](err); !located || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200q:\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func TestReference(t *testing.T) {
	got := spec.Reference(kinds[:1])
	for _, want := range []string{"## probe\n\nProbes.\n", "| `null` | a list |  | A \\| B. |", "| `how` | `inner`, `left` | `inner` |", "| `cases.name` | text | required | Its name. |"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in\n%s", want, got)
		}
	}
}

// echo yields its words as files and as rows.
type echo struct {
	Words []string `yaml:"words"`
	Count int      `yaml:"count"`
}

func (e *echo) Run(context.Context, spec.Scope) (workflow.Result, error) {
	result := workflow.Result{Files: e.Words, RowCount: int64(e.Count)}
	for _, word := range e.Words {
		result.Rows = append(result.Rows, workflow.Row{"word": word})
	}
	return result, nil
}

func readWorkflow(text string) (workflow.Workflow, error) {
	file, err := spec.Parse("w.yaml", "actions:\n  a: {echo: {words: [p, '$${N}'], count: 4}}\n"+text)
	if err != nil {
		return workflow.Workflow{}, err
	}
	return file.Workflow([]spec.ActionKind{{Name: "echo", New: func() spec.Action { return &echo{} }}}, scope)
}

func TestActionsUseResults(t *testing.T) {
	w, err := readWorkflow(`  b: {after: a, echo: {words: ["${a.files}", "${a.success}"], count: "${a.rows}"}}
  c: {for_each: b, echo: {words: "<${word}${a.errors}>"}}`)
	if err != nil {
		t.Fatal(err)
	}
	result, err := workflow.Run(t.Context(), w)
	if got := strings.Join(result.Files, " "); err != nil || result.RowCount != 8 || got != "p ${N} p ${N} true <p0> <${N}0> <true0>" {
		t.Errorf("got %q, %d rows, %v", got, result.RowCount, err)
	}
}

func TestAWorkflowIsCheckedBeforeItRuns(t *testing.T) {
	for text, want := range map[string]string{
		`  b: {after: x, echo: {}}`:                     `3:7: action "b": there is no action "x"`,
		`  b: {after: a, echo: {wrods: x}}`:             `3:24: unknown field "wrods"; did you mean "words"?`,
		`  b: {after: a, echo: {words: "${a.file}"}}`:   `variable "a.file" is not set; did you mean "a.files"?`,
		`  b: {echo: {words: "${a.files}"}}`:            `variable "a.files" is not set`,
		`  b: {after: a, echo: {words: "${word}"}}`:     `variable "word" is not set`,
		`  b: {after: a, retries: some, echo: {}}`:      `retries: expected a whole number`,
		`  b: {for_each: a, echo: {count: "${a.row}"}}`: `did you mean "a.rows"?`,
	} {
		if _, err := readWorkflow(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s:\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func FuzzPipeline(f *testing.F) {
	f.Add(everything)
	f.Add(`steps: {a: {probe: {where: "'${N}' /* $a$ */ -- ${EVIL}", set: {? a : !!str b}}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		_, err := read(text)
		if _, located := errors.AsType[*spec.Error](err); err != nil && !located && !strings.Contains(err.Error(), "a pipeline has") {
			t.Errorf("no line in %v", err)
		}
	})
}
