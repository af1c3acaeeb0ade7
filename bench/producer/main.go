// Producer creates a topic of four partitions, and sends it each line of standard input.
package main

import (
	"bufio"
	"bytes"
	"context"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: producer BROKER TOPIC")
	}
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(os.Args[1]), kgo.DefaultProduceTopic(os.Args[2]), kgo.ProducerBatchCompression(kgo.NoCompression()))
	must(err)
	ctx, lines := context.Background(), bufio.NewScanner(os.Stdin)
	_, err = kadm.NewClient(client).CreateTopic(ctx, 4, 1, nil, os.Args[2])
	must(err)
	for lines.Scan() {
		client.Produce(ctx, kgo.SliceRecord(bytes.Clone(lines.Bytes())), func(_ *kgo.Record, err error) { must(err) })
	}
	must(lines.Err())
	must(client.Flush(ctx))
}
