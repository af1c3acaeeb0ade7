// Package kafka gathers the records of Kafka topics into windows.
//   - Where to read comes from the tables, never from Kafka's own offsets. A group only shares out partitions.
//   - Each span names the position that it continues, so one from a former owner can do no harm.
//   - Records of aborted transactions are left out. Records that are gone stop the load.
package kafka

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"ingest/pipeline/source"
)

// Scheme starts the address of a topic.
const Scheme = "kafka://"

// The places at which a partition can start, besides a time.
const (
	Earliest = "earliest"
	Latest   = "latest"
)

// Config says what a Consumer reads.
type Config struct {
	// URLs are kafka://HOST:PORT,.../TOPIC,... of one cluster.
	URLs []string
	// Group shares the partitions out. Without one, this consumer reads them all.
	Group string
	// Start is Earliest, Latest or an RFC 3339 time, for partitions of which nothing is loaded.
	Start string
	// SkipLost goes on past records that Kafka no longer has.
	SkipLost bool
	TLS      bool
	// SASL is plain, scram-sha-256 or scram-sha-512, or empty for none.
	SASL     string
	Registry string
	// Columns names the metadata that rows get.
	Columns []string
	// Debezium unwraps change events, and WithPosition adds their source position.
	Debezium, WithPosition bool

	// Positions returns, for each key, where every table stands.
	Positions func(ctx context.Context, keys []string) ([][]source.Position, error)
	// A window is handed over Every so long after its first record, or once it has Bytes.
	Every   time.Duration
	Bytes   int64
	Holding *source.Holding
	Logger  *slog.Logger
	// Lag is told how many records of this consumer's partitions are not yet in the table.
	Lag func(records int64)
}

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// Parse returns the brokers and topics that the URLs name.
func Parse(urls []string) (brokers, topics []string, err error) {
	for _, address := range urls {
		if strings.Contains(address, "@") {
			return nil, nil, errors.New("a kafka:// address takes no credentials; set KAFKA_USERNAME and KAFKA_PASSWORD, and pass --sasl")
		}
		rest, isKafka := strings.CutPrefix(address, Scheme)
		hosts, names, _ := strings.Cut(rest, "/")
		named := strings.Split(names, ",")
		if !isKafka || hosts == "" || slices.ContainsFunc(named, func(name string) bool { return !topicName.MatchString(name) }) {
			return nil, nil, fmt.Errorf("%s is not of the form kafka://HOST:PORT/TOPIC; a load of topics takes no other source", address)
		} else if brokers != nil && !slices.Equal(brokers, strings.Split(hosts, ",")) {
			return nil, nil, errors.New("the topics of one load must name the same brokers")
		}
		brokers, topics = strings.Split(hosts, ","), append(topics, named...)
	}
	slices.Sort(topics)
	return brokers, slices.Compact(topics), nil
}

// Validate reports what is wrong without asking a broker.
func (c Config) Validate() error {
	_, _, badURL := Parse(c.URLs)
	_, badSASL := c.mechanism()
	_, badColumn := chooseMetadata(c.Columns)
	faults := []error{badURL, badSASL, badColumn}
	if _, err := time.Parse(time.RFC3339, c.Start); err != nil && c.Start != Earliest && c.Start != Latest {
		faults = append(faults, fmt.Errorf("--start is earliest, latest or a time such as 2025-03-01T00:00:00Z, not %q", c.Start))
	}
	if address, err := url.Parse(c.Registry); c.Registry != "" && (err != nil || address.Scheme != "http" && address.Scheme != "https" || address.User != nil) {
		faults = append(faults, errors.New("--registry is an http:// or https:// URL without credentials; those go in REGISTRY_USERNAME and REGISTRY_PASSWORD"))
	}
	return errors.Join(faults...)
}

func (c Config) mechanism() (sasl.Mechanism, error) {
	user, password := os.Getenv("KAFKA_USERNAME"), os.Getenv("KAFKA_PASSWORD")
	mechanism, known := map[string]sasl.Mechanism{
		"":              nil,
		"plain":         plain.Auth{User: user, Pass: password}.AsMechanism(),
		"scram-sha-256": scram.Auth{User: user, Pass: password}.AsSha256Mechanism(),
		"scram-sha-512": scram.Auth{User: user, Pass: password}.AsSha512Mechanism(),
	}[strings.ToLower(c.SASL)]
	switch {
	case !known:
		return nil, fmt.Errorf("--sasl is plain, scram-sha-256 or scram-sha-512, not %q", c.SASL)
	case mechanism != nil && (user == "" || password == ""):
		return nil, errors.New("--sasl needs KAFKA_USERNAME and KAFKA_PASSWORD in the environment")
	}
	return mechanism, nil
}

// tlsConfig serves the brokers and the registry.
func tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if path := os.Getenv("KAFKA_CA_FILE"); path != "" {
		authorities, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("KAFKA_CA_FILE: %w", err)
		}
		if config.RootCAs, _ = x509.SystemCertPool(); config.RootCAs == nil {
			config.RootCAs = x509.NewCertPool()
		}
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("KAFKA_CA_FILE: %s holds no PEM certificate", path)
		}
	}
	if path := os.Getenv("KAFKA_CERT_FILE"); path != "" {
		own, err := tls.LoadX509KeyPair(path, os.Getenv("KAFKA_KEY_FILE"))
		if err != nil {
			return nil, fmt.Errorf("KAFKA_CERT_FILE and KAFKA_KEY_FILE: %w", err)
		}
		config.Certificates = []tls.Certificate{own}
	}
	return config, nil
}

// connect returns a client that has made no request.
func (c Config) connect(more ...kgo.Opt) (*kgo.Client, error) {
	brokers, _, err := Parse(c.URLs)
	if err != nil {
		return nil, err
	}
	opts := []kgo.Opt{kgo.SeedBrokers(brokers...), kgo.ClientID("ingest"), kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(time.Second), kgo.MetadataMaxAge(30 * time.Second)}
	if c.TLS {
		config, err := tlsConfig()
		if err != nil {
			return nil, err
		}
		opts = append(opts, kgo.DialTLSConfig(config))
	}
	if mechanism, err := c.mechanism(); err != nil {
		return nil, err
	} else if mechanism != nil {
		opts = append(opts, kgo.SASL(mechanism))
	}
	return kgo.NewClient(append(opts, more...)...)
}

// place is one partition of a topic.
type place struct {
	topic     string
	partition int32
}

// key is the name under which a table remembers the partition. Brokers change, so it names none.
func (p place) key() string { return "kafka:" + p.topic + "/" + strconv.Itoa(int(p.partition)) }
