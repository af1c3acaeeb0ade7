// Apiload is `ingest load SOURCE TABLE` written with the Go API.
package main

import (
	"context"
	"log"
	"os"

	"ingest"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: apiload SOURCE TABLE")
	}
	if _, err := ingest.Load(context.Background(), os.Args[1:2], os.Args[2], ingest.LoadOptions{}); err != nil {
		log.Fatal(err)
	}
}
