package debuginfod

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"os"
	"sync/atomic"
	"time"
)

var (
	errMissing = errors.New("the server does not have it")
	errSlow    = errors.New("timed out (DEBUGINFOD_TIMEOUT)")
	errTooLong = errors.New("took too long (DEBUGINFOD_MAXTIME)")
	errLarge   = errors.New("too large (DEBUGINFOD_MAXSIZE)")
	errWrong   = errors.New("not an ELF file with that build id")
)

// An unreachable is a failure before there was a connection. Any other is of one file alone.
type unreachable struct{ error }

func (u unreachable) Unwrap() error { return u.error }

// fetchWithShared downloads a debug file, and the dwz file that it refers to.
func (c *Client) fetchWithShared(buildID string) error {
	c.slots <- struct{}{}
	defer func() { <-c.slots }()
	c.cleaning.Do(c.cache.clean)
	err := c.fetch(buildID)
	f := c.cache.open(buildID)
	if f == nil {
		return err
	}
	defer f.Close()
	_, shared := f.SharedDebugLink()
	if shared == "" || c.cache.missedLately(shared) {
		return nil
	}
	if cached := c.cache.open(shared); cached != nil {
		cached.Close()
		return nil
	}
	return c.fetch(shared)
}

// fetch asks each server in turn.
func (c *Client) fetch(buildID string) error {
	var problems []error
	misses := 0
	for _, server := range c.servers {
		if _, skip := c.unreachable.Load(server); skip {
			continue
		}
		switch err := c.downloadWithRetries(server, buildID); {
		case err == nil:
			return nil
		case errors.Is(err, errMissing):
			misses++
		case errors.As(err, new(unreachable)):
			if _, reported := c.unreachable.Swap(server, true); !reported {
				problems = append(problems, err)
			}
		default:
			problems = append(problems, err)
		}
	}
	if misses == len(c.servers) {
		return c.cache.recordMiss(buildID)
	}
	return errors.Join(problems...)
}

// downloadWithRetries does not repeat what would only end the same way, or make the user wait as long again.
func (c *Client) downloadWithRetries(server server, buildID string) error {
	for try := int64(0); ; try++ {
		err := c.download(server, buildID)
		for _, final := range []error{nil, errMissing, errSlow, errTooLong, errLarge, errWrong} {
			if errors.Is(err, final) {
				return err
			}
		}
		if try >= c.retries || c.context.Err() != nil {
			return err
		}
	}
}

func (c *Client) download(server server, buildID string) error {
	ctx, cancelWith := context.WithCancelCause(c.context)
	defer cancelWith(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, c.maxTime, errTooLong)
	defer cancel()
	body := &meter{client: c, timer: time.AfterFunc(c.timeout, func() { cancelWith(errSlow) })}
	defer body.timer.Stop()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.url+"/buildid/"+buildID+"/debuginfo", nil)
	if err != nil {
		return unreachable{err}
	}
	request.Header = c.headers()
	client := http.DefaultClient
	if request.URL.Scheme == "file" {
		client = &http.Client{Transport: http.NewFileTransport(http.Dir("/"))}
	}
	response, err := client.Do(request)
	if err == nil {
		defer response.Body.Close()
		body.Reader = response.Body
		if err = c.save(server, buildID, response, body); err != nil {
			err = fmt.Errorf("%s: %w", request.URL.Redacted(), err)
		}
	} else if !connected.Load() {
		err = unreachable{err}
	}
	if c.verbose && err != nil {
		fmt.Fprintf(os.Stderr, "debuginfod: %+q\n", err)
	} else if c.verbose {
		fmt.Fprintf(os.Stderr, "debuginfod: %s: %d bytes\n", request.URL.Redacted(), body.total)
	}
	return err
}

func (c *Client) save(server server, buildID string, response *http.Response, body io.Reader) error {
	switch {
	case response.StatusCode == http.StatusNotFound:
		return errMissing
	case response.StatusCode != http.StatusOK:
		return errors.New(response.Status)
	case response.ContentLength > c.maxSize:
		return errLarge
	}
	name := usual
	if server.wantsSignature {
		name = unchecked
	}
	return c.cache.put(buildID, name, body, func(path string) error {
		f := openChecked(path, buildID)
		if f == nil {
			return errWrong
		}
		f.Close()
		return nil
	})
}

// firstStep is what a server must send within the time-out. After that it need only not fall silent for so long.
const firstStep = 100 << 10

// A meter counts what arrives, limits it, and puts off the time-out.
type meter struct {
	io.Reader
	client *Client
	timer  *time.Timer
	total  int64
}

func (m *meter) Read(data []byte) (int, error) {
	n, err := m.Reader.Read(data)
	m.client.received.Add(int64(n))
	if m.total += int64(n); m.total > m.client.maxSize {
		return 0, errLarge
	}
	if m.total >= firstStep {
		m.timer.Reset(m.client.timeout)
	}
	return n, err
}
