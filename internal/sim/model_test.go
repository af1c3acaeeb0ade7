package sim

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
)

// This file is Hudi's rule for which files a reader sees. It reads the store's objects
// by their names and JSON alone, and must not use the code that it judges.

// commitFile is what readers take from a completed commit.
type commitFile struct {
	Extra struct {
		Schema string `json:"schema"`
	} `json:"extraMetadata"`
	Replaced map[string][]string `json:"partitionToReplaceFileIds"`
}

// timeline is a reader's view after it has listed .hoodie.
type timeline struct {
	completed []string // sorted
	pending   []string
	newest    storage.Info
	replaced  map[[2]string]bool // partition and file id
}

func (m *model) list(opts storage.ListOptions) []storage.Info {
	m.listing = m.listing[:0]
	for object, err := range m.store.List(context.Background(), opts) {
		if err != nil {
			panic(err)
		}
		m.listing = append(m.listing, object)
	}
	return m.listing
}

func (m *model) staged() (tickets []storage.Ticket) {
	for ticket, err := range m.store.Staged(context.Background()) {
		if err != nil {
			panic(err)
		}
		tickets = append(tickets, ticket)
	}
	return tickets
}

func (m *model) readCommit(object storage.Info) (*commitFile, error) {
	if commit := m.commits[object.Version]; commit != nil {
		return commit, nil
	}
	data, _, err := m.store.Get(context.Background(), object.Key)
	if err != nil {
		return nil, err
	}
	commit := new(commitFile)
	if err := json.Unmarshal(data, commit); err != nil || !strings.Contains(string(data), `"partitionToWriteStats"`) {
		return nil, fmt.Errorf("%s is no commit: %s", object.Key, data)
	}
	m.commits[object.Version] = commit
	return commit, nil
}

func (m *model) readTimeline() (timeline, error) {
	t := timeline{replaced: map[[2]string]bool{}}
	ended := ""
	for _, object := range m.list(storage.ListOptions{Prefix: ".hoodie/", After: ".hoodie/0", Shallow: true}) {
		instant, suffix, _ := strings.Cut(strings.TrimPrefix(object.Key, ".hoodie/"), ".")
		if instant > "9" {
			break
		}
		if strings.Contains(suffix, ".") { // requested or inflight, which sort after the completed file
			if instant != ended {
				t.pending = append(t.pending, instant)
			}
			continue
		}
		if ended = instant; suffix == "clean" || suffix == "savepoint" {
			continue
		}
		t.completed, t.newest = append(t.completed, instant), object
		if suffix != "replacecommit" {
			continue
		}
		commit, err := m.readCommit(object)
		if err != nil {
			return t, err
		}
		for partition, ids := range commit.Replaced {
			for _, id := range ids {
				t.replaced[[2]string{partition, id}] = true
			}
		}
	}
	return t, nil
}

// visibleFiles lists the data folders as they are now, with a timeline that may be older.
func (m *model) visibleFiles(t timeline) (visible, hidden []string) {
	marked := "" // a folder's metadata file sorts before its data
	for _, object := range m.list(storage.ListOptions{Prefix: "p="}) {
		partition, name, _ := strings.Cut(object.Key, "/")
		if name == ".hoodie_partition_metadata" {
			marked = partition
			continue
		}
		id, _, _ := strings.Cut(name, "_")
		instant := strings.TrimSuffix(name[strings.LastIndexByte(name, '_')+1:], path.Ext(name))
		_, completed := slices.BinarySearch(t.completed, instant)
		presumedArchived := len(t.completed) > 0 && instant < t.completed[0]
		if (completed || presumedArchived) && partition == marked && !t.replaced[[2]string{partition, id}] {
			// The versions of a group are listed together, oldest first, and the newest counts.
			if last := len(visible) - 1; last >= 0 && strings.HasPrefix(visible[last], partition+"/"+id+"_") {
				visible, hidden = visible[:last], append(hidden, visible[last])
			}
			visible = append(visible, object.Key)
		} else {
			hidden = append(hidden, object.Key)
		}
	}
	return visible, hidden
}

// columns returns the Avro type of each column in the newest commit's schema.
func (m *model) columns(t timeline) (map[string]string, error) {
	commit, err := m.readCommit(t.newest)
	if err != nil {
		return nil, err
	}
	if columns := m.schemas[commit.Extra.Schema]; columns != nil {
		return columns, nil
	}
	var record struct {
		Fields []struct {
			Name string
			Type [2]string // null, and the type
		}
	}
	if err := json.Unmarshal([]byte(commit.Extra.Schema), &record); err != nil {
		return nil, fmt.Errorf("the schema of %s: %w", t.newest.Key, err)
	}
	columns := map[string]string{}
	for _, field := range record.Fields {
		columns[field.Name] = field.Type[1]
	}
	m.schemas[commit.Extra.Schema] = columns
	return columns, nil
}

// changesTable reports whether a request could change what readers see.
func changesTable(request storetest.Request) bool {
	switch request.Op {
	case storetest.Delete, storetest.Copy, storetest.Reveal:
		return true
	case storetest.Put, storetest.Create, storetest.Swap:
		return !strings.HasPrefix(request.Key, ".hoodie/.") && !strings.HasSuffix(request.Key, ".requested")
	}
	return false
}
