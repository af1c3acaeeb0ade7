package spec

import (
	"errors"
	"regexp"
	"strings"
)

// sqlPlace follows SQL text far enough to know how a value has to be written where it has got to.
type sqlPlace struct {
	closer   string // what ends the quoted text or comment that it is in, or ""
	escapes  bool   // in PostgreSQL's E'...', where a backslash escapes
	comments int    // /* */ nests
}

var (
	sqlOpener = regexp.MustCompile("(?:\\b[eE])?'|\"|`|--|/\\*|\\$\\w*\\$")
	// sqlNumber leaves out 007, which is a code rather than a number.
	sqlNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`)
)

func (p *sqlPlace) pass(text string) {
	for text != "" {
		skip := 1
		switch {
		case p.closer == "":
			found := sqlOpener.FindStringIndex(text)
			if found == nil {
				return
			}
			p.open(text[found[0]:found[1]])
			skip = found[1]
		case p.escapes && (text[0] == '\\' || strings.HasPrefix(text, "''")):
			skip = min(2, len(text))
		case p.comments > 0 && strings.HasPrefix(text, "/*"):
			p.comments, skip = p.comments+1, 2
		case p.comments > 1 && strings.HasPrefix(text, "*/"):
			p.comments, skip = p.comments-1, 2
		case strings.HasPrefix(text, p.closer):
			skip, *p = len(p.closer), sqlPlace{}
		}
		text = text[skip:]
	}
}

func (p *sqlPlace) open(opener string) {
	switch opener {
	case "--":
		p.closer = "\n"
	case "/*":
		p.closer, p.comments = "*/", 1
	case "e'", "E'":
		p.closer, p.escapes = "'", true
	default:
		p.closer = opener
	}
}

// quote writes a value so that it stays one value, or part of the quoted text or name around it.
func (p *sqlPlace) quote(value string) (string, error) {
	switch {
	case p.escapes || strings.HasPrefix(p.closer, "$"):
		return "", errors.New("cannot be used inside E'...' or $$...$$; use plain quotes")
	case p.closer == "\n" || p.closer == "*/":
		return " ", nil
	case p.closer != "":
		return strings.ReplaceAll(value, p.closer, p.closer+p.closer), nil
	case !sqlNumber.MatchString(value):
		value = "'" + strings.ReplaceAll(value, "'", "''") + "'"
	}
	return " " + value + " ", nil // the spaces keep a-${N} from starting a comment
}
