package testenv

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

var kafkaServer Shared[string]

// Kafka returns the address of a real Apache Kafka broker.
func Kafka(t testing.TB) string {
	t.Helper()
	return kafkaServer.Get(t, func() string {
		address := "127.0.0.1:" + FreePort(t)
		StartKafka(t, address, fmt.Sprintf(`
			process.roles=broker,controller
			node.id=1
			listeners=PLAINTEXT://%s,CONTROLLER://%s
			controller.quorum.voters=1@%[2]s
			controller.listener.names=CONTROLLER
			offsets.topic.replication.factor=1
			offsets.topic.num.partitions=1
			transaction.state.log.replication.factor=1
			transaction.state.log.min.isr=1
			transaction.state.log.num.partitions=1
			group.initial.rebalance.delay.ms=0`, address, "127.0.0.1:"+FreePort(t)))
		return address
	})
}

// StartKafka starts a broker with the given properties, and waits until it listens at address.
func StartKafka(t testing.TB, address, properties string) {
	t.Helper()
	dir := ServerDir(t, "kafka")
	if err := os.WriteFile(filepath.Join(dir, "server.properties"), []byte(properties+"\nlog.dirs=data\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	java := func(arguments string) []string {
		return append([]string{"java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", Tool(t, "kafka") + "/*"}, strings.Fields(arguments)...)
	}
	format := java("kafka.tools.StorageTool format -c server.properties -t " + base64.RawURLEncoding.EncodeToString([]byte(rand.Text()[:16])))
	formatting := exec.Command(format[0], format[1:]...)
	formatting.Dir = dir
	if err := run(formatting); err != nil {
		t.Fatal(err)
	}
	Server{Dir: dir, Args: java("kafka.Kafka server.properties"), Ready: Listening(address)}.Start(t)
}

// Listening is a Server's Ready for one that needs only to take connections.
func Listening(address string) func() error {
	return func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}
