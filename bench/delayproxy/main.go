// Delayproxy makes a local object store answer as late as a remote one.
package main

import (
	"flag"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:9100", "address to listen on")
	delay := flag.Duration("delay", 20*time.Millisecond, "time added to each request")
	flag.Parse()
	store, err := url.Parse(flag.Arg(0))
	if err != nil || store.Host == "" {
		log.Fatal("usage: delayproxy [flags] STORE_URL")
	}

	proxy := httputil.NewSingleHostReverseProxy(store)
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}
	proxy.BufferPool = &buffers{}
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	log.Fatal(http.ListenAndServe(*listen, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(*delay)
		proxy.ServeHTTP(w, r)
	})))
}

// buffers keeps the proxy cheap, since it shares its cores with what it measures.
type buffers struct{ pool sync.Pool }

const bufferSize = 32 << 10

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
