// Package e2e judges the ingest binary from outside: real processes write to a
// local folder and to MinIO, and readers that we did not write read the tables.
//
// The tests that need servers run with INGEST_E2E=1, and share one Spark per
// Hudi release and one Trino. INGEST_READERS=trino,hudi-rs narrows the readers.
package e2e
