package glue

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"

	"ingest/commitlog"
	"ingest/commitlog/logtest"
	_ "ingest/internal/testenv" // which clears the AWS settings
)

// These tests show what moto does not enforce; e2e has Trino read the entries from moto.

const location = "s3://lake/orders"

func serve(t *testing.T, answer func(operation string, request object) (status int, reply string)) *Database {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request object
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil || !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/glue/aws4_request") {
			t.Errorf("%v, with %v", err, r.Header)
		}
		status, reply := answer(strings.TrimPrefix(r.Header.Get("X-Amz-Target"), "AWSGlue."), request)
		w.WriteHeader(status)
		_, _ = fmt.Fprint(w, reply)
	}))
	t.Cleanup(server.Close)
	for name, value := range map[string]string{"ENDPOINT_URL_GLUE": server.URL, "REGION": "eu-west-1", "ACCESS_KEY_ID": "id", "SECRET_ACCESS_KEY": "key"} {
		t.Setenv("AWS_"+name, value)
	}
	return logtest.Must(Connect(t.Context(), "", "shop", location))
}

func orders() Table {
	return Hudi("orders", logtest.Schema("id bigint, Side string"), []commitlog.Partition{{Column: "Side"}})
}

func TestPartitionsGoInBatchesOf100(t *testing.T) {
	var calls []string
	d := serve(t, func(operation string, request object) (int, string) {
		created, _ := request["PartitionInputList"].([]any)
		updated, _ := request["Entries"].([]any)
		if calls = append(calls, fmt.Sprint(operation, len(created)+len(updated))); len(calls) == 1 {
			return http.StatusOK, `{"Errors":[{"PartitionValues":["a/7"],"ErrorDetail":{"ErrorCode":"AlreadyExistsException"}}]}`
		} else if len(updated) > 0 && !strings.Contains(fmt.Sprint(updated), location+"/Side=a%2F7") {
			t.Errorf("updated %v", updated)
		}
		return http.StatusOK, "{}"
	})
	var folders []string
	for i := range 130 {
		folders = append(folders, fmt.Sprint("Side=a%2F", i))
	}
	logtest.Check(t, d.PutPartitions(t.Context(), orders(), folders, commitlog.Layout{HiveStyle: true, URLEncode: true}, true))
	if want := []string{"BatchCreatePartition100", "BatchUpdatePartition1", "BatchCreatePartition30"}; !slices.Equal(calls, want) {
		t.Errorf("got %v, want %v", calls, want)
	}
}

func TestAnEntryNeverGoesBack(t *testing.T) {
	var updates []string
	d := serve(t, func(operation string, request object) (int, string) {
		if operation == "GetTable" {
			return http.StatusOK, `{"Table":{"VersionId":"41","PartitionKeys":[{"Name":"side"}],"StorageDescriptor":{"Location":"` + location + `"},
				"Parameters":{"team":"sales","ingest.position":"2025-000000000010"}}}`
		}
		updates = append(updates, fmt.Sprint(request))
		return http.StatusBadRequest, `{"__type":"com.amazonaws.glue#ConcurrentModificationException"}`
	})
	if err := d.Put(t.Context(), orders(), "2025", 9); err != nil || len(updates) > 0 {
		t.Errorf("an older state gave %v, %v", updates, err)
	}
	err := d.Put(t.Context(), orders(), "2025", 11)
	if !errors.Is(err, commitlog.ErrOvertaken) || len(updates) != 1 || !strings.Contains(updates[0], "VersionId:41") || !strings.Contains(updates[0], "team:sales") {
		t.Errorf("a newer state gave %v, %v", updates, err)
	}
}

func TestAnEntryWithOtherPartitionKeysIsReplaced(t *testing.T) {
	var calls []string
	d := serve(t, func(operation string, _ object) (int, string) {
		calls = append(calls, operation)
		return http.StatusOK, `{"Table":{"PartitionKeys":[{"Name":"day"}],"StorageDescriptor":{"Location":"` + location + `"}}}`
	})
	logtest.Check(t, d.Put(t.Context(), orders(), "2025", 1))
	if want := []string{"GetTable", "GetTable", "DeleteTable", "CreateTable"}; !slices.Equal(calls, want) {
		t.Errorf("got %v, want %v", calls, want)
	}
}

func TestRefusals(t *testing.T) {
	for reply, want := range map[string]string{
		`<Error/>`: "set AWS_ENDPOINT_URL_GLUE",
		`{"__type":"InvalidSignatureException","message":"It does not match.\nx-amz-security-token:SECRET"}`: "It does not match.",
	} {
		d := serve(t, func(string, object) (int, string) { return http.StatusBadRequest, reply })
		if _, err := d.Has(t.Context(), "orders"); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s gave %v", reply, err)
		}
	}
}

func TestEndpointOfARegion(t *testing.T) {
	for region, want := range map[string]string{"eu-west-1": "https://glue.eu-west-1.amazonaws.com/", "cn-north-1": "https://glue.cn-north-1.amazonaws.com.cn/"} {
		if got, err := endpointOf(t.Context(), aws.Config{Region: region}); got != want {
			t.Errorf("got %s, %v", got, err)
		}
	}
}
