package spec

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"ingest/internal/suggest"
)

// Variables gives values to names. Most have one value; a list of files has any number.
// It is also a type of setting, whose values may be lists.
type Variables map[string][]string

// Scope is where ${NAME} finds its value.
type Scope struct {
	Variables Variables
	// Environment, if set, is asked for names that Variables lacks. It is usually os.LookupEnv.
	Environment func(name string) (string, bool)
	// Used, if not nil, collects the names that files refer to.
	Used map[string]bool
	// Place names the actions that have led here, each with its row. It is the same in every run.
	Place string

	// While a workflow is checked, some values are not known yet: those that are nil in Variables
	// and, if open is set, those of unknown names, which may be the columns of a result row.
	open bool
}

// errNotYet makes the decoder skip a setting whose value only a run will tell.
var errNotYet = errors.New("not known before the run")

// With returns a scope in which more variables hide those of the same name.
func (s Scope) With(more Variables) Scope {
	all := Variables{}
	maps.Copy(all, s.Variables)
	maps.Copy(all, more)
	s.Variables = all
	return s
}

// Deferred returns a scope for checking a file that will get its environment elsewhere.
func (s Scope) Deferred() Scope {
	s.Environment, s.open = nil, true
	return s
}

// reference matches ${NAME}, ${NAME:-default}, the escape $${, and a ${ that is none of these.
var reference = regexp.MustCompile(`\$\$\{|\$\{([^{}:]+)(:-[^}]*)?\}|\$\{`)

func (s Scope) lookUp(written string) ([]string, error) {
	parts := reference.FindStringSubmatch(written)
	name, fallback := parts[1], parts[2]
	if name == "" {
		return nil, errors.New("a variable is written ${NAME} or ${NAME:-default}; write $${ for the text ${")
	}
	if s.Used != nil {
		s.Used[name] = true
	}
	values, isSet := s.Variables[name]
	switch {
	case isSet && values != nil:
		return values, nil
	case isSet || s.open && !strings.Contains(name, "."):
		return nil, errNotYet
	}
	if s.Environment != nil {
		if value, ok := s.Environment(name); ok && (value != "" || fallback == "") {
			return []string{value}, nil
		}
	}
	if fallback != "" {
		return []string{strings.TrimPrefix(fallback, ":-")}, nil
	}
	hint := suggest.Hint(name, slices.Sorted(maps.Keys(s.Variables)))
	if hint == "" {
		hint = fmt.Sprintf("; pass --set %s=VALUE, or set it in the environment", name)
	}
	return nil, fmt.Errorf("variable %q is not set%s", name, hint)
}

// textKind decides how a value is put into a setting.
type textKind int

const (
	plainText textKind = iota
	sqlText
	pathText
)

// expandList is expand, but text that is just one variable gives all of its values.
func (s Scope) expandList(text string, kind textKind) ([]string, error) {
	if kind != sqlText && text != "" && text != "$${" && reference.FindString(text) == text {
		return s.lookUp(text)
	}
	expanded, err := s.expand(text, kind)
	return []string{expanded}, err
}

// expand replaces the variables in text. What they bring in is not searched again.
func (s Scope) expand(text string, kind textKind) (string, error) {
	var out strings.Builder
	var sql sqlPlace
	var pending error
	done := 0
	for _, match := range reference.FindAllStringIndex(text, -1) {
		before, written := text[done:match[0]], text[match[0]:match[1]]
		done = match[1]
		out.WriteString(before)
		sql.pass(before)
		if written == "$${" {
			out.WriteString("${")
			continue
		}
		values, err := s.lookUp(written)
		if errors.Is(err, errNotYet) {
			pending = err // the other variables are still to be checked
			continue
		}
		if err != nil {
			return "", err
		}
		if len(values) != 1 {
			return "", fmt.Errorf("%s has %d values, but one is needed here; use it as an item of a list, or use for_each", written, len(values))
		}
		value := values[0]
		if kind == sqlText {
			value, err = sql.quote(value)
		} else if kind == pathText && out.Len() > 0 && climbs(value) {
			err = fmt.Errorf("is %q, which would lead out of the folder before it", value)
		}
		if err != nil {
			return "", fmt.Errorf("%s %w", written, err)
		}
		out.WriteString(value)
	}
	return out.String() + text[done:], pending
}

// climbs reports whether a part of a path could go up a folder, alone or with the dots around it.
func climbs(value string) bool {
	return slices.ContainsFunc(strings.Split(value, "/"), func(name string) bool { return name == ".." || name == "." })
}
