// Package startup holds the rule for work that runs until it is told to stop.
package startup

import (
	"context"
	"errors"
)

// UnlessStopped returns the error of a start, or nil if a stop caused it: that stop is as clean as any other.
func UnlessStopped(ctx context.Context, err error) error {
	if errors.Is(ctx.Err(), context.Canceled) && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
		return nil
	}
	return err
}
