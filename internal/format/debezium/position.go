package debezium

import (
	"strings"
)

// partDigits is the width of each part of a position, so that positions sort as text.
const partDigits = 20

// positionOf places an event in its source's log. One that has no place takes that of the event before it.
func positionOf(source map[string]value, snapshot bool, before string) string {
	part := func(name string) string {
		if source[name].isNull() {
			return ""
		}
		return strings.Trim(string(source[name].text()), `"`)
	}
	has := func(name string) bool { return source[name].end > 0 }
	var parts []string
	switch {
	case has("commit_lsn"): // SQL Server and Db2
		parts = []string{part("commit_lsn"), part("change_lsn"), part("event_serial_no")}
	case has("scn"): // Oracle
		parts = byCommit(part("commit_scn"), part("scn"), snapshot, "")
	case has("lsn") && has("sequence"): // PostgreSQL, whose sequence starts with the last commit before the event's own
		lastCommit, _, _ := strings.Cut(part("sequence"), ",")
		parts = byCommit(strings.Trim(lastCommit, `[\" nul`), part("lsn"), snapshot, before)
	case has("lsn"):
		parts = byCommit("", part("lsn"), snapshot, "")
	case has("file"): // MySQL and MariaDB
		file := part("file")
		parts = []string{file[strings.LastIndexByte(file, '.')+1:], part("pos"), part("row")}
	default:
		parts = []string{part("ts_ms")}
	}
	if parts[0] == "" {
		return max(before, "@")
	}
	for i := range parts {
		parts[i] = padded(parts[i])
	}
	return "@" + strings.Join(parts, ".") // the sign keeps it from passing for a number
}

// byCommit orders a log that is streamed by commit: a transaction that was open during a snapshot
// has changes from before it, which must still come after it.
func byCommit(commit, own string, snapshot bool, before string) []string {
	switch {
	case snapshot && own != "":
		return []string{own, ""}
	case commit == "" && own != "": // the first transaction that a connector streams
		earlier, _, _ := strings.Cut(strings.TrimPrefix(before, "@"), ".")
		commit = max(padded(own), earlier)
	}
	return []string{commit, own}
}

func padded(part string) string {
	part = strings.Map(func(r rune) rune {
		if '0' <= r && r <= '9' || 'a' <= r|0x20 && r|0x20 <= 'z' {
			return r
		}
		return -1
	}, part)
	return strings.Repeat("0", max(partDigits-len(part), 0)) + part
}
