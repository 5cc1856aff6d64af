package server

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"
)

func TestClientsThatWaitTogetherShareAFreshPage(t *testing.T) {
	var shared sharedPage
	var clients sync.WaitGroup
	var asking sync.WaitGroup
	builds, release := 0, make(chan struct{})
	build := func() *page {
		builds++
		<-release
		return &page{}
	}
	for range 100 {
		asking.Add(1)
		clients.Go(func() {
			asking.Done()
			shared.get(build)
		})
	}
	asking.Wait()
	time.Sleep(10 * time.Millisecond)
	close(release)
	clients.Wait()
	if builds > 50 {
		t.Errorf("100 clients took %d pages", builds)
	}
	if last := shared.latest; shared.get(build) == last {
		t.Error("a later client got an old page")
	}
}

func TestSlowClientsMakeRoomForOthers(t *testing.T) {
	var s sending
	const size = maxSending / 2 // which is more than a socket holds
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { s.send(w, &page{body: make([]byte, size)}) }))
	defer server.Close()
	var bodies []io.ReadCloser
	for range 4 {
		response, err := http.Get(server.URL)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		bodies = append(bodies, response.Body)
	}
	for i, body := range bodies {
		if n, err := io.Copy(io.Discard, body); (n == size && err == nil) != (i >= 2) {
			t.Errorf("client %d got %d bytes, and %v", i, n, err)
		}
	}
}
