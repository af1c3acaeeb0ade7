package expr

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind int

const (
	tokenEnd    tokenKind = iota
	tokenWord             // a bare name or keyword
	tokenName             // a quoted name
	tokenText             // a text literal
	tokenNumber           // as written
	tokenSymbol
)

type token struct {
	kind   tokenKind
	text   string // without quotes
	offset int
}

// is reports whether the token is the given symbol, or the given keyword in any case.
func (t token) is(text string) bool {
	return (t.kind == tokenWord || t.kind == tokenSymbol) && len(t.text) == len(text) && strings.EqualFold(t.text, text)
}

// symbols lists longer symbols before their prefixes.
var symbols = strings.Fields("<= >= <> != == || :: // + - * / % = < > ( ) [ ] , . :")

// lex splits a text into tokens, the last of which is tokenEnd.
func lex(text string) ([]token, error) {
	if len(text) > maxTextBytes {
		return nil, errorAt(text, maxTextBytes, "the expression is longer than %d bytes; look long lists up in a file instead", maxTextBytes)
	}
	if !utf8.ValidString(text) {
		return nil, errorAt(text, 0, "the expression is not valid UTF-8")
	}
	var tokens []token
	for at := 0; at < len(text); {
		rest := text[at:]
		first, size := utf8.DecodeRuneInString(rest)
		next := token{offset: at}
		switch {
		case unicode.IsSpace(first):
			at += size
			continue
		case strings.HasPrefix(rest, "--"):
			comment, _, _ := strings.Cut(rest, "\n")
			at += len(comment)
			continue
		case first == '\'' || first == '"' || first == '`':
			if next.text, size = unquote(rest); size == 0 {
				return nil, errorAt(text, at, "the quote %c is never closed", first)
			}
			if next.kind = tokenName; first == '\'' {
				next.kind = tokenText
			}
		case isDigit(first) || first == '.' && len(rest) > 1 && isDigit(rune(rest[1])):
			size = numberLength(rest)
			if tail := wordLength(rest[size:]); tail > 0 {
				return nil, errorAt(text, at, `%s is not a number; if it is a column, write "%[1]s"`, rest[:size+tail])
			}
			next.kind, next.text = tokenNumber, rest[:size]
		case isWordRune(first):
			size = wordLength(rest)
			next.kind, next.text = tokenWord, rest[:size]
		default:
			if next.text = symbolAt(rest); next.text == "" {
				return nil, errorAt(text, at, "unexpected %q; text goes in 'single quotes' and an unusual name in \"double quotes\"", first)
			}
			next.kind, size = tokenSymbol, len(next.text)
		}
		tokens = append(tokens, next)
		at += size
	}
	return append(tokens, token{offset: len(text)}), nil
}

func symbolAt(text string) string {
	for _, symbol := range symbols {
		if strings.HasPrefix(text, symbol) {
			return symbol
		}
	}
	return ""
}

// unquote reads up to the quote that closes text[0], where two quotes stand for one.
// The size is 0 if there is none.
func unquote(text string) (content string, size int) {
	mark := text[:1]
	for at := 1; at < len(text); at++ {
		if text[at] != text[0] {
			continue
		}
		if !strings.HasPrefix(text[at+1:], mark) {
			return strings.ReplaceAll(text[1:at], mark+mark, mark), at + 1
		}
		at++
	}
	return "", 0
}

func quote(text, mark string) string { return mark + strings.ReplaceAll(text, mark, mark+mark) + mark }

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

func isWordRune(r rune) bool {
	return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
}

func wordLength(text string) int { return len(text) - len(strings.TrimLeftFunc(text, isWordRune)) }

func numberLength(text string) int {
	rest := strings.TrimLeftFunc(text, isDigit)
	if strings.HasPrefix(rest, ".") {
		rest = strings.TrimLeftFunc(rest[1:], isDigit)
	}
	if len(rest) > 1 && (rest[0] == 'e' || rest[0] == 'E') {
		exponent := rest[1:]
		if exponent[0] == '+' || exponent[0] == '-' {
			exponent = exponent[1:]
		}
		if after := strings.TrimLeftFunc(exponent, isDigit); len(after) < len(exponent) {
			rest = after
		}
	}
	return len(text) - len(rest)
}
