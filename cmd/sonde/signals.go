package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// signalStatus is the status that a shell gives a process that died of the signal.
func signalStatus(s syscall.Signal) int { return 128 + int(s) }

// repeatDelay tells a second signal from a copy of the first: timeout(1) sends one to the
// process and then one to its group.
const repeatDelay = 100 * time.Millisecond

// endRequests returns a channel for the signals that ask for a run to end.
func endRequests(more ...os.Signal) <-chan os.Signal {
	requests := make(chan os.Signal, 1)
	signal.Notify(requests, append(more, syscall.SIGTERM)...)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(requests, syscall.SIGHUP)
	}
	return requests
}

// exitAtNextSignal is for a run that is over, whether or not a signal has ended it.
func exitAtNextSignal() {
	requests := endRequests(syscall.SIGINT)
	go func() { os.Exit(signalStatus((<-requests).(syscall.Signal))) }()
}

// untilEnd returns a context that is done when a signal asks for the run to end. At a second
// signal sonde exits at once, and the kernel removes the probes and the child.
func untilEnd(more ...os.Signal) (context.Context, context.CancelFunc) {
	requests := endRequests(more...)
	// A write to a closed pipe then fails, and the run can end in order.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	ctx, end := context.WithCancel(context.Background())
	go func() {
		<-requests
		first := time.Now()
		end()
		for request := range requests {
			if time.Since(first) > repeatDelay {
				os.Exit(signalStatus(request.(syscall.Signal)))
			}
		}
	}()
	return ctx, end
}
