package source

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"ingest/internal/storage"
)

const (
	wildcards = "*?[{"
	// tableMark is the file that makes a folder a Hudi table.
	tableMark = ".hoodie/hoodie.properties"
)

// place is a typed path, as a key in the store of its whole bucket or file system.
type place struct {
	*finder
	store  storage.Store
	bucket string
	root   string
	typed  string
}

func asFolder(key string) string {
	if key == "" || strings.HasSuffix(key, "/") {
		return key
	}
	return key + "/"
}

// nameOf spells a key the way the user spelled the place.
func (p *place) nameOf(key string) string {
	if key == p.root {
		return p.typed
	}
	return asFolder(p.typed) + strings.TrimPrefix(key, asFolder(p.root))
}

// addLiteral adds the file at key, or else the files in the folder of that name.
func (p *place) addLiteral(ctx context.Context, key string) error {
	if key != asFolder(key) {
		object, err := p.store.Stat(ctx, key)
		if err == nil {
			return p.add(object)
		}
		if !errors.Is(err, storage.ErrNotFound) {
			return err
		}
	}
	return p.addTree(ctx, asFolder(key), "")
}

// addGlob lists only the folders that the pattern can reach, up to its first **.
func (p *place) addGlob(ctx context.Context, folder, pattern string) error {
	segment, rest, deeper := strings.Cut(pattern, "/")
	wildcard := strings.IndexAny(segment, wildcards+`\`)
	switch {
	case segment == "**" || !doublestar.ValidatePattern(segment):
		return p.addTree(ctx, folder, pattern)
	case wildcard < 0 && deeper:
		return p.addGlob(ctx, folder+segment+"/", rest)
	case wildcard < 0:
		return p.addLiteral(ctx, folder+segment)
	}
	for entry, err := range p.store.List(ctx, storage.ListOptions{Prefix: folder + segment[:wildcard], After: p.entryAfter(folder), Shallow: true}) {
		if err != nil {
			return err
		}
		name := strings.TrimSuffix(entry.Key[len(folder):], "/")
		if name == "" || wildcard == 0 && hidden(name) || !doublestar.MatchUnvalidated(segment, name) {
			continue
		}
		switch {
		case entry.Folder && deeper:
			err = p.addGlob(ctx, entry.Key, rest)
		case entry.Folder:
			err = p.addTree(ctx, entry.Key, "")
		case !deeper:
			err = p.add(entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// entryAfter is where a shallow listing starts: before the folder that holds the key after, if one does.
func (p *place) entryAfter(folder string) string {
	if rest, ok := strings.CutPrefix(p.after, folder); ok {
		entry, _, _ := strings.Cut(rest, "/")
		return folder + entry
	}
	return p.after
}

// addTree adds the files below a folder that match the pattern, if there is one. It passes over
// tables, whose folders also hold replaced files, and may be the very table being loaded.
func (p *place) addTree(ctx context.Context, folder, pattern string) error {
	var objects []storage.Info
	tables := map[string]bool{}
	for object, err := range p.store.List(ctx, storage.ListOptions{Prefix: folder, After: p.after}) {
		if err != nil {
			return err
		}
		name := object.Key[len(folder):]
		if table, ok := strings.CutSuffix(name, tableMark); ok {
			tables[table] = true
		}
		if name != asFolder(name) && !hiddenPath(name) && (pattern == "" || doublestar.MatchUnvalidated(pattern, name)) {
			objects = append(objects, object)
		}
	}
	if tables[""] && folder == asFolder(p.root) {
		return fmt.Errorf("%s is a table, not a folder of input; copy its rows with: ingest cat %[1]s --format arrow | ingest load - TABLE", p.typed)
	}
	for _, object := range objects {
		if len(tables) > 0 && inAny(tables, object.Key[len(folder):]) {
			continue
		}
		if err := p.add(object); err != nil {
			return err
		}
	}
	return nil
}

func inAny(folders map[string]bool, name string) bool {
	for end := len(name); end > 0; {
		end = strings.LastIndexByte(name[:end], '/')
		if folders[name[:end+1]] {
			return true
		}
	}
	return false
}

// hidden names what programs leave beside data: dot files, Office's lock files,
// and markers such as _SUCCESS and _temporary.
func hidden(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "~$") || name == "Thumbs.db" || name == "desktop.ini" ||
		strings.HasPrefix(name, "_") && path.Ext(name) == "" && !strings.Contains(name, "=")
}

func hiddenPath(name string) bool {
	for segment := range strings.SplitSeq(name, "/") {
		if hidden(segment) {
			return true
		}
	}
	return false
}
