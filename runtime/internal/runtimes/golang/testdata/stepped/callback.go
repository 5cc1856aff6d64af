package main

// void relay(void);
import "C"

// run calls C, which calls Go, whose stack then moves.
func run() { C.relay() }

//export callback
func callback() { grow(8) }
