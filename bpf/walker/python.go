package walker

type (
	// PythonBuild tells c/python.h where a build of CPython keeps things.
	PythonBuild = walkerPythonBuild
	// TextHeader describes a piece of a Python code object.
	TextHeader = walkerTextHeader
)

// The parts of a code object.
const (
	TextName  = uint8(walkerTextPartTEXT_NAME)
	TextFile  = uint8(walkerTextPartTEXT_FILE)
	TextLines = uint8(walkerTextPartTEXT_LINES)
)

// The codes of c/shared.h and c/rules.h.
const (
	framePython = 2

	ruleKindMask      = 15
	ruleSP            = 1
	ruleBP            = 2
	ruleRealigned     = 6
	ruleInterpreterSP = 13
)

// IsPython reports whether a frame is of Python code. Its File is then the code object's identity,
// its Offset the index of an instruction, and its Address a place in the native frame that runs it.
func (f Frame) IsPython() bool { return f.Exact == framePython }

// MarkInterpreter has walks look for Python frames in the code between two offsets.
func (t Table) MarkInterpreter(start, end uint64) {
	for i := range t.Rows {
		row := &t.Rows[i]
		if uint64(row.Offset) < start || uint64(row.Offset) >= end {
			continue
		}
		switch row.Rule & ruleKindMask {
		case ruleSP, ruleBP:
			row.Rule += ruleInterpreterSP - ruleSP
		case ruleRealigned:
			row.Rule = 0 // it has no such kind, so user space finishes the walk
		}
	}
}

// AddPython tells the kernel that the file with this key is an interpreter.
func (w *Walker) AddPython(key uint64, build PythonBuild) error {
	builds, err := w.loader.Map(walkerMapSondePythons)
	if err == nil {
		err = builds.Put(key, &build)
	}
	if err != nil {
		return err
	}
	return w.changeExchange(func(exchange *walkerExchange) { exchange.HavePython = 1 })
}

// HintPython gives an address in the interpreter of the processes whose first stack starts at
// stackStart. A snapshot needs it if the interpreter is a library that no walk in the kernel has reached.
func (w *Walker) HintPython(stackStart, address uint64) error {
	hints, err := w.loader.Map(walkerMapSondePythonHints)
	if err != nil {
		return err
	}
	return hints.Put(uint32(stackStart/16)%hints.MaxEntries(), address)
}
