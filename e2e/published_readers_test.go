package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"ingest/internal/testenv"
)

// publishedReader reads a table as Iceberg or Delta, and returns its error.
type publishedReader struct {
	name string
	try  func(t *testing.T, p place, columns types, where string) (contents, error)
}

func inPython(name string) publishedReader {
	return publishedReader{name, func(t *testing.T, p place, _ types, where string) (c contents, err error) {
		err = arrowService(t).call("read_published", args{"reader": name, "location": p.table, "where": where}, &c)
		return c, err
	}}
}

// inTrino registers the table anew for each query, by the statement that ingest prints.
func inTrino(connector string) publishedReader {
	return publishedReader{"trino-" + connector, func(t *testing.T, p place, columns types, where string) (c contents, err error) {
		name := "t" + strings.ToLower(rand.Text())
		ddl := strings.Replace(p.do(t, "status", "--ddl", "trino"), "CALL delta.", "CALL "+connector+".", 1)
		ddl = regexp.MustCompile(`table_name => '\w+'`).ReplaceAllLiteralString(ddl, "table_name => "+quoted(name))
		err = arrowService(t).call("in_catalog", args{"port": trino(t).port, "catalog": connector, "name": name, "types": columns, "where": where, "ddl": ddl}, &c)
		return c, err
	}}
}

func (r publishedReader) reader() reader {
	return reader{r.name, func(t *testing.T, p place, columns types, where string) contents {
		t.Helper()
		got, err := r.try(t, p, columns, where)
		must(t, err)
		return got
	}}
}

var (
	everyPublished = []publishedReader{
		inPython("pyiceberg"), inPython("polars-iceberg"), inTrino("iceberg"), inPython("delta-rs"), inPython("polars-delta"), inTrino("delta"),
	}
	publishedReaders = func() (readers []reader) {
		for _, r := range everyPublished {
			readers = append(readers, r.reader())
		}
		return readers
	}()
	icebergReaders, deltaReaders = publishedReaders[:3], publishedReaders[3:]
)

const trinoGlue = `hive.metastore.glue.endpoint-url=%s
hive.metastore.glue.region=us-east-1
hive.metastore.glue.aws-access-key=test
hive.metastore.glue.aws-secret-key=test
`

// addPublishedCatalogs gives Trino catalogs like that of Hudi, for Iceberg and Delta, and with moto as Glue.
func addPublishedCatalogs(t testing.TB, home, dir, hudi string) {
	_, s3, _ := strings.Cut(hudi, "hive.s3.")
	glue := fmt.Sprintf(trinoGlue, testenv.MotoURL(t)) + "hive.s3." + s3
	for name, properties := range map[string]string{
		"iceberg":    "connector.name=iceberg\niceberg.catalog.type=glue\niceberg.register-table-procedure.enabled=true\n" + glue,
		"glue_delta": "connector.name=delta_lake\nhive.metastore=glue\n" + glue,
		"glue_hudi":  "connector.name=hudi\nhive.metastore=glue\n" + glue,
		// Trino cannot read back from moto what it registers there as Delta.
		"delta": "connector.name=delta_lake\ndelta.register-table-procedure.enabled=true\n" +
			"hive.metastore=file\nhive.metastore.catalog.dir=file://" + filepath.Join(dir, "delta") + "\nhive.s3." + s3,
	} {
		writeFile(t, dir, "catalog/"+name+".properties", properties)
	}
	for _, plugin := range []string{"iceberg", "delta-lake"} {
		must(t, os.Symlink(filepath.Join(home, "plugin", plugin), filepath.Join(dir, "plugin", plugin)))
	}
}

// prunes shows that no reader of a table on MinIO opens the files which a condition rules out: while they are
// away, each still returns the rows that meet it, and fails without it.
func (p place) prunes(t *testing.T, all contents, where string, meets func(row) bool, ruledOut func(file string) bool) {
	t.Helper()
	files := slices.DeleteFunc(strings.Split(strings.TrimSpace(p.do(t, "files")), "\n"), func(file string) bool { return !ruledOut(file) })
	want := all.where(meets)
	if len(files) == 0 || len(want.Rows) == 0 {
		t.Fatalf("%s rules out %d files, and leaves %d rows", where, len(files), len(want.Rows))
	}
	client, bucket := p.bucket.Client(t), p.bucket.Name
	move := func(from, to string) {
		_, err := client.CopyObject(t.Context(), minio.CopyDestOptions{Bucket: bucket, Object: to}, minio.CopySrcOptions{Bucket: bucket, Object: from})
		must(t, err)
		must(t, client.RemoveObject(t.Context(), bucket, from, minio.RemoveObjectOptions{}))
	}
	for i, file := range files {
		key, aside := strings.TrimPrefix(file, "s3://"+bucket+"/"), fmt.Sprint("aside/", i)
		move(key, aside)
		defer move(aside, key)
	}
	inEach(t, publishedReaders, func(t *testing.T, r reader) {
		equal(t, r.read(t, p, all.Types, where), want)
		at := slices.IndexFunc(everyPublished, func(other publishedReader) bool { return other.name == r.name })
		if _, err := everyPublished[at].try(t, p, all.Types, everyRow); err == nil {
			t.Error("it read the whole table although files are missing")
		}
	})
}
