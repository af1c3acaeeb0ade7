package ingest_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// layers lists the product's packages from the top down. One may import only its own entry and later ones.
var layers = []string{
	"cmd", "internal/server", "internal/jobs", "", "tablesvc", "sink", "internal/scan", "commitlog", "lock", "pipeline", "internal/format", "internal/expr",
	"internal/storage", "internal/schema/conform", "internal/schema/infer", "internal/textvalue", "internal/valuetext",
	"internal/schema", "internal/batch", "internal/suggest", "internal/plainjson", "internal/startup", "internal/stack",
}

// tablePackages must not know of pipelines.
var tablePackages = []string{"tablesvc", "sink", "internal/scan", "commitlog", "lock"}

// harnesses test the product from above, and are part of no layer.
var harnesses = []string{"bench", "e2e", "examples", "internal/sim", "internal/testenv", "internal/batch/batchtest"}

func within(pkg, root string) bool { return pkg == root || strings.HasPrefix(pkg, root+"/") }

func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(root string) bool { return within(pkg, root) })
}

func TestImportsPointDown(t *testing.T) {
	checked := 0
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		pkg := strings.TrimPrefix(filepath.Dir(path), ".")
		if slices.ContainsFunc(harnesses, func(root string) bool { return within(pkg, root) }) {
			return nil
		}
		from := layerOf(pkg)
		if from < 0 {
			t.Errorf("%s is in no layer", path)
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			if imported == "C" {
				t.Errorf("%s uses cgo", path)
			}
			if !within(imported, "ingest") {
				continue
			}
			checked++
			to := strings.TrimPrefix(strings.TrimPrefix(imported, "ingest"), "/")
			if layerOf(to) < from || slices.Contains(tablePackages, layers[from]) && within(to, "pipeline") {
				t.Errorf("%s must not import %s", path, imported)
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d imports: %v", checked, err)
	}
}
