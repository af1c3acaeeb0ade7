package typed_test

import (
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"ingest/internal/batch"
	"ingest/internal/format"
)

func smallFiles(t testing.TB) map[string][]byte {
	parquet, _ := written(t, "parquet", 1, 20)
	stream, _ := written(t, "arrow", 1, 3, 3)
	return map[string][]byte{"parquet": parquet, "arrow": stream, "avro": avroFile(t, everyAvroType, everyAvroValue())}
}

func TestFilesCutShortAreRefused(t *testing.T) {
	for kind, data := range smallFiles(t) {
		step := map[string]int{"parquet": 97, "arrow": 8, "avro": 1}[kind] // Arrow's messages end on multiples of 8
		for size := 8; size < len(data); size += step {
			got, err := load(data[:size], nil, format.Options{Budget: batch.NewBudget(64 << 20)})
			// An Avro file has no end mark, so its header alone is a file without rows.
			if err == nil && (kind != "avro" || len(got.rows) > 0 || size >= len(data)-20) {
				t.Fatalf("%s cut to %d bytes of %d gave %d rows", kind, size, len(data), len(got.rows))
			}
		}
	}
}

// loadDamaged fails unless a file gives rows, or an error that names it, without a leak.
// For the formats that we decode ourselves, no panic may be behind that error.
func loadDamaged(t *testing.T, data []byte) {
	budget := batch.NewBudget(64 << 20)
	_, err := load(data, nil, format.Options{Budget: budget})
	if err != nil && !strings.HasPrefix(err.Error(), "input") {
		t.Fatalf("the error does not name the file: %v", err)
	}
	if ours := strings.HasPrefix(string(data), "PAR1") || strings.HasPrefix(string(data), "Obj"); !ours {
		return
	}
	if err != nil && strings.Contains(err.Error(), "runtime error") || budget.Used() != 0 {
		t.Fatalf("%d bytes still in use after: %v", budget.Used(), err)
	}
}

func damage(t *testing.T, name string, data []byte, rounds int) {
	t.Run(name, func(t *testing.T) {
		random := rand.New(rand.NewPCG(uint64(len(data)), 1))
		for range rounds {
			damaged := slices.Clone(data)
			for range 1 + random.IntN(3) {
				damaged[4+random.IntN(len(data)-4)] = byte(random.Uint32() >> random.IntN(32))
			}
			loadDamaged(t, damaged)
		}
	})
}

func TestDamagedFilesGiveErrors(t *testing.T) {
	for kind, data := range smallFiles(t) {
		damage(t, kind, data, 300)
	}
}

func TestSoakDamagedPublicFiles(t *testing.T) {
	if os.Getenv("INGEST_SOAK") == "" {
		t.Skip("set INGEST_SOAK=1 to run")
	}
	for _, path := range publicFiles(t) {
		damage(t, path, readFile(t, path), 2000)
	}
}

func FuzzDamagedFiles(f *testing.F) {
	for _, data := range smallFiles(f) {
		f.Add(data)
	}
	f.Fuzz(loadDamaged)
}
