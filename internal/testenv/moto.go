package testenv

import (
	"path/filepath"
	"testing"
)

var motoServer Shared[string]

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
			Args:  []string{filepath.Join(Tool(t, "moto"), "bin", "moto_server"), "-H", "127.0.0.1", "-p", port},
			Ready: Listening("127.0.0.1:" + port),
		}.Start(t)
		return "http://127.0.0.1:" + port
	})
}
