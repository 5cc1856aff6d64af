// Package output does all that may wait for the world outside: it gives reports to the sink, runs
// the commands of system(), reads the files of cat() and writes captured packets.
//
// That work is queued, and done in order. The queue is two batches: the event loop fills one, while
// a goroutine works through the other. When both are full the loop leaves events in the kernel's
// buffer, which counts those that it cannot take. So a slow reader costs counted losses, and no memory.
package output

import (
	"cmp"
	"io"
	"time"

	"sonde/runtime/internal/report"
	"sonde/runtime/internal/sinks"
)

// Buffering says when results are written. It is spelt as for -B.
type Buffering string

// The kinds of buffering. The zero Buffering means Line.
const (
	// None writes after each event.
	None Buffering = "none"
	// Line writes after each batch of events, which is as soon as there is nothing else to do.
	Line Buffering = "line"
	// Full writes when the buffer is full.
	Full Buffering = "full"
)

// A Destination is a stream, and the format that it gets.
type Destination struct {
	Writer   io.Writer
	Format   *sinks.Format
	Terminal bool
}

// Options say where a run's output goes.
type Options struct {
	Results Destination
	// Messages takes all that is no result, and MessagesTerminal is set if it is a terminal.
	Messages         io.Writer
	MessagesTerminal bool
	Buffering        Buffering
	// Subject is that of sinks.Streams.
	Subject string
	// Commit, unless nil, is called by whoever writes, after all that comes before a Send.
	Commit func(hasResults bool) error
	// Series, unless nil, is the Writer of the results, and takes each window as a file of its own.
	Series interface {
		Begin(start time.Time)
		End() error
	}
}

// A Queue is for one goroutine. Only the methods that say so wait for the output.
type Queue struct {
	Options
	// writer and spare are the other goroutine's while done is not nil. It closes that as it ends.
	writer         *writer
	filling, spare *batch
	done           chan struct{}

	// joinsLines is set if nothing shows where the text of one printf ends, so that a run of them can be one item.
	joinsLines bool
	// unsent is set if anything has come since the last Send, and commandRuns until a command has ended.
	unsent, commandRuns bool
	commands            commandDeadline
	captures            map[string]*Capture
	err                 error
}

type batch struct {
	items []item
	// texts has those of the items, end to end.
	texts []byte
	// bytes is about how much memory the batch holds on to.
	bytes int
}

// An item is a report, a task, the bytes of a printed value that has a layout, or else the text of an event.
type item struct {
	report  report.Report
	task    func(*writer) error
	layout  *report.Layout
	call    report.Call
	textEnd int32
}

func (i *item) isPrintf() bool {
	return i.report == nil && i.task == nil && i.layout == nil && i.call == report.Printf
}

const (
	batchBytes, smallBatchBytes = 256 << 10, 4 << 10
	// itemBytes is the size of an item, and objectBytes a guess at what its report or task adds to that.
	itemBytes, objectBytes = 40, 256
)

// NewQueue opens the sink. It starts no goroutine until there is work.
func NewQueue(options Options) *Queue {
	return &Queue{
		Options: options, writer: newWriter(options), filling: &batch{}, spare: &batch{}, captures: map[string]*Capture{},
		joinsLines: options.Results.Format.IsText() && cmp.Or(options.Buffering, Line) == Line,
	}
}

// TextStyle returns how values must be spelt in the text of an event.
func (o *Options) TextStyle() report.Style {
	if format := o.Results.Format; !format.StacksOnly {
		return report.Style{Terminal: o.Results.Terminal && !format.Records && !format.Timeline}
	}
	return report.Style{Terminal: o.MessagesTerminal}
}

// PutText queues a copy of an event's text.
func (q *Queue) PutText(call report.Call, text []byte) {
	b := q.filling
	b.addText(text)
	if last := len(b.items) - 1; q.joinsLines && call == report.Printf && last >= 0 && b.items[last].isPrintf() {
		b.items[last].textEnd = int32(len(b.texts))
		b.bytes += len(text)
		return
	}
	q.add(item{call: call, textEnd: int32(len(b.texts))}, len(text))
}

// PutPacked queues the print of a copy of a value.
func (q *Queue) PutPacked(layout *report.Layout, value []byte) {
	q.filling.addText(value)
	q.add(item{layout: layout, textEnd: int32(len(q.filling.texts))}, len(value))
}

func (b *batch) addText(text []byte) {
	if len(b.texts) > smallBatchBytes && cap(b.texts) < batchBytes { // Growing by steps would leave garbage.
		b.texts = append(make([]byte, 0, batchBytes+bufferSize), b.texts...)
	}
	b.texts = append(b.texts, text...)
}

