package server

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"sonde/runtime/internal/report"
	"sonde/tests/need"
)

// growing has one sample at the first look, and two from then on.
type growing struct {
	Source
	looks atomic.Uint64
}

func (g *growing) Recent() ([]*report.Map, error) {
	schema := &report.Schema{Name: "@", Keys: []report.Key{{Name: "comm"}, {Kind: report.UserStackKey}}}
	key := report.Tuple{report.String{Text: "</script><script>document.body.remove()</script>"}, &report.Stack{}}
	return []*report.Map{{Schema: schema, Rows: []report.Row{{Key: key, Value: report.Uint(min(g.looks.Add(1), 2))}}}}, nil
}

func TestTheFlameGraphStaysUpToDate(t *testing.T) {
	chromium, folder := need.Program(t, "chromium"), t.TempDir()
	token := filepath.Join(folder, "token")
	if err := os.WriteFile(token, []byte("sesame\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := Listen(Options{Address: ":0", Token: token})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	s.Serve(&growing{}, func(err error) { t.Error(err) })
	shown, err := exec.Command(chromium, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+folder, "--virtual-time-budget=12000",
		"--dump-dom", strings.Replace(s.URL(), "//", "//me:sesame@", 1)).Output()
	if err != nil {
		t.Fatal(err)
	}
	if got := regexp.MustCompile(`<div id="details">[^<]*`).Find(shown); string(got) != `<div id="details">@: 2 (100.00%)` {
		t.Errorf("the page shows %q", got)
	}
}
