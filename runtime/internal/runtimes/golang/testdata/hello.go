package main

//go:noinline
func hidden() { println("line 4") }

func main() { hidden() }
