package debuginfod

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

var (
	errSilent   = errors.New("timed out (DEBUGINFOD_TIMEOUT)")
	errReported = errors.New("the server has failed before")
)

// fetchWithShared downloads a debug file, and the dwz file that it refers to.
func (c *Client) fetchWithShared(buildID string) error {
	c.slots <- struct{}{}
	defer func() { <-c.slots }()
	err := c.fetch(buildID)
	f := openChecked(c.path(buildID), buildID)
	if f == nil {
		return err
	}
	defer f.Close()
	if _, shared := f.SharedDebugLink(); shared != "" {
		if _, err := os.Stat(c.path(shared)); err != nil {
			return c.fetch(shared)
		}
	}
	return nil
}

// fetch asks each server in turn.
func (c *Client) fetch(buildID string) error {
	if err := os.MkdirAll(filepath.Dir(c.path(buildID)), 0o700); err != nil {
		return err
	}
	var problems []error
	misses := 0
	for _, server := range c.servers {
		c.mu.Lock()
		skip := c.failed[server]
		c.mu.Unlock()
		if skip {
			continue
		}
		switch err := c.download(server, buildID); {
		case err == nil:
			return nil
		case errors.Is(err, fs.ErrNotExist):
			misses++
		case !errors.Is(err, errReported):
			problems = append(problems, err)
		}
	}
	if misses == len(c.servers) {
		return c.recordMiss(buildID)
	}
	return errors.Join(problems...)
}

// recordMiss leaves an empty file. It replaces what is there, since that could be a link.
func (c *Client) recordMiss(buildID string) error {
	empty, err := c.createPartial(buildID)
	if err != nil {
		return err
	}
	return errors.Join(empty.Close(), os.Rename(empty.Name(), c.path(buildID)))
}

func (c *Client) createPartial(buildID string) (*os.File, error) {
	return os.CreateTemp(filepath.Dir(c.path(buildID)), "debuginfo.")
}

func (c *Client) download(server, buildID string) error {
	ctx, cancelWith := context.WithCancelCause(c.context)
	defer cancelWith(nil)
	ctx, cancel := context.WithTimeout(ctx, c.maxTime)
	defer cancel()
	silence := time.AfterFunc(c.timeout, func() { cancelWith(errSilent) })
	defer silence.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(server, "/")+"/buildid/"+buildID+"/debuginfo", nil)
	if err != nil {
		return c.giveUp(server, err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return c.giveUp(server, err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return fs.ErrNotExist
	}
	if response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	} else {
		err = c.save(buildID, io.TeeReader(response.Body, progress{c, silence}))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", request.URL.Redacted(), err)
	}
	return nil
}

// giveUp stops using a server, and passes the error on only the first time.
func (c *Client) giveUp(server string, err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failed[server] {
		return errReported
	}
	c.failed[server] = true
	return err
}

// save puts a file in the cache, whole and checked or not at all.
func (c *Client) save(buildID string, body io.Reader) error {
	partial, err := c.createPartial(buildID)
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	size, err := io.Copy(partial, io.LimitReader(body, c.maxSize+1))
	if err = errors.Join(err, partial.Close()); err != nil {
		return err
	}
	if size > c.maxSize {
		return fmt.Errorf("larger than %d bytes (DEBUGINFOD_MAXSIZE)", c.maxSize)
	}
	f := openChecked(partial.Name(), buildID)
	if f == nil {
		return errors.New("not an ELF file with that build id")
	}
	f.Close()
	return os.Rename(partial.Name(), c.path(buildID))
}

// progress counts what arrives, and puts off the time-out.
type progress struct {
	client  *Client
	silence *time.Timer
}

func (p progress) Write(data []byte) (int, error) {
	p.client.received.Add(int64(len(data)))
	p.silence.Reset(p.client.timeout)
	return len(data), nil
}
