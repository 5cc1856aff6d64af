package debuginfod

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sonde/tests/fixture"
)

// The build ids of the two files that serve has.
const first, second = "aa00000000000001", "bb00000000000002"

// serve starts a server and names it in the environment. before sees each request, and reports whether to answer it with the file.
func serve(t *testing.T, before func(http.ResponseWriter, *http.Request) bool) (folder, url string) {
	folder = fixture.Build(t, `for id in `+first+` `+second+`; do mkdir -p buildid/$id
		echo 'int f;' | gcc -g -shared -xc - -Wl,--build-id=0x$id -o buildid/$id/debuginfo; done`, "gcc")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if before == nil || before(w, r) {
			http.ServeFile(w, r, folder+r.URL.Path)
		}
	}))
	t.Cleanup(server.Close)
	t.Setenv("DEBUGINFOD_URLS", server.URL)
	t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
	return folder, server.URL
}

func newClient(t *testing.T) *Client {
	c := FromEnvironment()
	t.Cleanup(c.Close)
	return c
}

func expect(t *testing.T, c *Client, buildID string, found bool, failure error) {
	t.Helper()
	f := c.Open(buildID)
	if f == nil {
		c.Wait(t.Context(), nil)
		f = c.Open(buildID)
	}
	if f != nil {
		f.Close()
	}
	var err error
	for _, result := range c.Finished() {
		err = errors.Join(err, result.Err)
	}
	if (f != nil) != found || !errors.Is(err, failure) {
		t.Errorf("%s: found is %t, with %v; want %t, with %v", buildID, f != nil, err, found, failure)
	}
}

func TestASlowFileCostsOnlyItself(t *testing.T) {
	serve(t, func(w http.ResponseWriter, r *http.Request) bool {
		for strings.Contains(r.URL.Path, first) && r.Context().Err() == nil {
			if r.Header.Get("Trickle") != "" {
				_, _ = w.Write([]byte{0})
				w.(http.Flusher).Flush()
			}
			time.Sleep(10 * time.Millisecond)
		}
		return r.Context().Err() == nil
	})
	t.Setenv("DEBUGINFOD_TIMEOUT", "1")
	for _, headers := range []string{"", "no header\nTrickle: yes\n"} {
		t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
		t.Setenv("DEBUGINFOD_HEADERS_FILE", write(t, t.TempDir(), "headers", headers))
		c := newClient(t)
		expect(t, c, first, false, errSlow)
		expect(t, c, second, true, nil)
		if trickled := c.received.Load() > size(t, c.cache.path(second, usual)); trickled != (headers != "") {
			t.Errorf("with the headers %q, trickled is %t", headers, trickled)
		}
	}
}

func TestLimits(t *testing.T) {
	serve(t, nil)
	t.Setenv("DEBUGINFOD_MAXSIZE", "100")
	expect(t, newClient(t), first, false, errLarge)
	for buildID, none := range map[string]string{first: "0", second: "-1"} {
		for _, name := range []string{"TIMEOUT", "MAXTIME", "MAXSIZE"} {
			t.Setenv("DEBUGINFOD_"+name, none)
		}
		c := newClient(t)
		if year := 365 * 24 * time.Hour; c.timeout < year || c.maxTime < year || c.maxSize < 1<<50 {
			t.Errorf("%s gives the limits %v, %v and %d", none, c.timeout, c.maxTime, c.maxSize)
		}
		expect(t, c, buildID, true, nil)
	}
}

func TestListOfServers(t *testing.T) {
	folder, url := serve(t, nil)
	if t.Setenv("DEBUGINFOD_URLS", "ima:enforcing ima:ignore"); FromEnvironment() != nil {
		t.Error("policies alone make a client")
	}
	for list, name := range map[string]string{
		"ima:enforcing " + url + " ima:ignore":  unchecked,
		"ima:enforcing ima:ignore " + url + "/": usual,
		strings.TrimPrefix(url, "http://"):      usual,
		"file://" + folder:                      usual,
	} {
		t.Setenv("DEBUGINFOD_URLS", list)
		t.Setenv("DEBUGINFOD_CACHE_PATH", t.TempDir())
		c := newClient(t)
		expect(t, c, first, true, nil)
		size(t, c.cache.path(first, name))
		if expect(t, c, "cc", false, nil); !c.cache.missedLately("cc") {
			t.Errorf("%s: a miss is not recorded", list)
		}
	}
}

func TestRetries(t *testing.T) {
	var requests atomic.Int64
	serve(t, func(w http.ResponseWriter, _ *http.Request) bool {
		if requests.Add(1)%3 != 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return requests.Load()%3 == 0
	})
	expect(t, newClient(t), first, true, nil)
	t.Setenv("DEBUGINFOD_RETRY_LIMIT", "0")
	if err := newClient(t).fetch(second); err == nil || requests.Load() != 4 {
		t.Errorf("got %v after %d requests", err, requests.Load())
	}
}

func TestControlFiles(t *testing.T) {
	serve(t, nil)
	c := newClient(t)
	folder := string(c.cache)
	write(t, folder, first+"/debuginfo", "")
	expect(t, c, first, false, nil)

	write(t, folder, "cache_miss_s", "0\n")
	write(t, folder, "cache_clean_interval_s", "0\n")
	old := map[string]bool{"cc/debuginfo": false, "notes/debuginfo": true, "dd/other": true}
	for name := range old {
		if err := os.Chtimes(write(t, folder, name, "old"), time.Now().AddDate(0, 0, -8), time.Time{}); err != nil {
			t.Fatal(err)
		}
	}
	recent := write(t, folder, "ee/debuginfo", "recent")
	expect(t, c, first, true, nil)
	size(t, recent)
	for name, kept := range old {
		if _, err := os.Stat(filepath.Join(folder, name)); (err == nil) != kept {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func write(t *testing.T, folder, name, content string) string {
	path := filepath.Join(folder, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func size(t *testing.T, path string) int64 {
	t.Helper()
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	return info.Size()
}
