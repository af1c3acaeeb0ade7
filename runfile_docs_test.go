package ingest

import (
	"os"
	"strings"
	"testing"

	"ingest/pipeline/spec"
)

func TestDocsHoldTheSettingsOfFiles(t *testing.T) {
	for page, want := range map[string]string{
		"docs/pipelines.md": spec.Table(&runConfig{}),
		"docs/steps.md":     spec.Reference(stepKinds()),
		"docs/workflows.md": spec.ActionReference((&openFile{}).actionKinds()),
	} {
		if text, err := os.ReadFile(page); err != nil || !strings.Contains(string(text), want) {
			t.Errorf("%s (%v) should hold:\n%s", page, err, want)
		}
	}
}
