package diagnostics

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestProgressIsShownAndErased(t *testing.T) {
	var terminal strings.Builder
	var asked int64
	askedTwice := make(chan struct{})
	text := func() string {
		if asked++; asked == 2 {
			close(askedTwice)
		}
		return fmt.Sprint(asked, " done")
	}
	done := new(progressLine).show(&terminal, time.Millisecond, text)
	<-askedTwice
	done()
	if got := terminal.String(); !strings.HasPrefix(got, "1 done (") || !strings.Contains(got, eraseLine+"2 done") || !strings.HasSuffix(got, eraseLine) {
		t.Errorf("got %q", got)
	}
}

func TestQuickWorkShowsNoProgress(t *testing.T) {
	var terminal strings.Builder
	new(progressLine).show(&terminal, time.Hour, func() string { return "busy" })()
	if terminal.Len() > 0 {
		t.Errorf("got %q", terminal.String())
	}
}
