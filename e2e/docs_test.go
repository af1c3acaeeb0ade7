package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/lifecycle"

	"ingest/internal/testenv"
)

// codeBlocks returns a page's fenced blocks in one language, with the bucket "lake" renamed to the test's.
func codeBlocks(t *testing.T, page, language string, bucket testenv.Bucket) (blocks []string) {
	t.Helper()
	renamed := strings.NewReplacer("s3://lake", "s3://"+bucket.Name, ":::lake", ":::"+bucket.Name)
	fenced := regexp.MustCompile("(?s)```" + language + "\n(.*?)```")
	for _, match := range fenced.FindAllStringSubmatch(readFile(t, testenv.Checkout(t, page)), -1) {
		blocks = append(blocks, renamed.Replace(match[1]))
	}
	return blocks
}

func TestReadmeCommands(t *testing.T) {
	t.Parallel()
	p, dir := onMinIO(t), t.TempDir()
	must(t, os.CopyFS(filepath.Join(dir, "examples"), os.DirFS(testenv.Checkout(t, "examples"))))
	shell := p.prepare(t, "bash", "-euo", "pipefail", "-c", strings.Join(codeBlocks(t, "README.md", "sh", p.bucket), ""))
	shell.Dir = dir
	shell.Env = append(shell.Env, "HOME="+dir, "PATH="+binaries+":"+filepath.Dir(testenv.Python(t))+":"+os.Getenv("PATH"))
	output := shell.succeed(t)

	weather := quoted(filepath.Join(dir, "examples", "weather.csv"))
	for _, r := range duckDB(t, "SELECT station || ' *│ *' || max(temp_max) AS line FROM "+weather+" GROUP BY station").Rows {
		if !regexp.MustCompile(r["line"].(string)).MatchString(output) {
			t.Errorf("DuckDB's answer lacks %q:\n%s", r["line"], output)
		}
	}
	warmest := duckDB(t, "SELECT max(temp_max) AS most FROM "+weather+" WHERE station = 'Denver'").Rows[0]["most"]
	if answers := fmt.Sprintf("scan_delta %v\nscan_iceberg %[1]v\n", warmest); !strings.Contains(output, answers) {
		t.Errorf("Polars did not answer %q:\n%s", answers, output)
	}
	place{table: filepath.Join(dir, "lake", "weather")}.holds(t, duckDB(t, "FROM "+weather))
}

// as returns the place as seen by a new user of MinIO who has only the given policy.
func (p place) as(t *testing.T, role, policy string) place {
	t.Helper()
	dir, user, secret := t.TempDir(), role+"-"+p.bucket.Name, rand.Text()
	alias := strings.Replace(p.bucket.Endpoint, "//", "//"+p.bucket.AccessKey+":"+p.bucket.SecretKey+"@", 1)
	for _, arguments := range [][]string{
		{"user", "add", "store", user, secret},
		{"policy", "create", "store", user, writeFile(t, dir, "policy.json", policy)},
		{"policy", "attach", "store", user, "--user", user},
	} {
		mc := p.prepare(t, filepath.Join(testenv.Tool(t, "mc"), "bin", "mc"), append([]string{"admin"}, arguments...)...)
		mc.Env = append(mc.Env, "HOME="+dir, "MC_HOST_store="+alias)
		mc.succeed(t)
	}
	p.bucket.AccessKey, p.bucket.SecretKey = user, secret
	return p
}

func TestDocumentedPolicies(t *testing.T) {
	t.Parallel()
	owner, dir := onMinIO(t), t.TempDir()
	owner.table = owner.bucket.URL("events")
	policies := codeBlocks(t, "docs/permissions.md", "json", owner.bucket)
	if len(policies) != 3 {
		t.Fatalf("want policies for three roles, got %d", len(policies))
	}
	reader, writer, designated := owner.as(t, "reader", policies[0]), owner.as(t, "writer", policies[1]), owner.as(t, "designated", policies[2])

	writer.createForBatches(t, "retention=1s")
	batches := writer.appendPastArchival(t, 0)
	writer.loader(t, writeFile(t, dir, "bad.txt", "batch,n,side\n1,x,odd\n"), "--services", "off").fail(t, "bad.txt")
	if status := writer.do(t, "status", "--json"); !strings.Contains(status, `"writers":[]`) {
		t.Errorf("the plain writer could not take back its failed commit: %s", status)
	}

	reader.loader(t, batchFile(t, dir, batches)).fail(t, "denied")
	elsewhere := designated
	elsewhere.table = owner.bucket.URL("other")
	elsewhere.loader(t, batchFile(t, dir, batches)).fail(t, "denied")
	for _, key := range owner.keys(t, "") {
		if !strings.HasSuffix(key, ".requested") && writer.bucket.Client(t).RemoveObject(t.Context(), owner.bucket.Name, key, minio.RemoveObjectOptions{}) == nil {
			t.Fatalf("the plain writer may delete %s", key)
		}
	}

	eventually(t, "the designated writer has clustered, cleaned and archived", func() bool {
		designated.do(t, "services", "--once")
		batches = writer.appendPastArchival(t, batches)
		// A clustering is archived only after its files are cleaned.
		return reader.hasArchived(t, "replacecommit")
	})
	equal(t, reader.batches(t).contents(), firstBatches(batches).contents())
	for _, command := range []string{"files", "status", "verify"} {
		reader.do(t, command)
	}

	warns := func(prefix string) bool {
		rules := lifecycle.NewConfiguration()
		rules.Rules = []lifecycle.Rule{{
			ID: "expire-after-a-month", Status: "Enabled",
			RuleFilter: lifecycle.Filter{Prefix: prefix}, Expiration: lifecycle.Expiration{Days: 30},
		}}
		must(t, owner.bucket.Client(t).SetBucketLifecycle(t.Context(), owner.bucket.Name, rules))
		return strings.Contains(designated.do(t, "status"), "expire-after-a-month")
	}
	for prefix, unsafe := range map[string]bool{"": true, "eve": true, "events/side=odd/": true, "events-raw/": false} {
		if warns(prefix) != unsafe {
			t.Errorf("a rule that expires %q: status should warn: %v", prefix, unsafe)
		}
	}
}
