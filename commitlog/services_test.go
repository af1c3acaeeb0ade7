package commitlog_test

import (
	"testing"
	"time"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
)

func settleNow(t *testing.T, log *commitlog.Log) commitlog.Settlement {
	t.Helper()
	time.Sleep(time.Second)
	result, err := log.Settle(t.Context(), max(hudi.InstantAt(time.Now()), log.Activity().Newest))
	check(t, err)
	check(t, log.Sweep(t.Context()))
	return result
}
