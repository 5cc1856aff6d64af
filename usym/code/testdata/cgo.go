package main

// static int twice(int n) { return 2 * n; }
import "C"

func main() { println(C.twice(1), C.GoString(nil)) }
