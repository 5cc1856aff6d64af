package checked

import (
	"sonde/lang/printf"
	"sonde/lang/types"
)

// Call is a use of an intrinsic. Its type is that of the result.
type Call struct {
	Typed
	Fn   Intrinsic
	Args []Expr

	// Each of these is set only where the intrinsic's comment names it.
	Map    *Map
	Var    *Var
	Format *printf.Format
	Text   string
	Space  types.Space
	Clock  types.Clock

	// Speculation, unless nil, is for an intrinsic that prints. It is a tuple of a bool and a uint64: whether to hold the event back, and under which key.
	Speculation Expr
	// Origin, unless nil, is for the same. It is a tuple of nsecs, pid, tid, comm and the name of the process.
	Origin Expr
}

// Intrinsic is an operation that needs code of its own. In the comments,
// arguments are uint64 unless said otherwise.
type Intrinsic string

// The current task and machine. None takes an argument unless said.
const (
	PID      Intrinsic = "pid" // in sonde's pid namespace
	TID      Intrinsic = "tid"
	InitPID  Intrinsic = "init_pid" // in the initial pid namespace
	InitTID  Intrinsic = "init_tid"
	ChildPID Intrinsic = "cpid" // only if there is a child
	GoID     Intrinsic = "goid"
	UID      Intrinsic = "uid"
	GID      Intrinsic = "gid"
	Comm     Intrinsic = "comm"
	CommOf   Intrinsic = "comm_of" // (pid)
	Task     Intrinsic = "curtask"
	Cgroup   Intrinsic = "cgroup"
	CPU      Intrinsic = "cpu"
	NUMANode Intrinsic = "numaid"
	Random   Intrinsic = "rand"
	Jiffies  Intrinsic = "jiffies"
	Nsecs    Intrinsic = "nsecs"   // of Clock
	Elapsed  Intrinsic = "elapsed" // nanoseconds since the run began

	// TaskWord is for a tasks probe. Word 0 is a goroutine's id, and TaskStateWords follow.
	TaskWord Intrinsic = "task_word" // (constant index)

	CgroupName Intrinsic = "cgroup_name" // (cgroup): the string that Text names
)

// TaskStateWords is the size of task_state in a tasks probe.
const TaskStateWords = 6

// The Text of a CgroupName, which is the builtin's own name.
const (
	ContainerID    = "container_id"
	ContainerName  = "container_name"
	ContainerImage = "container_image"
	PodName        = "pod_name"
	PodNamespace   = "pod_namespace"
	UnitName       = "unit_name"
)

// The probe, stacks and symbols.
const (
	ContextAddress Intrinsic = "ctx"          // the context's address as a number, for Load and Str
	ProbeName      Intrinsic = "probe"        // the String of the target that fired; only where there are several
	FuncAddress    Intrinsic = "func_address" // the target's address, in a user probe, a return probe or fentry
	CallID         Intrinsic = "call_id"
	ThreadPointer  Intrinsic = "thread_pointer"
	UStack         Intrinsic = "ustack" // the type has the mode and limit
	KStack         Intrinsic = "kstack"
	StackLen       Intrinsic = "stack_len"    // (a stack)
	USym           Intrinsic = "usym"         // (address)
	PerCPUAddress  Intrinsic = "percpu_kaddr" // ([cpu]): of the kernel variable Text; 0 if there is no such CPU
)

// Memory and strings. Lengths are cut to what the result's type holds.
const (
	Str          Intrinsic = "str"           // (address[, size]): a string in Space; size counts the NUL; without it, text that is too long fills the type and has no NUL
	Buf          Intrinsic = "buf"           // (address, length): bytes in Space
	Path         Intrinsic = "path"          // (a Tracked pointer to a struct path)
	ByteSwap     Intrinsic = "bswap"         // (an integer of the result's type)
	StrLen       Intrinsic = "strlen"        // (string)
	StrNCmp      Intrinsic = "strncmp"       // (string, string, constant n): 0 if the first n characters agree, else 1
	StrStr       Intrinsic = "strstr"        // (haystack, needle strings): the index, or -1
	StrConcat    Intrinsic = "str_concat"    // (string, string)
	MemCmp       Intrinsic = "memcmp"        // (two values that are not scalars, a constant n within both): the first differing bytes' difference
	SocketCookie Intrinsic = "socket_cookie" // (a Tracked pointer to a struct sock)
)

// Operations on Map. A key has the map's key type.
const (
	HasKey   Intrinsic = "has_key"   // (key)
	Find     Intrinsic = "find"      // (key): if it is present, stores in Var what MapGet would give, which has the type of Var
	Delete   Intrinsic = "delete"    // ([key]): whether it was present, unless the type is void
	MapLen   Intrinsic = "len"       // the number of keys
	Clear    Intrinsic = "clear"     // removes every key
	Zero     Intrinsic = "zero"      // zeroes every value
	PrintMap Intrinsic = "print_map" // (top, div): constants, 0 if not given
)

// Output. Arguments of a Format may be of any printable type.
const (
	Printf    Intrinsic = "printf"    // (arguments of Format)
	Errorf    Intrinsic = "errorf"    // likewise
	Warnf     Intrinsic = "warnf"     // likewise
	Cat       Intrinsic = "cat"       // likewise
	Debugf    Intrinsic = "debugf"    // likewise, at most 3 scalars or strings, to bpf_trace_printk
	System    Intrinsic = "system"    // likewise
	Print     Intrinsic = "print"     // (a value of any printable type)
	Time      Intrinsic = "time"      // prints the time in the strftime format Text
	Join      Intrinsic = "join"      // (address of an array of string pointers in Space), with the separator Text
	SkbOutput Intrinsic = "skboutput" // (a Tracked pointer to a struct sk_buff, length, offset), to the file Text
	Span      Intrinsic = "span"      // (name, a tuple of its start and its end, a record of details). It has an Origin
	Commit    Intrinsic = "commit"    // (key)
	Discard   Intrinsic = "discard"   // (key)
	Exit      Intrinsic = "exit"      // (status). A Return follows it
)

// Changes to the traced system.
const (
	Signal       Intrinsic = "signal"        // (number)
	SignalThread Intrinsic = "signal_thread" // (number)
	Override     Intrinsic = "override"      // (result)
	WriteUser    Intrinsic = "write_user"    // (address, a value that is not a scalar, length): whether it worked; length is cut to the value's size
	Unwatch      Intrinsic = "unwatch"       // (address)
)
