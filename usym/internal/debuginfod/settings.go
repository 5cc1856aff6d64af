package debuginfod

import (
	"math"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// settings are what the environment says.
type settings struct {
	servers []server
	// timeout is how long a server has for each step of a download, and maxTime how long all may take.
	timeout, maxTime time.Duration
	maxSize, retries int64
	headersFile      string
	// progress and verbose ask for lines on stderr.
	progress, verbose bool
}

type server struct {
	url string
	// wantsSignature is set after ima:enforcing.
	wantsSignature bool
}

func readSettings() settings {
	return settings{
		servers: parseServers(os.Getenv("DEBUGINFOD_URLS")),
		timeout: seconds(limit("DEBUGINFOD_TIMEOUT", 90)),
		// elfutils has no such defaults, but a server must not fill the disk or hold a run for ever.
		maxTime:     seconds(limit("DEBUGINFOD_MAXTIME", 3600)),
		maxSize:     limit("DEBUGINFOD_MAXSIZE", 8<<30),
		retries:     number(os.Getenv("DEBUGINFOD_RETRY_LIMIT"), 2),
		headersFile: os.Getenv("DEBUGINFOD_HEADERS_FILE"),
		progress:    os.Getenv("DEBUGINFOD_PROGRESS") != "",
		verbose:     os.Getenv("DEBUGINFOD_VERBOSE") != "",
	}
}

// parseServers reads a list of URLs, in which a word that starts with "ima:" sets the policy for those that follow.
func parseServers(list string) (servers []server) {
	enforcing := false
	for word := range strings.FieldsSeq(list) {
		if policy, ok := strings.CutPrefix(word, "ima:"); ok {
			enforcing = policy == "enforcing"
			continue
		}
		if !strings.Contains(word, "://") {
			word = "http://" + word
		}
		servers = append(servers, server{strings.TrimSuffix(word, "/"), enforcing})
	}
	return servers
}

func number(text string, otherwise int64) int64 {
	if n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil {
		return n
	}
	return otherwise
}

// limit reads a variable in which zero or less means that there is none.
func limit(variable string, otherwise int64) int64 {
	if n := number(os.Getenv(variable), otherwise); n > 0 {
		return n
	}
	return math.MaxInt64
}

func seconds(n int64) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(n, century)) * time.Second
}

// headers returns the lines of the form "Name: value" in the file of DEBUGINFOD_HEADERS_FILE.
func (s *settings) headers() http.Header {
	headers := http.Header{}
	text, _ := os.ReadFile(s.headersFile) // There need be none.
	for line := range strings.Lines(string(text)) {
		if name, value, ok := strings.Cut(line, ":"); ok {
			headers.Add(strings.TrimSpace(name), strings.TrimSpace(value))
		}
	}
	return headers
}

func cacheFolder() string {
	if folder := os.Getenv("DEBUGINFOD_CACHE_PATH"); folder != "" {
		return folder
	}
	if home, err := os.UserHomeDir(); err == nil {
		old := filepath.Join(home, ".debuginfod_client_cache")
		if _, err := os.Stat(old); err == nil {
			return old
		}
	}
	// Without a home, as under systemd, the cache is root's own.
	base, err := os.UserCacheDir()
	if err != nil {
		base = "/var/cache"
	}
	return filepath.Join(base, "debuginfod_client")
}
