package testenv

import (
	"path/filepath"
	"testing"
)

var motoServer Shared[string]

// serveInTurn takes one request at a time. moto_server has a thread for each, and checks a condition
// apart from its write, so that two writers can both pass one that DynamoDB lets only one pass.
const serveInTurn = `
import sys
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple
run_simple("127.0.0.1", int(sys.argv[1]), DomainDispatcherApplication(create_backend_app), threaded=False)
`

// Moto points this test's AWS clients at moto, a stand-in for DynamoDB.
func Moto(t testing.TB) {
	t.Helper()
	t.Setenv("AWS_ENDPOINT_URL", MotoURL(t))
	t.Setenv("AWS_ACCESS_KEY_ID", "test")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "test")
}

// MotoURL returns the address of moto, which also stands in for Glue.
func MotoURL(t testing.TB) string {
	t.Helper()
	return motoServer.Get(t, func() string {
		port := FreePort(t)
		Server{
			Dir:   ServerDir(t, "moto"),
			Args:  []string{filepath.Join(Tool(t, "moto"), "bin", "python"), "-c", serveInTurn, port},
			Ready: Listening("127.0.0.1:" + port),
		}.Start(t)
		return "http://127.0.0.1:" + port
	})
}
