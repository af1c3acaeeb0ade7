package detect

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ingest/internal/testenv"
)

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func (l load) expectObjects(t *testing.T, want []any) loaded {
	t.Helper()
	got := l.must(t)
	if len(got.rows) != len(want) || len(got.bad) > 0 {
		t.Fatalf("%s: got %d rows and bad rows %v, want %d", l.name, len(got.rows), got.bad, len(want))
	}
	for row := range want {
		if values := got.object(t, row); !sameValue(t, want[row], values) {
			t.Fatalf("%s: got %v, want %v", l.name, values, want[row])
		}
	}
	return got
}

func TestCSVSpectrum(t *testing.T) {
	folder := testenv.Testdata(t, "csv-spectrum")
	files, _ := filepath.Glob(filepath.Join(folder, "csvs", "*.csv"))
	if len(files) == 0 {
		t.Fatal("no files in", folder)
	}
	for _, file := range files {
		answer := readFile(t, filepath.Join(folder, "json", strings.TrimSuffix(filepath.Base(file), "csv")+"json"))
		load{name: file, text: readFile(t, file)}.expectObjects(t, decodeJSON(t, answer).([]any))
	}
}

func TestRealFiles(t *testing.T) {
	for name, schema := range map[string]string{
		"airports.csv":        "iata string, name string, city string, state string, country string, latitude double, longitude double",
		"seattle-weather.csv": "date date, precipitation double, temp_max double, temp_min double, wind double, weather string",
		"penguins.json": `Species string, Island string, "Beak Length (mm)" double, "Beak Depth (mm)" double, ` +
			`"Flipper Length (mm)" bigint, "Body Mass (g)" bigint, Sex string`,
	} {
		text := readFile(t, testenv.Testdata(t, "real/"+name))
		var want []any
		if json.Valid([]byte(text)) {
			want = decodeJSON(t, text).([]any)
		} else {
			records, err := csv.NewReader(strings.NewReader(text)).ReadAll()
			if err != nil {
				t.Fatal(err)
			}
			for _, record := range records[1:] {
				row := map[string]any{}
				for i, value := range record {
					row[records[0][i]] = value
				}
				want = append(want, row)
			}
		}
		if got := (load{name: name, text: text}).expectObjects(t, want); got.schema != schema {
			t.Errorf("%s: got %s", name, got.schema)
		}
	}
}
