package jobs

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// minSecret is the length below which hiding a value would only garble the text around it.
const minSecret = 4

// The patterns are compiled on first use, to keep them out of every process's start.
var (
	secretName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)password|passwd|secret(s|key|[^a-z]|$)|(^|_)(token|credentials?|api_?key|private_key)$`)
	})
	// writtenPassword finds one in a URL or after password=, unless it is a variable.
	writtenPassword = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)://[^/:@\s${]*:([^$@/\s]|\$[^{])[^@/\s]*@|\bpassword=([^$'"\s]|\$[^{])`)
	})
)

// ownSecrets are the variables that would let a job past the worker's roots.
var ownSecrets = []string{"AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN", "INGEST_TOKEN", "INGEST_QUEUE", "PGPASSWORD"}

func (r Request) checkNoSecrets() error {
	for name := range r.Variables {
		if secretName().MatchString(name) {
			return fmt.Errorf("--set %s looks like a secret, and would be stored with the job; set it in the worker's environment", name)
		}
	}
	if slices.ContainsFunc(r.texts(), writtenPassword().MatchString) {
		return errors.New("a password would be stored with the job; write ${NAME} in its place, or leave it to PGPASSWORD, and set that in the worker's environment")
	}
	return nil
}

// secrets gives a job the worker's environment, and keeps what it was given out of what is stored.
type secrets struct {
	mu sync.Mutex
	// names holds the variable of each text to hide.
	names    map[string]string
	replacer *strings.Replacer
}

// newSecrets starts with those that a command or a library could print without asking for them.
func newSecrets() *secrets {
	s := &secrets{names: map[string]string{}}
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); secretName().MatchString(name) || writtenPassword().MatchString(value) {
			s.add(name, value)
		}
	}
	return s
}

// LookupEnv implements ingest.Host.
func (s *secrets) LookupEnv(name string) (string, bool) {
	if slices.Contains(ownSecrets, name) {
		return "", false
	}
	value, ok := os.LookupEnv(name)
	s.add(name, value)
	return value, ok
}

// add takes a value line by line, as logs are, and also as it looks inside quotes.
func (s *secrets) add(name, value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for line := range strings.SplitSeq(value, "\n") {
		if quoted := strconv.Quote(line); len(line) >= minSecret && s.names[line] == "" {
			s.names[line], s.names[quoted[1:len(quoted)-1]], s.replacer = name, name, nil
		}
	}
}

// hide puts ${NAME} for each value, and leaves text that the queue can store.
func (s *secrets) hide(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.replacer == nil {
		var values, pairs []string
		for value := range s.names {
			values = append(values, value)
		}
		slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
		for _, value := range values {
			pairs = append(pairs, value, "${"+s.names[value]+"}")
		}
		s.replacer = strings.NewReplacer(append(pairs, "\x00", "\uFFFD")...)
	}
	return strings.ToValidUTF8(s.replacer.Replace(text), "\uFFFD")
}

func (s *secrets) hideEach(texts []string) []string {
	hidden := slices.Clone(texts)
	for i, text := range texts {
		hidden[i] = s.hide(text)
	}
	return hidden
}
