// The runtime is what is tested. The export links in its side of cgo.
package main

import "C"

//export callback
func callback() {}

func main() {}
