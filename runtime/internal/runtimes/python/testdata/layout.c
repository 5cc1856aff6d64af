/* Prints a python.Layout as JSON, from the headers of one build. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define SHOW(name, value) printf("\"%s\": %zu, ", #name, (size_t)(value))
#define MEMBER(name, type, member) SHOW(name, offsetof(type, member))

/* What the walker takes to be the same in every version. */
_Static_assert(offsetof(PyObject, ob_type) == 8 && offsetof(PyTypeObject, tp_basicsize) == 32, "objects");
_Static_assert(offsetof(PyVarObject, ob_size) == 16 && offsetof(PyBytesObject, ob_sval) == 32, "bytes");
_Static_assert(offsetof(PyASCIIObject, length) == 16 && offsetof(PyASCIIObject, state) == 32, "strings");
_Static_assert(offsetof(PyThreadState, prev) == 0 && offsetof(PyThreadState, next) == 8, "threads");
_Static_assert(offsetof(PyThreadState, interp) == 16, "threads");
_Static_assert(offsetof(PyTypeObject, tp_name) == 24 && offsetof(PyTypeObject, tp_base) == 256, "types");
_Static_assert(offsetof(PyDictObject, ma_keys) == 32 && offsetof(PyDictObject, ma_values) == 40, "dictionaries");
_Static_assert(offsetof(PySetObject, mask) == 32 && offsetof(PySetObject, table) == 40, "sets");
_Static_assert(offsetof(PyWeakReference, wr_object) == 16, "weak references");

int main(void)
{
	printf("{");
	MEMBER(RuntimeInterpreters, _PyRuntimeState, interpreters.head);
	MEMBER(InterpreterNext, PyInterpreterState, next);
	MEMBER(ThreadID, PyThreadState, thread_id);
	MEMBER(CodeFile, PyCodeObject, co_filename);
	MEMBER(CodeLines, PyCodeObject, co_linetable);
	MEMBER(CodeFirstLine, PyCodeObject, co_firstlineno);
	SHOW(ASCIISize, sizeof(PyASCIIObject));
	SHOW(UnicodeSize, sizeof(PyCompactUnicodeObject));
#if PY_MINOR_VERSION == 10
	MEMBER(InterpreterThreads, PyInterpreterState, tstate_head);
	MEMBER(ThreadCFrame, PyThreadState, cframe);
	MEMBER(ThreadFrame, PyThreadState, frame);
	MEMBER(CFramePrevious, CFrame, previous);
	MEMBER(FramePrevious, PyFrameObject, f_back);
	MEMBER(FrameCode, PyFrameObject, f_code);
	MEMBER(FrameInstruction, PyFrameObject, f_lasti);
	MEMBER(FrameValues, PyFrameObject, f_stackdepth);
	MEMBER(FrameTracedLine, PyFrameObject, f_lineno);
	MEMBER(FrameState, PyFrameObject, f_state);
	SHOW(FrameSize, offsetof(PyFrameObject, f_state) + sizeof(PyFrameState));
	_Static_assert(FRAME_EXECUTING == 0 && sizeof(PyFrameState) == 1, "states");
	SHOW(CodeSize, sizeof(PyCodeObject));
	MEMBER(CodeName, PyCodeObject, co_name);
	MEMBER(FrameStack, PyFrameObject, f_valuestack);
	MEMBER(FrameTop, PyFrameObject, f_stackdepth);
	MEMBER(GeneratorFrame, PyGenObject, gi_frame);
	_Static_assert(offsetof(PyCodeObject, co_code) == 48, "bytecode");
#else
	MEMBER(FrameStack, _PyInterpreterFrame, localsplus);
#if PY_MINOR_VERSION >= 14
	MEMBER(FrameTop, _PyInterpreterFrame, stackpointer);
	_Static_assert(offsetof(_PyThreadStateImpl, asyncio_tasks_head) < 1 << 10, "a thread's tasks");
	_Static_assert(offsetof(PyInterpreterState, asyncio_tasks_head) < 16 << 10, "an interpreter's tasks");
#else
	MEMBER(FrameTop, _PyInterpreterFrame, stacktop);
#endif
	MEMBER(GeneratorFrame, PyGenObject, gi_iframe);
	MEMBER(GeneratorState, PyGenObject, gi_frame_state);
	MEMBER(InterpreterThreads, PyInterpreterState, threads.head);
	MEMBER(FramePrevious, _PyInterpreterFrame, previous);
	MEMBER(FrameOwner, _PyInterpreterFrame, owner);
	SHOW(FrameSize, offsetof(_PyInterpreterFrame, owner) + 1);
	MEMBER(CodeSize, PyCodeObject, co_code_adaptive);
	MEMBER(CodeName, PyCodeObject, co_qualname);
	MEMBER(CodeFirstTraceable, PyCodeObject, _co_firsttraceable);
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
	MEMBER(ThreadCFrame, PyThreadState, cframe);
	MEMBER(ThreadRootCFrame, PyThreadState, root_cframe);
	MEMBER(CFramePrevious, _PyCFrame, previous);
	MEMBER(CFrameFrame, _PyCFrame, current_frame);
	MEMBER(FrameCode, _PyInterpreterFrame, f_code);
	MEMBER(FrameInstruction, _PyInterpreterFrame, prev_instr);
#elif PY_MINOR_VERSION >= 13
	MEMBER(ThreadFrame, PyThreadState, current_frame);
	MEMBER(FrameCode, _PyInterpreterFrame, f_executable);
	MEMBER(FrameInstruction, _PyInterpreterFrame, instr_ptr);
#endif
#if PY_MINOR_VERSION >= 11
	_Static_assert(sizeof(_PyRuntimeState) >= 65536, "static strings");
#endif
#if PY_MINOR_VERSION == 11
	MEMBER(FunctionCode, PyFunctionObject, func_code);
	MEMBER(FunctionVersion, PyFunctionObject, func_version);
	_Static_assert(offsetof(_PyInterpreterFrame, f_func) == 0 && offsetof(_PyInterpreterFrame, f_locals) == 24, "frames");
#elif PY_MINOR_VERSION >= 12
	MEMBER(CodeVersion, PyCodeObject, co_version);
#endif
	printf("\"Minor\": %d}\n", PY_MINOR_VERSION);
}
