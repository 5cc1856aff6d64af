package diagnostics

import (
	"strings"
	"testing"
	"time"
)

func TestProgressIsShownAndErased(t *testing.T) {
	var terminal strings.Builder
	var asked int64
	askedTwice := make(chan struct{})
	count := func() int64 {
		if asked++; asked == 2 {
			close(askedTwice)
		}
		return asked
	}
	withProgress(&terminal, time.Millisecond, "%d done", count, func() { <-askedTwice })
	if got := terminal.String(); !strings.HasPrefix(got, eraseLine+"1 done"+eraseLine+"2 done") || !strings.HasSuffix(got, eraseLine) {
		t.Errorf("got %q", got)
	}
}

func TestQuickWorkShowsNoProgress(t *testing.T) {
	var terminal strings.Builder
	withProgress(&terminal, time.Hour, "%d done", func() int64 { return 0 }, func() {})
	if terminal.Len() > 0 {
		t.Errorf("got %q", terminal.String())
	}
}
