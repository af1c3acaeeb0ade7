package suggest

import "testing"

func TestHintOrList(t *testing.T) {
	names := []string{"table", "path", "group_by", "on"}
	for typed, want := range map[string]string{
		"tabel":    `; did you mean "table"?`,
		"PATH":     `; did you mean "path"?`,
		"groupby":  `; did you mean "group_by"?`,
		"no":       `; did you mean "on"?`,
		"elephant": "; choose from table, path, group_by, on",
		"":         "; choose from table, path, group_by, on",
	} {
		if got := HintOrList(typed, names); got != want {
			t.Errorf("%q: got %q, want %q", typed, got, want)
		}
	}
}
