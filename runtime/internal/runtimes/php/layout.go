package php

// A Layout has the offsets that differ between releases, on a 64-bit machine.
// testdata/layout.c prints them from a build's headers.
type Layout struct {
	CurrentCall      uint64 // zend_executor_globals.current_execute_data
	InstructionCount uint8  // zend_op_array.last
	Instructions     uint8  // opcodes
	File             uint8  // filename
	FirstLine        uint8  // line_start
	Handler          uint8  // zend_internal_function.handler
}

// layoutOf takes ZEND_MODULE_API_NO. All releases with one number load the same extensions, so they have one layout.
func layoutOf(api string) (l Layout, known bool) {
	switch api {
	case "20210902": // 8.1
		return Layout{488, 68, 72, 144, 152, 56}, true
	case "20220829": // 8.2
		return Layout{488, 80, 88, 152, 160, 72}, true
	case "20230831": // 8.3
		return Layout{488, 76, 80, 144, 152, 72}, true
	case "20240924": // 8.4
		return Layout{488, 96, 104, 168, 176, 88}, true
	case "20250925": // 8.5
		return Layout{512, 96, 104, 168, 176, 88}, true
	}
	return l, false
}
