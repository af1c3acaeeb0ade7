package pipeline

import (
	"fmt"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/pipeline/deadlock"
)

// StepError names the step in which something went wrong.
type StepError struct {
	Step string
	Err  error
}

func (e *StepError) Error() string { return fmt.Sprintf("step %q: %v", e.Step, e.Err) }
func (e *StepError) Unwrap() error { return e.Err }

// SettingError blames one of a step's settings, so that a pipeline file's error can point at it.
type SettingError struct {
	Setting string
	Err     error
}

func (e SettingError) Error() string { return fmt.Sprintf("%s: %v", e.Setting, e.Err) }
func (e SettingError) Unwrap() error { return e.Err }

// InputError blames one of a step's inputs, in the same way.
type InputError struct {
	Input int
	Err   error
}

func (e InputError) Error() string { return e.Err.Error() }
func (e InputError) Unwrap() error { return e.Err }

func inputError(step string, input int, format string, args ...any) error {
	return &StepError{step, InputError{input, fmt.Errorf(format, args...)}}
}

// WantInputs returns an error unless a step has exactly n inputs.
func WantInputs(inputs []*arrow.Schema, n int) error {
	switch {
	case len(inputs) == n:
		return nil
	case n == 0:
		return InputError{0, fmt.Errorf("a source takes no input, but this one has %d", len(inputs))}
	case n == 1:
		return fmt.Errorf(`it takes 1 input, but has %d; name one step in "from"`, len(inputs))
	}
	return fmt.Errorf("it takes %d inputs, but has %d", n, len(inputs))
}

// DeadlockError ends a run whose steps wait on each other.
type DeadlockError struct {
	// Waits goes once round the cycle.
	Waits []Wait
}

// Wait is one step standing still until another acts.
type Wait struct {
	Step, For string
	Hop       string
	// Full means that Step waits for room on the hop, rather than for rows.
	Full bool
}

func (e *DeadlockError) Error() string {
	var out strings.Builder
	out.WriteString("deadlock: these steps wait on each other\n")
	for _, w := range e.Waits {
		state := "empty"
		if w.Full {
			state = "full"
		}
		fmt.Fprintf(&out, "  %s waits for %s: hop %s is %s\n", w.Step, w.For, w.Hop, state)
	}
	return out.String() + deadlock.Remedies
}
