package otlp

import (
	"bytes"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"sonde/runtime/internal/report"
)

// A collector gives its replies in turn, and then takes everything.
type collector struct {
	replies []reply

	mu       sync.Mutex
	requests []request
}

type reply struct {
	status           int
	retryAfter, body string
}

type request struct {
	*http.Request
	body []byte
	at   time.Time
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.requests = append(c.requests, request{r, body, time.Now()}); len(c.requests) <= len(c.replies) {
		next := c.replies[len(c.requests)-1]
		w.Header().Set("Retry-After", next.retryAfter)
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(next.status)
		_, _ = io.WriteString(w, next.body)
	}
}

func (c *collector) start(t *testing.T) (url string) {
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	return server.URL
}

// stacks is a Source with only those.
type stacks []*report.Map

func (stacks) Metrics() ([]*report.Map, error)      { return nil, nil }
func (s stacks) NewSamples() ([]*report.Map, error) { return s, nil }

// run is a whole one that prints some text. It returns the warnings.
func run(t *testing.T, url string, source stacks, text string) string {
	t.Helper()
	t.Setenv("OTEL_METRICS_EXPORTER", "none")
	var warnings []string
	p, err := New(url, func(message string) { warnings = append(warnings, message) })
	if err != nil {
		t.Fatal(err)
	}
	p.Printf([]byte(text))
	p.Start(source)
	<-p.Finish()
	p.ReportLosses()
	return strings.ReplaceAll(strings.Join(warnings, "\n"), url, "URL")
}

func TestRetries(t *testing.T) {
	const failed, lost = "Cannot send logs to URL/v1/logs: ", "\nThe collector did not take 2 lines"
	for name, test := range map[string]struct {
		replies []reply
		tries   int
		want    string
	}{
		"taken":     {nil, 1, ""},
		"busy":      {[]reply{{status: 429}, {status: 502}}, 3, failed + "it answers 429 Too Many Requests"},
		"down":      {[]reply{{status: 503}, {status: 504}}, 3, failed + "it answers 503 Service Unavailable"},
		"refused":   {[]reply{{status: 400, body: "\x08\x03\x12\x04bad\x1b"}}, 1, failed + `it answers 400 Bad Request: bad\x1b` + lost},
		"broken":    {[]reply{{status: 500, body: "<html>"}}, 1, failed + "it answers 500 Internal Server Error" + lost},
		"moved":     {[]reply{{status: 307}}, 1, failed + "it answers 307 Temporary Redirect" + lost},
		"not taken": {[]reply{{status: 404}}, 1, failed + "it answers 404 Not Found. If it takes no logs, set OTEL_LOGS_EXPORTER=none" + lost},
		"in part": {
			[]reply{{status: 200, body: "\x0a\x07\x12\x03old\x08\x01"}}, 1, failed + "it has rejected 1 lines: old\nThe collector did not take 1 lines",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := &collector{replies: test.replies}
			if got := run(t, c.start(t), nil, "one\ntwo\n"); got != test.want || len(c.requests) != test.tries {
				t.Errorf("%d tries, and %q", len(c.requests), got)
			}
			if !bytes.Equal(c.requests[0].body, c.requests[len(c.requests)-1].body) {
				t.Error("a retry differs from the first try")
			}
		})
	}
}

func TestRetryAfterHoldsEvenAtTheEnd(t *testing.T) {
	c := &collector{replies: []reply{{status: 429, retryAfter: "1"}}}
	run(t, c.start(t), nil, "line\n")
	if waited := c.requests[1].at.Sub(c.requests[0].at); waited < time.Second {
		t.Errorf("it waited %v", waited)
	}
	if wait := retryAfter(time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)); wait.Round(time.Hour) != time.Hour {
		t.Errorf("a date gave %v", wait)
	}
}

func TestEachLineIsSentOrCounted(t *testing.T) {
	const printed = 10_000
	c, line := &collector{}, "<"+strings.Repeat("x", 1024-lineBytes-2)+">"
	warnings, sent := run(t, c.start(t), nil, strings.Repeat(line+"\n", printed)), 0
	for _, r := range c.requests {
		sent += bytes.Count(r.body, []byte(line))
	}
	if sent != 8192 || warnings != "The collector did not take 1808 lines" {
		t.Errorf("%d were sent, and %q", sent, warnings)
	}
}

func TestALargeProfileIsSplit(t *testing.T) {
	m := &report.Map{Schema: &report.Schema{Name: "@", Keys: []report.Key{{Kind: report.UserStackKey}}}, Refused: 7}
	m.Rows = slices.Repeat([]report.Row{{Key: &report.Stack{}, Value: report.Int(1)}}, batchStacks+1)
	c := &collector{replies: []reply{{status: 200}, {status: 400}}}
	warnings := run(t, c.start(t), stacks{m}, "")
	if len(c.requests) != 2 || !strings.Contains(warnings, "lacks 7 updates") || !strings.HasSuffix(warnings, "did not take 1 rows of profiles") {
		t.Errorf("%d requests, and %q", len(c.requests), warnings)
	}
}

func TestVariables(t *testing.T) {
	c := &collector{}
	server := httptest.NewTLSServer(c)
	defer server.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	encoded := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := os.WriteFile(authority, []byte("\ufeff"+strings.ReplaceAll(string(encoded), "\n", "\r\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", authority)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL+"/otlp/?tenant=1")
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "unused=1")
	t.Setenv("OTEL_EXPORTER_OTLP_LOGS_HEADERS", " authorization = Basic%20a+b== ,")
	t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0")
	warnings := run(t, FromEnvironment, nil, "line\n")
	t.Setenv("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT", server.URL+"/own")
	if warnings += run(t, FromEnvironment, nil, "line\n"); warnings != "" {
		t.Fatal(warnings)
	}
	first := c.requests[0]
	got := []string{first.URL.String(), first.Header.Get("Authorization"), first.Header.Get("Unused"), c.requests[1].URL.String()}
	if !slices.Equal(got, []string{"/otlp/v1/logs?tenant=1", "Basic a+b==", "", "/own"}) {
		t.Errorf("got %q", got)
	}
}

func TestAWrongVariableIsNamedAndNotQuoted(t *testing.T) {
	for _, setting := range []string{
		"OTEL_EXPORTER_OTLP_HEADERS=secret", "OTEL_EXPORTER_OTLP_HEADERS=key=secret%0a", "OTEL_EXPORTER_OTLP_HEADERS=Authorization: secret==",
		"OTEL_EXPORTER_OTLP_LOGS_TIMEOUT=5s", "OTEL_METRIC_EXPORT_INTERVAL=0", "OTEL_EXPORTER_OTLP_COMPRESSION=zstd", "OTEL_EXPORTER_OTLP_CERTIFICATE=/dev/null",
	} {
		t.Run(setting, func(t *testing.T) {
			name, value, _ := strings.Cut(setting, "=")
			t.Setenv(name, value)
			if _, err := New(FromEnvironment, nil); err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "secret") {
				t.Errorf("got %v", err)
			}
		})
	}
}