// Put queues a report that holds on to about so many bytes.
func (q *Queue) Put(r report.Report, bytes int) { q.add(item{report: r}, objectBytes+bytes) }

// Messagef queues a line that is no result.
func (q *Queue) Messagef(format string, args ...any) {
	q.do(0, func(w *writer) error {
		w.Messagef(format, args...)
		return nil
	})
}

func (q *Queue) do(bytes int, task func(*writer) error) { q.add(item{task: task}, objectBytes+bytes) }

func (q *Queue) add(i item, bytes int) {
	q.filling.items = append(q.filling.items, i)
	q.filling.bytes += itemBytes + bytes
	q.unsent = true
}

// Full reports whether the next event must wait: for room, or for a command whose effects it may show.
func (q *Queue) Full() bool {
	if q.filling.bytes < batchBytes && !q.commandRuns && q.Buffering != None {
		return false
	}
	q.handOver()
	q.commandRuns = q.commandRuns && q.done != nil
	return q.commandRuns || q.filling.bytes >= batchBytes
}

// Send ends a batch of events, and has it written as the buffering says.
func (q *Queue) Send() {
	if q.unsent {
		q.do(0, (*writer).commitBatch)
		q.unsent = false
	}
	q.handOver()
}

// Ready returns a channel that is closed once it is worth calling Full or Send again. It is nil if neither has left work.
func (q *Queue) Ready() <-chan struct{} {
	if len(q.filling.items) == 0 && !q.commandRuns {
		return nil
	}
	return q.done
}

// handOver starts a goroutine on what has been queued, unless the last is still at work.
func (q *Queue) handOver() {
	if q.done != nil {
		select {
		case <-q.done:
			q.done = nil
			q.Fail(q.writer.err)
		default:
			return
		}
	}
	if len(q.filling.items) == 0 {
		return
	}
	full, done := q.filling, make(chan struct{})
	q.filling, q.spare, q.done = q.spare, full, done
	go func() {
		defer close(done)
		q.writer.work(full)
	}()
}

// Wait returns when all that is queued has been done. It does the last of that itself.
func (q *Queue) Wait() {
	if q.done != nil {
		<-q.done
	}
	q.done, q.commandRuns = nil, false
	q.writer.work(q.filling)
	q.Fail(q.writer.err)
}

// Sync ends a batch of events, and waits until it is written as the buffering says.
func (q *Queue) Sync() {
	q.do(0, (*writer).endBatch)
	q.Wait()
}

// Flush waits until all results are written, whatever the buffering.
func (q *Queue) Flush() {
	q.do(0, (*writer).flush)
	q.Wait()
}

// WriteApart writes some reports to a sink of their own, after the results so far, and waits for that.
func (q *Queue) WriteApart(to Destination, reports ...report.Report) error {
	q.Flush()
	w := newWriter(Options{Results: to, Messages: q.Messages, Subject: q.Subject})
	for _, r := range reports {
		w.sink.Write(r)
	}
	return cmp.Or(w.sink.EndWindow(), w.flush())
}

// StartWindow comes before all that belongs to a window of --every.
func (q *Queue) StartWindow(start time.Time) {
	if q.Series != nil {
		q.do(0, func(*writer) error {
			q.Series.Begin(start)
			return nil
		})
	}
}

// EndWindow has the sink write all that it holds.
func (q *Queue) EndWindow() { q.do(0, (*writer).endWindow) }

// Finish writes the last of the output, and waits for that.
func (q *Queue) Finish() {
	q.EndWindow()
	q.Flush()
	for _, c := range q.captures {
		q.Fail(c.flush())
	}
}

// Close waits for what is being written, drops the rest, and closes the captures.
func (q *Queue) Close() (err error) {
	if q.done != nil {
		<-q.done
	}
	for _, c := range q.captures {
		err = cmp.Or(err, c.file.Close())
	}
	return err
}

// Fail keeps the first error, which ends the run.
func (q *Queue) Fail(err error) { q.err = cmp.Or(q.err, err) }

// Err returns the first failure that is known so far, such as a write error.
func (q *Queue) Err() error { return q.err }

// HasResults waits for the queue, and reports whether an event or a row has gone to the results.
func (q *Queue) HasResults() bool {
	q.Wait()
	return q.writer.hasResults
}

// IsEmpty waits for the queue, and reports whether a profile has no stack, or another run has had nothing to say at all.
func (q *Queue) IsEmpty() bool {
	return !q.HasResults() && (q.Results.Format.StacksOnly || !q.writer.hasOtherOutput)
}
