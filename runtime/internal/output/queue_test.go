package output

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"sonde/runtime/internal/report"
	"sonde/runtime/internal/shell"
	"sonde/runtime/internal/sinks"
)

func newQueue(t *testing.T, results, messages io.Writer, buffering Buffering) *Queue {
	q := NewQueue(Options{Results: Destination{Writer: results, Format: sinks.Default}, Messages: messages, Buffering: buffering})
	t.Cleanup(func() { q.Close() })
	return q
}

func TestStalledReaderFillsTheQueueAndLosesNothingInIt(t *testing.T) {
	for _, buffering := range []Buffering{None, Line, Full} {
		reader, writer := io.Pipe()
		q := newQueue(t, writer, io.Discard, buffering)
		var want []byte
		for n := 0; !q.Full(); n++ {
			if len(want) > 2*batchBytes+bufferSize {
				t.Fatalf("%s: the queue has taken %d bytes", buffering, len(want))
			}
			line := fmt.Appendf(nil, "%100d\n", n)
			q.PutText(report.Printf, line)
			want = append(want, line...)
		}
		q.Send()
		got := make(chan []byte)
		go func() {
			all, _ := io.ReadAll(reader)
			got <- all
		}()
		<-q.Ready()
		if q.Full() {
			t.Errorf("%s: the queue is ready, but full", buffering)
		}
		q.Finish()
		if writer.Close(); !bytes.Equal(<-got, want) {
			t.Errorf("%s: the lines did not all come in order", buffering)
		}
	}
}

func TestResultsMessagesAndCommandsKeepTheirOrder(t *testing.T) {
	var both bytes.Buffer
	var command shell.Command
	command.AddCode([]byte("printf three; exit 4"))
	q := newQueue(t, &both, &both, Full)
	q.PutText(report.Printf, []byte("one\n"))
	q.Messagef("two")
	q.Send()
	q.System(&command)
	for q.Full() {
		<-q.Ready()
	}
	// The command has ended, and has nothing more to write.
	if got, want := both.String(), "one\ntwo\nthree\nERROR: command exited with code 4\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCommandsPastTheDeadlineAreCountedAndNotQueued(t *testing.T) {
	var out bytes.Buffer
	var command shell.Command
	command.AddCode([]byte("printf ran"))
	q := newQueue(t, &out, &out, Line)
	q.System(&command)
	q.commands.passed.Store(true)
	q.Wait()
	if q.System(&command); q.commandRuns || len(q.filling.items) > 0 {
		t.Error("a late command was queued")
	}
	if skipped := q.LiftCommandDeadline(); skipped != 2 {
		t.Errorf("%d commands were skipped", skipped)
	}
	q.System(&command)
	if q.Flush(); out.String() != "ran\n" {
		t.Errorf("got %q", out.String())
	}
}

func TestWriteErrorEndsTheRun(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	for _, buffering := range []Buffering{None, Line, Full} {
		q := newQueue(t, full, io.Discard, buffering)
		q.PutText(report.Printf, make([]byte, bufferSize+1))
		q.Send()
		if q.Wait(); q.Err() == nil {
			t.Errorf("%s: no error", buffering)
		}
	}
}

func TestPacketsMakeACaptureFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.pcap")
	q := newQueue(t, io.Discard, io.Discard, Line)
	capture, err := q.OpenCapture(path)
	if err != nil {
		t.Fatal(err)
	}
	q.Packet(capture, time.Now(), 1500, []byte("abc"))
	if q.Finish(); q.Err() != nil {
		t.Fatal(q.Err())
	}
	got, err := os.ReadFile(path)
	header, rest := "\x4d\x3c\xb2\xa1\x02\x00\x04\x00", "\x03\x00\x00\x00\xdc\x05\x00\x00abc"
	if err != nil || len(got) != 24+16+3 || string(got[:8]) != header || got[20] != rawIP || string(got[32:]) != rest {
		t.Errorf("got %q, %v", got, err)
	}
}
