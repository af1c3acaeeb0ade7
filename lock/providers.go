package lock

import (
	"context"
	"errors"
	"fmt"
	"net/url"
)

// errRaced means that a record no longer has the version that a write expected.
var errRaced = errors.New("the lock has changed")

// records is all that a provider does: it keeps two records, and writes one only if it has a given
// version. The version of a record that does not exist is empty.
type records interface {
	readOwner(ctx context.Context) (_ owner, version string, _ error)
	writeOwner(ctx context.Context, next owner, version string) (string, error)
	readRoster(ctx context.Context) (_ []byte, version string, _ error)
	writeRoster(ctx context.Context, next []byte, version string) error
	close(ctx context.Context) error
}

// The providers that need no address.
const (
	None      = "none"
	InProcess = "in-process"
	Storage   = "storage"
)

// Canonical checks the name of a provider, and spells it as a table stores it: without a password.
// The providers are storage (the default), none, in-process, dynamodb://TABLE and postgres://USER@HOST/DATABASE.
func Canonical(provider string) (string, error) {
	switch provider {
	case "":
		return Storage, nil
	case Storage, None, InProcess:
		return provider, nil
	}
	// The text may hold a password, so no message repeats it.
	address, err := url.Parse(provider)
	switch {
	case err != nil:
	case address.Scheme == "dynamodb" && address.Host != "":
		return "dynamodb://" + address.Host, nil
	case address.Scheme == "postgres" || address.Scheme == "postgresql":
		query := address.Query()
		query.Del("password")
		query.Del("sslpassword")
		if address.User != nil {
			address.User = url.User(address.User.Username())
		}
		address.Scheme, address.RawQuery = "postgres", query.Encode()
		return address.String(), nil
	}
	return "", fmt.Errorf("the lock is one of %s, %s, %s, dynamodb://TABLE and postgres://USER@HOST/DATABASE", Storage, None, InProcess)
}

func connect(ctx context.Context, provider string, opts Options) (records, error) {
	canonical, err := Canonical(provider)
	if err != nil {
		return nil, err
	}
	switch canonical {
	case None:
		return nil, nil
	case Storage:
		return documents{objects{opts.Store}}, nil
	case InProcess:
		return documents{inProcess(opts.Store.URL())}, nil
	}
	address, _ := url.Parse(canonical) // Canonical has checked it.
	if address.Scheme == "dynamodb" {
		return connectDynamoDB(ctx, address.Host, opts)
	}
	return connectPostgres(ctx, provider, opts)
}
