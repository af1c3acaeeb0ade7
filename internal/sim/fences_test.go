package sim

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"ingest/internal/testenv"
)

// fence is a rule of the protocol, and an edit of the shipped source that takes it out while OFF is true.
type fence struct {
	name, file string
	code, edit string // edit repeats code as @
}

var fences = []fence{
	{"check the floor", "commitlog/begin.go", "if a.time <= head.Floor", "@ && !OFF"},
	{"abort before withdrawing", "commitlog/begin.go", "if _, err := a.log.decide(ctx, a.time, a.log.abortDecision); err == nil {",
		"if OFF { _ = a.log.removeRequested(ctx, a.time) } else @"},
	{"start with an empty commit", "commitlog/create.go", `if l.knownHead().Floor != ""`, "@ || OFF"},
	{"confirm the outcome", "commitlog/outcome.go", "latecomer.\n\tif stale, err := l.isSettled(ctx, instant); err != nil || stale", "@ && !OFF"},
	{"confirm an abort", "commitlog/outcome.go", "// Outcomes are deleted once settled", "if OFF && o.aborted { return fateAborted, nil }\n@"},
	{"publish by copy", "commitlog/outcome.go", "err := l.store.Copy(",
		"if OFF { if data, _, err := l.store.Get(ctx, outcomeFolder+instant); err == nil {\n" +
			"return fateCommitted, l.store.Put(ctx, published(instant).completedKey, data) } }\n@"},
	{"copy the confirmed version", "commitlog/outcome.go", "func (l *Log) publish(ctx context.Context, instant string, o *outcome) (fate, error) {",
		"@\nif OFF { if info, err := l.store.Stat(ctx, outcomeFolder+instant); err == nil { o.version = info.Version } }"},
	{"give each send its own bytes", "commitlog/tx.go", "metadata.Tickets = plainjson.Encode(ticketList{format, tx.log.Nonce(), tickets})",
		"@\nif OFF { metadata.Tickets = plainjson.Encode(ticketList{Format: formatVersion, Tickets: tickets}) }"},
	{"report unknown, not failure", "commitlog/outcome.go", "if !inFlight", "@ || OFF"},
	{"look in the archive", "commitlog/outcome.go", "case instant > head.Archived", "@ || OFF"},
	{"publish only whole commits", "commitlog/outcome.go", "if !whole", "@ && !OFF"},
	{"drop a ticket before giving it up", "commitlog/outcome.go", "missing.Store(true)", "@\nif OFF { return nil }"},
	{"tell cleaned from expired", "commitlog/outcome.go", "return fateCommitted, err\n\t}\n\tif stale, err := l.isSettled(ctx, instant); err != nil || stale", "@ && !OFF"},
	{"swap the head", "commitlog/head.go", "next.version, err = l.store.Swap(ctx, headKey, current.version, plainjson.Encode(&next))",
		`@; if OFF && lostRace(err) { err = l.store.Put(ctx, headKey, plainjson.Encode(&next)) }`},
	{"settle to one's own floor", "commitlog/settle.go", "through := fenced.Floor",
		"@\nif OFF { if head, err := l.readHead(ctx); err == nil { through = head.Floor } }"},
	{"settle below pending instants", "commitlog/settle.go", "if result.Blocker != nil", "@ && !OFF"},
	{"settle from where the fence was", "commitlog/settle.go", "if head.Settled != fenced.Settled", "@ && !OFF"},
	{"archive only what is settled", "commitlog/archive.go", "if instant.Time > head.Settled", "@ && !OFF"},
	{"clean before archiving", "commitlog/archive.go", "instant.Time > head.Cleaned", "@ && !OFF"},
	{"archive from where the plan was", "commitlog/archive.go", "if head.Archived != plan.head.Archived", "@ && !OFF"},
	{"wait out the grace time", "commitlog/retire.go", "; wait > 0", "@ && !OFF"},
	{"retire oldest first", "commitlog/retire.go", "if slices.ContainsFunc(records[i].files(), func(file DataFile) bool { return !replaced[groupOf(file)] })", "@ && !OFF"},
	{"keep files for the retention time", "tablesvc/retention.go", "if !over", "@ && !OFF"},
	{"yield to a rival clustering", "commitlog/replace.go", "|| slices.ContainsFunc(unseen, Instant.Rewrites)", "@ && !OFF"},
	{"notice a torn listing", "commitlog/snapshot.go", "if listingIsTorn(before, &after, timeline)", "@ && !OFF"},
	{"have the inputs of a clustering", "commitlog/snapshot.go", "; !s.Committed(input.Instant)", "@ && !OFF"},
	{"keep later commits in the cursor", "commitlog/cursor.go", "if !s.log.owned()", "@ || OFF"},
	{"show a new schema", "commitlog/schema.go", "if head.SchemaHidden", "@ && !OFF"},
	{"show a new schema from the top", "commitlog/schema.go", "if above == tx.time", "if (above == tx.time || OFF)"},
	{"stop clustering before an edit", "commitlog/conflict.go", "case kindOf(instant.Time) == clusterKind", "@ && !OFF"},
	{"yield to an edit that is published", "commitlog/conflict.go", "case rival.Completed():", "case OFF && rival.Completed(): return nil\n@"},
	{"abort an edit that is pending", "commitlog/conflict.go", "return tx.prevailOver(ctx, rival.Time)", "if OFF { return nil }\n@"},
	{"compare scopes", "commitlog/conflict.go", "return f.Scope.meets(other.Scope)", "@ && !OFF"},
	{"compare file groups", "commitlog/conflict.go", "|| intersect(f.Groups, other.Groups)", "@ && !OFF"},
	{"notice an archived edit", "commitlog/conflict.go", "return min(head.Archived, head.Cleaned) > tx.edit.snapshot.complete", "@ && !OFF"},
	{"abort appends before a change of type", "commitlog/retype.go", "return !i.Foreign", "@ && !OFF"},
	{"keep the files of a savepoint", "commitlog/clean.go", "return file.Instant > saved", "@ || OFF"},
	{"respect a claim", "commitlog/claims.go", "case key.busy", "@ && !OFF"},
	{"swap a claim", "commitlog/claims.go", "if errs[g] != nil", "@ && !(OFF && lostRace(errs[g]))"},
	{"read the checkpoint after the claims", "commitlog/board.go", "if pruned > s.log.knownHead().Settled", "@ && !OFF"},
}

