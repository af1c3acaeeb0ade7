package e2e

import (
	"crypto/rand"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
)

func TestBadInputAddsNoRows(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		dir := t.TempDir()
		p.loader(t, batchFile(t, dir, 0), "--partition-by", "side").succeed(t)
		good := batchFile(t, dir, 1)
		// Enough rows come first for data files to be under way.
		manyRows := "batch,n,side\n" + strings.Repeat("2,0,even\n", 500_000)

		p.ingest(t, "load", good, writeFile(t, dir, "ragged.csv", manyRows+"2,1,odd,extra\n"), p.table).
			fail(t, "ragged.csv", "500002")
		p.ingest(t, "load", good, writeFile(t, dir, "mistyped.csv", manyRows+"2,one,odd\n"), p.table).
			fail(t, "mistyped.csv", "500002", `"n"`, "one")
		p.ingest(t, "load", good, filepath.Join(dir, "absent.csv"), p.table).fail(t, "absent.csv")

		p.holds(t, firstBatches(1).contents())
		p.do(t, "verify")
	})
}

func TestWrongCredentials(t *testing.T) {
	t.Parallel()
	p, dir := onMinIO(t), t.TempDir()
	p.loader(t, batchFile(t, dir, 0)).succeed(t)

	wrongSecret, wrongKey := p, p
	wrongSecret.bucket.SecretKey, wrongKey.bucket.AccessKey = rand.Text(), "stranger"
	for _, wrong := range []place{wrongSecret, wrongKey} {
		load := wrong.loader(t, batchFile(t, dir, 1))
		load.fail(t, "credentials", p.bucket.Name)
		if strings.Contains(load.stderr.String()+load.stdout.String(), wrong.bucket.SecretKey) {
			t.Errorf("the output shows the secret key: %v", load)
		}
	}
	equal(t, p.batches(t).contents(), firstBatches(1).contents())
}

func TestStoreThatIgnoresConditionsIsRefused(t *testing.T) {
	t.Parallel()
	careless, _ := onMinIO(t).through(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if r.Header.Get("If-None-Match") == "" {
			forward.ServeHTTP(w, r)
			return
		}
		// The condition is signed, so the proxy cannot drop it, but it can hide the refusal.
		w.Header().Set("ETag", deliver(r, forward).Header().Get("ETag"))
	})
	careless.loader(t, batchFile(t, t.TempDir(), 0)).fail(t, "conditional")
}

// fullDisk runs in a mount namespace of its own, where the table's folder is a small file system.
const fullDisk = `set -e
ingest=$1 disk=$2 small=$3 large=$4
mount -t tmpfs -o size=1m tmpfs "$disk"
"$ingest" load "$small" "$disk/table" >&2
"$ingest" load "$large" "$disk/table" >&2 || echo "exit $?"
"$ingest" cat "$disk/table" --count
"$ingest" verify "$disk/table" >&2
mount -t tmpfs -o remount,size=64m tmpfs "$disk"
"$ingest" load "$large" "$disk/table" >&2
"$ingest" cat "$disk/table" --count`

func TestFullDisk(t *testing.T) {
	t.Parallel()
	p, dir := inFolder(t), t.TempDir()
	var large strings.Builder
	large.WriteString("token\n")
	for range 200_000 {
		large.WriteString(rand.Text() + "\n")
	}
	script := p.prepare(t, "unshare", "--map-root-user", "--mount", "sh", "-c", fullDisk, "sh",
		filepath.Join(binaries, "ingest"), t.TempDir(),
		writeFile(t, dir, "small.csv", "token\nfirst\n"), writeFile(t, dir, "large.csv", large.String()))
	if got, want := script.succeed(t), "exit 1\n1\n200001\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if !strings.Contains(script.stderr.String(), "no space left") {
		t.Errorf("the message does not name the cause: %s", &script.stderr)
	}
}
