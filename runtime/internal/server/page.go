package server

// Neither the work nor the memory of the answers grows with the number of clients.

import (
	"net/http"
	"slices"
	"sync"
	"time"
)

// maxSending bounds the memory of the pages that clients have yet to take.
const maxSending = 32 << 20

// A page is the body of an answer, or why there is none.
type page struct {
	body []byte
	err  error
}

// A sharedPage is made once for all the clients that were waiting for it.
type sharedPage struct {
	mu     sync.Mutex
	begun  time.Time
	latest *page
}

// get returns one that was begun after the call, and so lacks no earlier event.
func (s *sharedPage) get(build func() *page) *page {
	asked := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.begun.After(asked) {
		s.begun, s.latest = time.Now(), nil
		s.latest = build()
	}
	return s.latest
}

// sending has the answers that are on their way, from the oldest.
type sending struct {
	mu        sync.Mutex
	transfers []*transfer
}

type transfer struct {
	page       *page
	connection *http.ResponseController
}

// send gives up on a client that is too slow. Its errors mean only that the client has gone.
func (s *sending) send(w http.ResponseWriter, p *page) {
	t := &transfer{p, http.NewResponseController(w)}
	_ = t.connection.SetWriteDeadline(time.Now().Add(clientPatience))
	s.mu.Lock()
	s.transfers = append(s.transfers, t)
	s.makeRoom()
	s.mu.Unlock()

	_, _ = w.Write(p.body)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.transfers = slices.DeleteFunc(s.transfers, func(other *transfer) bool { return other == t })
}

// makeRoom cuts off the clients with the oldest pages, so that slow ones cannot keep out a scrape. The two newest always stay.
func (s *sending) makeRoom() {
	fits, bytes := map[*page]bool{}, 0
	for _, t := range slices.Backward(s.transfers) {
		if _, counted := fits[t.page]; !counted {
			bytes += cap(t.page.body)
			fits[t.page] = len(fits) < 2 || bytes <= maxSending
		}
		if !fits[t.page] {
			_ = t.connection.SetWriteDeadline(time.Now())
		}
	}
}
