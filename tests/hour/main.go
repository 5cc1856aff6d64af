// Hour profiles a busy cgroup as a service would, and fails if sonde costs too much, grows, or loses samples.
// It needs root, and traces only processes that it starts. docs/performance.md has the method.
//
//	go run ./tests/hour [-for DURATION] [-starts N] [-hz N] [-keep FOLDER] SONDE
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	scrapeInterval = 15 * time.Second
	// leastScrapes gives each quarter of the run one.
	leastScrapes = 4
)

var hertz = 19

func main() {
	log.SetFlags(0)
	length := flag.Duration("for", time.Hour, "how long to profile, at least a minute")
	starts := flag.Int("starts", 20, "how many commands start each second")
	flag.IntVar(&hertz, "hz", hertz, "samples a second on each CPU; more show growth sooner")
	keep := flag.String("keep", "", "a folder that receives the profiles, and what sonde prints")
	flag.Parse()
	scrapes := int(*length / scrapeInterval)
	if flag.NArg() != 1 || scrapes < leastScrapes || *starts < 1 || hertz < 1 {
		log.Fatal("usage: go run ./tests/hour [-for DURATION] [-starts N] [-hz N] [-keep FOLDER] SONDE")
	}
	if err := run(flag.Arg(0), scrapes, *starts, *keep); err != nil {
		log.Fatal(err)
	}
	fmt.Println("every bound held")
}

func run(program string, scrapes, starts int, keep string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	c, err := newCrowd()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.close()) }()
	if err := c.start(starts); err != nil {
		return err
	}
	if keep == "" {
		keep = c.folder
	}
	s, err := startSonde(program, c.cgroup.Name(), keep)
	if err != nil {
		return err
	}
	defer s.kill()

	r := results{starts: starts, stacks: map[string]int64{}}
	fmt.Println(heading)
	for range scrapes {
		if err := r.scrape(ctx, s, c); err != nil {
			return errors.Join(err, context.Cause(ctx), errors.New(s.messages()))
		}
		fmt.Println(r.last())
	}
	if err := errors.Join(c.check(), s.interrupt()); err != nil {
		return err
	}
	return r.judge(s.messages())
}
