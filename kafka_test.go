package ingest_test

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"ingest"
	"ingest/pipeline"
	"ingest/pipeline/transform"
)

// topic is one called "t", on a stand-in for Kafka in this process. e2e/ has the real one.
type topic struct {
	lake
	url    string
	client *kgo.Client
	admin  *kadm.Client
}

func newTopic(t *testing.T, partitions int32) topic {
	t.Parallel()
	l := newLake(t)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(partitions, "t"))
	l.must(err)
	t.Cleanup(cluster.Close)
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic("t"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	l.must(err)
	t.Cleanup(client.Close)
	return topic{l, "kafka://" + cluster.ListenAddrs()[0] + "/t", client, kadm.NewClient(client)}
}

func (k topic) send(records ...*kgo.Record) {
	k.must(k.client.ProduceSync(k.Context(), records...).FirstErr())
}

func (k topic) sendValues(values ...string) {
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, kgo.StringRecord(value))
	}
	k.send(records...)
}

// sendNumbers sends {"n":from} and so on to the first partitions, in turn.
func (k topic) sendNumbers(from, to, partitions int) {
	var records []*kgo.Record
	for n := from; n < to; n++ {
		records = append(records, &kgo.Record{Partition: int32(n % partitions), Value: fmt.Appendf(nil, `{"n":%d}`, n)})
	}
	k.send(records...)
}

func numbers(from, to int) (rows []string) {
	for n := from; n < to; n++ {
		rows = append(rows, strconv.Itoa(n))
	}
	return rows
}

// load runs until the table has the given rows.
func (k topic) load(opts ingest.LoadOptions, want ...string) {
	k.Helper()
	s := k.follow(k.url, "t", opts)
	s.awaitRows("t", want...)
	k.must(s.stop())
}

func TestKafkaRecordsAndTheirColumns(t *testing.T) {
	k, at := newTopic(t, 2), time.Date(2025, 3, 1, 8, 30, 0, 0, time.UTC)
	k.send(
		&kgo.Record{Value: []byte("{\n  \"zip\": \"00501\"\n}\n"), Key: []byte(`a"b`), Timestamp: at, Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("1")}, {Key: "h"}}},
		&kgo.Record{Key: []byte("a tombstone")},
		&kgo.Record{Value: []byte(`{ }`), Timestamp: at},
		&kgo.Record{Value: []byte(`{"zip":"10115"}`), Partition: 1, Timestamp: at})
	k.load(ingest.LoadOptions{
		Input:  ingest.InputOptions{KafkaColumns: []string{"topic", "partition", "offset", "time", "key", "headers"}},
		Select: "zip, _kafka_topic, _kafka_partition, _kafka_offset, _kafka_time, _kafka_key, _kafka_headers",
	},
		`00501,t,0,0,2025-03-01T08:30:00Z,"a""b","[{""key"":""h"",""value"":""1""},{""key"":""h"",""value"":null}]"`,
		`,t,0,2,2025-03-01T08:30:00Z,,[]`,
		`10115,t,1,0,2025-03-01T08:30:00Z,,[]`)
}

func TestStopCommitsWhatWasRead(t *testing.T) {
	k, opts := newTopic(t, 1), ingest.LoadOptions{Run: quickly()}
	var lag atomic.Int64
	opts.Run.CommitEvery, opts.Run.Events = time.Hour, &ingest.Events{Lag: func(_ string, waiting int64) { lag.Store(waiting) }}
	s := k.follow(k.url, "t", opts)
	time.Sleep(time.Second)
	k.sendNumbers(0, 50, 1)
	s.await("the records are known", func() bool { return lag.Load() == 50 })
	time.Sleep(time.Second)
	k.must(s.stop())
	k.wantRows("t", numbers(0, 50)...)
}

