package main

//go:noinline
func leaf(n int) int { return n + 1 }

//go:noinline
func small(n int) int { return leaf(n) + 1 }

//go:noinline
func large(n int) int {
	var table [4096]int
	table[n] = small(n)
	return table[n/2]
}

func main() { large(1) }
