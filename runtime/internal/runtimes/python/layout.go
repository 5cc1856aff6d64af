package python

// A Layout has the offsets and sizes in one version's structures, on a 64-bit machine.
// The comments give CPython's names. testdata/layout.c prints them from a build's headers.
type Layout struct {
	Minor uint8

	RuntimeInterpreters uint64 // _PyRuntimeState.interpreters.head
	InterpreterNext     uint16 // PyInterpreterState.next
	InterpreterThreads  uint16 // threads.head

	ThreadID     uint8 // PyThreadState.thread_id
	ThreadCFrame uint8 // cframe, or 0 if there is none
	ThreadFrame  uint8 // current_frame, or 0 if the cframe has it

	ThreadRootCFrame uint16 // root_cframe, which ends their chain and has no frame

	CFramePrevious uint8 // _PyCFrame.previous
	CFrameFrame    uint8 // current_frame

	FrameSize        uint8 // _PyInterpreterFrame, up to the last of these members
	FramePrevious    uint8 // previous
	FrameCode        uint8 // f_executable
	FrameInstruction uint8 // instr_ptr
	FrameOwner       uint8 // owner, or 0 if there is none
	FrameValues      uint8 // f_stackdepth, which like the next two only 3.10 has
	FrameTracedLine  uint8 // f_lineno
	FrameState       uint8 // f_state

	FrameStack     uint8 // localsplus, or in 3.10 f_valuestack, which points there
	FrameTop       uint8 // stacktop, an index in that, or from 3.14 stackpointer
	GeneratorFrame uint8 // PyGenObject.gi_iframe, or in 3.10 gi_frame, which points there
	GeneratorState uint8 // gi_frame_state, or 0 if the frame has it

	CodeSize           uint8 // the basic size of PyCodeObject, where its instructions start
	CodeName           uint8 // co_qualname, or in 3.10 co_name
	CodeFile           uint8 // co_filename
	CodeLines          uint8 // co_linetable
	CodeFirstLine      uint8 // co_firstlineno
	CodeFirstTraceable uint8 // _co_firsttraceable
	CodeVersion        uint8 // co_version, or 0 if there is none

	FunctionCode    uint8 // PyFunctionObject.func_code, which like the next is needed only in 3.11
	FunctionVersion uint8 // func_version

	ASCIISize   uint8 // PyASCIIObject
	UnicodeSize uint8 // PyCompactUnicodeObject
}

func layoutOf(minor uint8) (l Layout, known bool) {
	switch minor {
	case 10:
		l = Layout{
			RuntimeInterpreters: 32, InterpreterThreads: 8, ThreadID: 176, ThreadCFrame: 48, ThreadFrame: 24, CFramePrevious: 8,
			FrameSize: 109, FramePrevious: 24, FrameCode: 32, FrameInstruction: 96, FrameValues: 80, FrameTracedLine: 100, FrameState: 108,
			CodeSize: 176, CodeName: 112, CodeFile: 104, CodeLines: 120, CodeFirstLine: 40, ASCIISize: 48, UnicodeSize: 72,
			FrameStack: 64, FrameTop: 80, GeneratorFrame: 16,
		}
	case 11:
		l = Layout{
			RuntimeInterpreters: 40, InterpreterThreads: 16, ThreadID: 152, ThreadCFrame: 56, ThreadRootCFrame: 336, CFramePrevious: 16, CFrameFrame: 8,
			FrameSize: 70, FramePrevious: 48, FrameCode: 32, FrameInstruction: 56, FrameOwner: 69,
			CodeSize: 184, CodeName: 128, CodeFile: 112, CodeLines: 136, CodeFirstLine: 72, CodeFirstTraceable: 168,
			FunctionCode: 48, FunctionVersion: 128, ASCIISize: 48, UnicodeSize: 72,
			FrameStack: 72, FrameTop: 64, GeneratorFrame: 80, GeneratorState: 75,
		}
	case 12:
		l = Layout{
			RuntimeInterpreters: 40, InterpreterThreads: 72, ThreadID: 136, ThreadCFrame: 56, ThreadRootCFrame: 272, CFramePrevious: 8,
			FrameSize: 71, FramePrevious: 8, FrameInstruction: 56, FrameOwner: 70,
			CodeSize: 192, CodeName: 128, CodeFile: 112, CodeLines: 136, CodeFirstLine: 68, CodeFirstTraceable: 176, CodeVersion: 92,
			ASCIISize: 40, UnicodeSize: 56, FrameStack: 72, FrameTop: 64, GeneratorFrame: 72, GeneratorState: 67,
		}
	case 13:
		l = Layout{
			ThreadID: 152, ThreadFrame: 72, FrameSize: 71, FramePrevious: 8, FrameInstruction: 56, FrameOwner: 70,
			CodeSize: 200, CodeName: 128, CodeFile: 112, CodeLines: 136, CodeFirstLine: 68, CodeFirstTraceable: 184, CodeVersion: 92,
			ASCIISize: 40, UnicodeSize: 56, FrameStack: 72, FrameTop: 64, GeneratorFrame: 72, GeneratorState: 67,
		}
	case 14:
		l, _ = layoutOf(13)
		l.FrameSize, l.FrameOwner, l.FrameStack, l.CodeSize, l.CodeFirstTraceable = 75, 74, 80, 208, 192
	default:
		return l, false
	}
	l.Minor = minor
	return l, true
}