// A consumer of another group stands for one that has not heard that it lost its partition.
func TestFormerOwnerAddsNothingTwice(t *testing.T) {
	k := newTopic(t, 1)
	k.sendNumbers(0, 100, 1)
	k.load(ingest.LoadOptions{}, numbers(0, 100)...)
	k.sendNumbers(100, 200, 1)

	frozen, thaw := make(chan struct{}), make(chan struct{})
	opts := ingest.LoadOptions{Input: ingest.InputOptions{Group: "former"}, Run: quickly()}
	opts.Run.Engine.Hooks = []pipeline.Hook{func(_ context.Context, event pipeline.Event) error {
		select {
		case <-thaw:
		default:
			if event.Point == pipeline.Finish { // it holds its claim, and has staged its rows
				close(frozen)
				<-thaw
			}
		}
		return nil
	}}
	former := k.follow(k.url, "t", opts)
	<-frozen
	k.sendNumbers(200, 250, 1)
	k.load(ingest.LoadOptions{}, numbers(0, 250)...)
	close(thaw)
	k.sendNumbers(250, 260, 1)
	former.awaitRows("t", numbers(0, 260)...)
	k.must(former.stop())
}

func TestPositionOutlivesItsCommit(t *testing.T) {
	k := newTopic(t, 1)
	k.sendNumbers(0, 100, 1)
	k.load(ingest.LoadOptions{}, numbers(0, 100)...)
	table := k.open("t")
	k.must(table.Configure(t.Context(), map[string]string{"retention": "1s"}))
	for n := 100; n < 130; n++ {
		_, err := ingest.Load(t.Context(), []string{k.file(fmt.Sprint(n, ".csv"), fmt.Sprintf("n\n%d\n", n))}, k.path("t"), ingest.LoadOptions{Write: ingest.WriteOptions{Services: "off"}})
		k.must(err)
	}
	_, err := table.RunServicesOnce(t.Context())
	k.must(err)
	for entry, err := range table.Log(t.Context()) {
		k.must(err)
		if entry.Rows == 100 && entry.Action == "commit" && !entry.Archived {
			t.Fatal("the commit of the records was not archived")
		}
	}
	k.sendNumbers(130, 140, 1)
	k.load(ingest.LoadOptions{Input: ingest.InputOptions{Group: "one with no offsets"}}, numbers(0, 140)...)
}

func TestLostRecordsStopTheLoad(t *testing.T) {
	k, skip := newTopic(t, 1), ingest.LoadOptions{Input: ingest.InputOptions{SkipLost: true}}
	k.sendNumbers(0, 100, 1)
	k.load(ingest.LoadOptions{}, numbers(0, 100)...)
	k.sendNumbers(100, 160, 1)
	_, err := k.admin.DeleteRecords(t.Context(), kadm.Offsets{"t": {0: {Topic: "t", At: 150}}})
	k.must(err)
	k.wantError(k.follow(k.url, "t", ingest.LoadOptions{}).failure(), "kafka:t/0 has lost offsets 100 to 149")
	loaded := append(numbers(0, 100), numbers(150, 160)...)
	k.load(skip, loaded...)

	running := k.follow(k.url, "t", ingest.LoadOptions{})
	k.sendNumbers(160, 161, 1)
	running.awaitRows("t", append(loaded, "160")...)
	_, deleteErr := k.admin.DeleteTopic(t.Context(), "t")
	_, createErr := k.admin.CreateTopic(t.Context(), 1, 1, nil, "t")
	k.must(errors.Join(deleteErr, createErr))
	k.client.PurgeTopicsFromClient("t")
	k.sendNumbers(1000, 1200, 1)
	k.wantError(running.failure(), "created again")
	k.wantError(k.follow(k.url, "t", ingest.LoadOptions{}).failure(), "created again")
	k.load(skip, append(append(loaded, "160"), numbers(1000, 1200)...)...)
}

func TestLatestIsRememberedForAQuietPartition(t *testing.T) {
	k, latest := newTopic(t, 2), ingest.LoadOptions{Input: ingest.InputOptions{Start: "latest", Group: "g"}}
	k.sendNumbers(0, 10, 2)
	s := k.follow(k.url, "t", latest)
	s.await("it has started", func() bool {
		offsets, _ := k.admin.FetchOffsets(t.Context(), "g")
		return len(offsets["t"]) == 2
	})
	k.sendNumbers(10, 12, 1)
	s.awaitRows("t", "10", "11")
	k.must(s.stop())
	k.sendNumbers(12, 14, 2)
	k.load(latest, numbers(10, 14)...)
}