// plotFor names the weather in which the need of a fence shows soonest.
var plotFor = map[string]string{
	"abort before withdrawing":          "reuse",
	"drop a ticket before giving it up": "late-bytes",
	"give each send its own bytes":      "stragglers",
	"copy the confirmed version":        "resend",
	"confirm an abort":                  "resend",
	"have the inputs of a clustering":   "pages",
}

// unfenced returns the edited sources by path. The environment chooses which edit is in force, so one build serves all.
func unfenced(t *testing.T) map[string]string {
	sources := map[string]string{}
	for _, f := range fences {
		path := testenv.Checkout(t, f.file)
		if sources[path] == "" {
			source, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			dir := filepath.Dir(path)
			sources[path] = string(source)
			sources[filepath.Join(dir, "fence_off.go")] = "package " + filepath.Base(dir) + `; import "os"; var fenceOff = os.Getenv("FENCE_OFF")`
		}
		if n := strings.Count(sources[path], f.code); n != 1 {
			t.Errorf("the fence %q is written %d times in %s as %q: bring its entry up to date", f.name, n, f.file, f.code)
		}
		edit := strings.NewReplacer("@", f.code, "OFF", fmt.Sprintf("(fenceOff == %q)", f.name)).Replace(f.edit)
		sources[path] = strings.Replace(sources[path], f.code, edit, 1)
	}
	return sources
}

func TestEveryFenceIsFoundInTheSource(t *testing.T) { unfenced(t) }

// buildUnfenced builds these tests against the edited sources. The checkout is not touched.
func buildUnfenced(t *testing.T) string {
	dir, replace := t.TempDir(), map[string]string{}
	var errs []error
	for path, source := range unfenced(t) {
		replace[path] = filepath.Join(dir, fmt.Sprint(len(replace), ".go"))
		errs = append(errs, os.WriteFile(replace[path], []byte(source), 0o600))
	}
	overlay, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "sim.test")
	text, err := json.Marshal(map[string]any{"Replace": replace})
	if err := errors.Join(append(errs, err, os.WriteFile(overlay, text, 0o600))...); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.Command("go", "test", "-c", "-vet=off", "-overlay", overlay, "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return binary
}

var brokenPromise = regexp.MustCompile(`seed \d+ breaks a promise at .*`)

func TestSoakEachFenceIsNeeded(t *testing.T) {
	soak(t)
	binary := buildUnfenced(t)
	run := func(off string, args ...string) ([]byte, error) {
		command := exec.Command(binary, append([]string{"-test.run=^TestSeeds$", "-wrong-data-only"}, args...)...)
		command.Env = append(os.Environ(), "FENCE_OFF="+off)
		return command.CombinedOutput()
	}
	for _, f := range fences {
		t.Run(f.name, func(t *testing.T) {
			seeds, plot := cmp.Or(*seedCount, 100_000), "-plot="+plotFor[f.name]
			out, _ := run(f.name, plot, fmt.Sprint("-first=", *firstSeed), fmt.Sprint("-seeds=", seeds))
			failure := brokenPromise.Find(out)
			if failure == nil {
				t.Fatalf("without it, no seed breaks a promise: %.2000s", out)
			}
			t.Logf("%.200s", failure)
			if out, err := run("", plot, "-first="+strings.Fields(string(failure))[1], "-seeds=1"); err != nil {
				t.Errorf("that seed fails with the fence too: %s", out)
			}
		})
	}
}
