package storage

import (
	"context"
	"fmt"
)

func openS3(_ context.Context, root Location, _ Options) (Store, error) {
	return nil, fmt.Errorf("%s: S3 is not supported yet", root)
}
