// Package debuginfod downloads debug files by build id, in the background. It
// shares its settings and its cache folder with elfutils' client, which
// debuginfod-client-config(7) describes.
package debuginfod

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"sonde/usym/elffile"
)

const (
	maxParallel = 4
	// maxAsked bounds the downloads of one run, as a traced process can make up build ids.
	maxAsked = 4096
)

// Client is safe for concurrent use.
type Client struct {
	settings
	cache    cache
	cleaning sync.Once

	context  context.Context
	cancel   context.CancelFunc
	slots    chan struct{}
	running  sync.WaitGroup
	received atomic.Int64
	// unreachable has the servers that are not asked again.
	unreachable sync.Map

	mu sync.Mutex
	// asked has each build id that was asked for, and whether its download is under way.
	asked    map[string]bool
	finished []Result
}

// Result is the end of a download. Err is nil if no server has the file.
type Result struct {
	BuildID string
	Err     error
}

// FromEnvironment returns a client, or nil unless DEBUGINFOD_URLS names a server.
func FromEnvironment() *Client {
	settings := readSettings()
	if len(settings.servers) == 0 {
		return nil
	}
	c := &Client{settings: settings, cache: cache(cacheFolder()), slots: make(chan struct{}, maxParallel), asked: map[string]bool{}}
	c.context, c.cancel = context.WithCancel(context.Background())
	return c
}

// Open returns a debug file from the cache. Otherwise it returns nil at once,
// and starts a download unless one has been tried.
func (c *Client) Open(buildID string) *elffile.File {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.asked[buildID] {
		return nil
	}
	if f := c.cache.open(buildID); f != nil {
		return f
	}
	if _, tried := c.asked[buildID]; !tried && len(c.asked) < maxAsked && !c.cache.missedLately(buildID) {
		c.asked[buildID] = true
		c.running.Go(func() { c.finish(buildID, c.fetchWithShared(buildID)) })
	}
	return nil
}

func (c *Client) finish(buildID string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.asked[buildID], c.finished = false, append(c.finished, Result{buildID, err})
}

// Pending reports whether a file is being downloaded.
func (c *Client) Pending(buildID string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.asked[buildID]
}

// Finished returns the downloads that have ended since the last call.
func (c *Client) Finished() []Result {
	c.mu.Lock()
	defer c.mu.Unlock()
	results := c.finished
	c.finished = nil
	return results
}

// Wait blocks until no download is under way, or ctx ends. If terminal is not
// nil, a line on it shows the progress meanwhile.
func (c *Client) Wait(ctx context.Context, terminal io.Writer) {
	const clearLine = "\r\x1b[K"
	tick := time.NewTicker(20 * time.Millisecond)
	defer tick.Stop()
	shown := ""
	var logged time.Time
	for left := c.underWay(); left > 0 && ctx.Err() == nil; left = c.underWay() {
		line := fmt.Sprintf("Downloading debug information: %d to go, %.1f MiB so far", left, float64(c.received.Load())/(1<<20))
		if terminal != nil && line != shown {
			fmt.Fprint(terminal, clearLine, line)
			shown = line
		} else if terminal == nil && c.progress && time.Since(logged) > time.Second {
			fmt.Fprintln(os.Stderr, line)
			logged = time.Now()
		}
		<-tick.C
	}
	if shown != "" {
		fmt.Fprint(terminal, clearLine)
	}
}

func (c *Client) underWay() (count int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, pending := range c.asked {
		if pending {
			count++
		}
	}
	return count
}

// Close ends all downloads, and leaves no partial file.
func (c *Client) Close() {
	c.cancel()
	c.running.Wait()
}
