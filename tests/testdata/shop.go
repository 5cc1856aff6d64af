// shop is an HTTP server with planted faults, and its load.
//
//	shop serve SOCKET N WORK   each Nth request is slow, and each hashes WORK kilobytes
//	shop load SOCKET DURATION  prints the requests a second
//	shop crash SOCKET
package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

var (
	requests    atomic.Int64
	every, work int
	page        [1024]byte
)

//go:noinline
func refreshPrices(prices *sync.Mutex) {
	time.Sleep(100 * time.Millisecond)
	prices.Unlock()
}

//go:noinline
func awaitPrices() {
	var prices sync.Mutex
	prices.Lock()
	go refreshPrices(&prices)
	prices.Lock()
}

func notifyNobody() { make(chan bool) <- true }

func handle(w http.ResponseWriter, _ *http.Request) {
	if requests.Add(1)%int64(every) == 0 {
		go notifyNobody()
		awaitPrices()
	}
	for range work {
		sha256.Sum256(page[:])
	}
	io.WriteString(w, "ok")
}

//go:noinline
func crash(count *int) { *count++ }

func main() {
	client := http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", os.Args[2])
	}}}
	switch os.Args[1] {
	case "serve":
		every, _ = strconv.Atoi(os.Args[3])
		work, _ = strconv.Atoi(os.Args[4])
		http.HandleFunc("/", handle)
		http.HandleFunc("/crash", func(http.ResponseWriter, *http.Request) { go crash(nil) })
		listener, _ := net.Listen("unix", os.Args[2])
		fmt.Println("ready")
		http.Serve(listener, nil)
	case "crash":
		client.Get("http://shop/crash")
	case "load":
		duration, _ := time.ParseDuration(os.Args[3])
		for range 8 {
			go func() {
				for {
					response, err := client.Get("http://shop/")
					if err != nil {
						return
					}
					io.Copy(io.Discard, response.Body)
					response.Body.Close()
					requests.Add(1)
				}
			}()
		}
		time.Sleep(duration)
		fmt.Println("requests_a_second", float64(requests.Load())/duration.Seconds())
	}
}