func TestBadRecords(t *testing.T) {
	k := newTopic(t, 1)
	k.sendValues(`{"n":0}`)
	k.load(ingest.LoadOptions{}, "0")
	k.sendValues(`[1]`, `{"n":1}`, `{"n":"x"}`, `{"n":2}{"n":3}`, "\x1f\x8b")
	k.wantError(k.follow(k.url, "t", ingest.LoadOptions{}).failure(), "kafka:t/0, offset 1")

	quarantine := ingest.LoadOptions{Input: ingest.InputOptions{OnBadRow: "quarantine"}, Where: "n >= 0"}
	s := k.follow(k.url, "t", quarantine)
	s.awaitRows("t", "0", "1")
	k.sendValues(`alone in its window`)
	var offsets []int64
	s.await("all are quarantined", func() bool {
		view, err := k.open("t").Overview(t.Context())
		k.must(err)
		offsets = nil
		for _, row := range view.Rejected {
			offsets = append(offsets, *row.Offset)
		}
		return len(offsets) == 5
	})
	if k.must(s.stop()); fmt.Sprint(offsets) != "[6 1 3 4 5]" {
		t.Errorf("quarantined the offsets %v", offsets)
	}
}

func TestEachTableGetsWhatItLacks(t *testing.T) {
	k := newTopic(t, 2)
	k.sendNumbers(0, 40, 2)
	k.load(ingest.LoadOptions{}, numbers(0, 40)...)
	k.sendNumbers(40, 60, 2)
	s := k.start(func(ctx context.Context) error {
		_, err := ingest.Run(ctx, pipeline.Graph{Steps: []pipeline.Step{
			{Name: "in", Operator: ingest.ReadFiles([]string{k.url}, ingest.InputOptions{})},
			{Name: "late", Operator: &transform.Filter{Where: "n >= 30"}, Inputs: pipeline.From("in")},
			{Name: "ahead", Operator: ingest.WriteTable(k.path("t"), ingest.WriteOptions{}), Inputs: pipeline.From("in")},
			{Name: "behind", Operator: ingest.WriteTable(k.path("new"), ingest.WriteOptions{}), Inputs: pipeline.From("late")},
		}}, quickly())
		return err
	})
	s.awaitRows("new", numbers(30, 60)...)
	k.sendValues(`{}`) // a window without the column that the filter names
	s.awaitRows("t", append(numbers(0, 60), "")...)
	k.must(s.stop())
	k.wantRows("new", numbers(30, 60)...)
}

func TestAColumnThatNoRecordHasYet(t *testing.T) {
	k, opts := newTopic(t, 1), ingest.LoadOptions{Where: "rare is null or rare > 0", Select: "n"}
	k.sendNumbers(0, 1, 1)
	k.wantError(k.follow(k.url, "t", opts).failure(), "give its type with --schema")
	opts.Input.Schema = "rare bigint"
	k.load(opts, "0")
}

func TestPreviewOfATopic(t *testing.T) {
	k := newTopic(t, 1)
	k.sendValues(`{"zip":"00501","n":1}`)
	preview, err := ingest.PreviewLoad(t.Context(), []string{k.url}, k.path("t"), ingest.LoadOptions{})
	k.must(err)
	defer preview.Release()
	if preview.Schema != "zip string, n bigint" {
		t.Errorf("got the schema %q", preview.Schema)
	}
	k.wantError(k.follow(k.url+"x", "t", ingest.LoadOptions{}).failure(), `there is no topic "tx"`)
}

func TestKafkaThroughTLSAndSASL(t *testing.T) {
	l, signed := newLake(t), httptest.NewTLSServer(nil)
	signed.Close()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"), kfake.EnableSASL(),
		kfake.Superuser("SCRAM-SHA-512", "ann", "secret"), kfake.TLS(&tls.Config{Certificates: signed.TLS.Certificates}))
	l.must(err)
	defer cluster.Close()
	url, opts := "kafka://"+cluster.ListenAddrs()[0]+"/t", ingest.LoadOptions{Input: ingest.InputOptions{TLS: true, SASL: "scram-sha-512"}}
	preview := func() error {
		_, err := ingest.PreviewLoad(t.Context(), []string{url}, l.path("t"), opts)
		return err
	}
	l.wantError(preview(), "KAFKA_USERNAME")
	t.Setenv("KAFKA_USERNAME", "ann")
	t.Setenv("KAFKA_PASSWORD", "secret")
	l.wantError(preview(), "certificate")
	t.Setenv("KAFKA_CA_FILE", l.file("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed.Certificate().Raw}))))
	l.wantError(preview(), "no rows yet")
}
