package testenv

import (
	"archive/zip"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// SparkTable unpacks one of the public tables that Spark wrote, and returns its folder.
func SparkTable(t testing.TB, name string) string {
	t.Helper()
	folder := t.TempDir()
	packed, err := zip.OpenReader(Testdata(t, "hudi/"+name+".zip"))
	if err == nil {
		err = errors.Join(os.CopyFS(folder, packed), packed.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(folder, name)
}
