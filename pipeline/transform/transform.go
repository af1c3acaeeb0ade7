// Package transform holds the steps that make and change rows. Each is a struct of settings that
// serves as a pipeline.Operator in Go, and as a kind of step in YAML.
//   - Any number of copies, any batch sizes and any memory budget give the same rows in the same order.
//   - A step that must hold rows spills them when the budget runs short.
//   - Column names match in any letter case, by their original or their stored spelling.
package transform

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"ingest/pipeline"
)

// rowByRow gives a step the traits of pipeline.RowByRow.
type rowByRow struct{}

// Traits implements pipeline.Operator.
func (rowByRow) Traits() pipeline.Traits { return pipeline.RowByRow(nil).Traits() }

// oneOf checks a setting that may also be empty. YAML has checked it already, but Go has not.
func oneOf(setting, value string, choices ...string) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return blame(setting, fmt.Errorf("%q is not one of %s", value, strings.Join(choices, ", ")))
}

// blame ties an error to a setting, unless it has one.
func blame(setting string, err error) error {
	if _, blamed := errors.AsType[pipeline.SettingError](err); blamed || err == nil {
		return err
	}
	return pipeline.SettingError{Setting: setting, Err: err}
}
