package store_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	neturl "net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"sonde/tests/fixture"
	"sonde/tests/need"
	"sonde/usym/store"
)

const buildServed = buildFull + `mkdir served; cp full twin; dwz -m served/shared -M /absent/shared full twin
	objcopy --only-keep-debug full served/prog.debug; strip full -o prog`

// startDebuginfod serves a folder with elfutils' server. That listens on every
// address, so it gets a network namespace of its own, and is reached through a
// relay on loopback.
func startDebuginfod(t *testing.T, folder string) (url string) {
	need.Root(t)
	// The server dies with the thread that starts it, so that must not be one that dialInside ends.
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	server := exec.Command("sh", "-c", "ip link set lo up && exec debuginfod -d "+folder+".db -t 1 -g 0 -p 8002 -F "+folder)
	server.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	relay := httputil.NewSingleHostReverseProxy(&neturl.URL{Scheme: "http", Host: "127.0.0.1:8002"})
	relay.ErrorLog = log.New(io.Discard, "", 0)
	relay.Transport = &http.Transport{DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
		return dialInside(server.Process.Pid, network, address)
	}}
	front := httptest.NewServer(relay)
	t.Cleanup(front.Close)
	return front.URL
}

func dialInside(pid int, network, address string) (conn net.Conn, err error) {
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	var done sync.WaitGroup
	done.Go(func() {
		runtime.LockOSThread() // never undone, so the thread ends with the goroutine
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			conn, err = net.Dial(network, address)
		}
	})
	done.Wait()
	return conn, err
}

func awaitIndexed(t *testing.T, url, buildID string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if response, err := http.Get(url + "/buildid/" + buildID + "/debuginfo"); err == nil {
			if response.Body.Close(); response.StatusCode == http.StatusOK {
				return
			}
		}
	}
	t.Fatalf("debuginfod does not serve %s", buildID)
}

// nameThrough names a frame of the stripped program with a new store, once downloads have ended.
func nameThrough(t *testing.T, url, folder string) (name string, warnings []string, progress string) {
	t.Setenv("DEBUGINFOD_URLS", url)
	t.Setenv("DEBUGINFOD_CACHE_PATH", filepath.Join(folder, "cache"))
	s := newFiles(t, store.Options{Lines: true})
	frame := store.Frame{File: s.Find(mapping(t, folder, "prog")), Offset: offsetOf(t, folder, "hidden") + 5}
	s.Hold(frame)
	s.Name(frame, 1)
	var terminal bytes.Buffer
	s.AwaitDownloads(t.Context(), &terminal)
	return show(s.Name(frame, 1)), s.warnings, terminal.String()
}

func TestDebuginfod(t *testing.T) {
	folder := fixture.Build(t, buildServed, "gcc", "dwz", "debuginfod", "ip")
	url := startDebuginfod(t, filepath.Join(folder, "served"))
	id := fixture.Open(t, folder, "prog").BuildID()
	awaitIndexed(t, url, id)
	awaitIndexed(t, url, fixture.Open(t, folder, "served/shared").BuildID())

	if got, _, _ := nameThrough(t, "", folder); got != unnamed {
		t.Errorf("without a server: got %s", got)
	}
	if got, warnings, _ := nameThrough(t, url, folder); got != withLines || warnings != nil {
		t.Errorf("got %s; warnings: %q", got, warnings)
	}
	if cached := fixture.Open(t, folder, "cache", id, "debuginfo"); cached.BuildID() != id {
		t.Errorf("the cache holds %s", cached.BuildID())
	}
	unasked := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("asked again for %s", r.URL) }))
	defer unasked.Close()
	if got, _, _ := nameThrough(t, unasked.URL, folder); got != withLines {
		t.Errorf("from the cache: got %s", got)
	}
}

func TestBadDebuginfodServers(t *testing.T) {
	t.Setenv("DEBUGINFOD_TIMEOUT", "1")
	base := fixture.Build(t, buildFull+"strip full -o prog; gcc -O2 -g -DNAME=wrong $SRC/prog.c -o decoy", "gcc")
	for warning, handler := range map[string]http.HandlerFunc{
		"":              http.NotFound,
		"timed out":     func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"that build id": func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, base+"/decoy") },
		"500":           func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) },
	} {
		server := httptest.NewServer(handler)
		got, warnings, progress := nameThrough(t, server.URL, fixture.Build(t, "cp "+base+"/* ."))
		server.Close()
		if got != unnamed || len(warnings) != min(len(warning), 1) || !strings.Contains(strings.Join(warnings, ""), warning) {
			t.Errorf("got %s and %q, want no name and %q", got, warnings, warning)
		}
		// The frame was named once already, without waiting for this server.
		if warning == "timed out" && !strings.Contains(progress, "Downloading debug information: 1 to go") {
			t.Errorf("progress: %q", progress)
		}
	}
}
