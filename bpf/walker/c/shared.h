/* Layouts and codes that user space shares. bpf2go makes Go types of them. */
#pragma once

#include "base.h"

#define MAX_DEPTH 1024
#define MIN_PAGE_SIZE 4096 /* every size of page is a multiple, so a read within so much stays in one */
#define MAX_REGISTERS 32
#define MAX_RUNTIMES 16 /* they are numbered from 1 */
#define MAX_RETURNS 64 /* the kernel's limit on nested uretprobes */

#define PROVISIONAL (1ULL << 63)
#define DEPTH_SHIFT 52
#define HASH_MASK ((1ULL << DEPTH_SHIFT) - 1)

#define VDSO_KEY 1
#define ANONYMOUS_DATA_KEY 2

enum mode { MODE_AUTO, MODE_USER, MODE_FP };

/* How a walk ended. Each has a counter. A stack with no frames has its outcome for an identity. */
enum outcome {
	NO_SPACE, /* a kernel thread, or a task that has let go of its memory */
	WHOLE,
	CUT, /* at the N of ustack(N) */
	TOO_DEEP,
	KERNEL_LIMIT, /* kernel.perf_event_max_stack */
	UNREADABLE,
	NO_RULES,
	IN_EXECVE,
	NO_REGISTERS,
	NOT_64_BIT,
	NO_SCRATCH,
	NO_ROOM, /* for a snapshot */
	THREAD_RUNNING, /* when a threads probe came to it */
	FRAMES_MISSING, /* an interpreter's; the native ones are whole */
	/* With these, user space finishes the walk from a snapshot. */
	ASK_TABLE,
	ASK_RULE,
	ASK_MAPPING,
	ASK_ALWAYS,
	ASK_THREAD, /* the snapshot has no memory: see threads.h */
	/* These count other things. */
	UNSENT,
	RULE_SEARCHES,
	COUNTERS,
	/* These are no ends. */
	WALKING = COUNTERS,
	AWAITS_STEP,
	SEEKS_COMPILER,
	IN_SEGMENT,
};

/* Each interpreter has these counters too, after those above. */
enum runtime_counter { LISTS, EMPTY_LISTS, BROKEN_LISTS, STACKS_LACKING, RUNTIME_COUNTERS };

enum record_kind {
	USER_STACK,
	KERNEL_STACK,
	USER_SYMBOL,
	SNAPSHOT_MEMORY,
	SNAPSHOT_REGISTERS,
	SNAPSHOT_FRAMED,
	SNAPSHOT_LISTED,
	RUNTIME_RECORD,
};

/* In a runtime's frame, the file and the offset are whatever names its code and its place there. */
struct frame {
	u64 address;
	u64 file;   /* its key, or 0 for code with no file */
	u32 offset; /* of the address, in the file */
	u16 exact;  /* 0 for a return address; in a runtime's list, an entry_kind */
	u16 runtime; /* 0 for a native frame */
};

/* What a runtime's list holds. runtime.h has a function that makes each. */
enum entry_kind {
	ENTRY_ANCHORED,
	ENTRY_GROUPED,
	ENTRY_GROUP_END, /* the address is its floor */
	ENTRY_SEGMENT, /* the walk arrives with sp less than the offset above the address; the file is the fp to go on with */
	ENTRY_IN_SEGMENT,
	ENTRY_SEGMENT_END, /* the walk goes on with the address for sp, and the file for pc; the offset says that the list is partial */
	ENTRY_CODE_RULE,   /* code from the address up to the file has the offset for its rule */
	ENTRY_CALLED_CODE, /* likewise, and the rule gives its frames' least size. In a stack, it is one of those frames */
	ENTRY_POSSIBLE,    /* the frame that there is if the walk comes to the address; a code rule for that follows */
};

/* The offset of an ENTRY_GROUP_END: what it means if the groups and the calls of the interpreter's loop differ in number. */
enum group_flags {
	GROUP_MAY_BE_IDLE = 1, /* with too few calls: if it is the innermost it is left out, and else the stack is marked */
	GROUP_DOUBTFUL = 2,    /* with too many: one that has lost its group may lie beyond it, so the stack is marked */
};

/* Frames follow. With a provisional identity, it is the last record of a snapshot. */
struct stack_header {
	enum record_kind kind;
	enum outcome outcome;
	u64 identity;
	u64 time;
	u64 stamp; /* of the process's perf map, or 0: see generated.h */
	u64 probe_address; /* where the task was, which in a uprobe gives away the load address */
	u64 space; /* the id of the address space */
	u32 pid;
	u32 probe;
	u32 depth;
	u16 limit;    /* 0 for the default */
	u8 addresses; /* whether the identity covers them */
	u8 runtime;   /* whose frames are missing */
};

/* At most a page of bytes follows. With SNAPSHOT_FRAMED they are return addresses. With SNAPSHOT_LISTED, frames follow. */
struct memory_header {
	enum record_kind kind;
	u32 size;
	u64 identity;
	u64 address;
};

/* At most a page follows, which is a piece of one part of what names some code. */
struct runtime_header {
	enum record_kind kind;
	u8 runtime, part;
	u16 piece;
	u64 code;
	u64 unused;
};

_Static_assert(sizeof(struct runtime_header) == sizeof(struct memory_header), "both lie right before the window");

/* A file that user space has found to be a runtime's. Only that runtime's step knows what the build holds. */
struct runtime_file {
	u64 runtime;
	u8 build[504];
};

/* A return address that a uretprobe has replaced with its trampoline. */
struct pending_return {
	u64 place;
	u64 address;
};

/* Pending returns follow. */
struct registers_header {
	enum record_kind kind;
	u32 returns;
	u64 identity;
	u64 trampoline;
	u64 own_stack_from, own_stack_to;
	u64 saved_sp;            /* where the thread left a stack to which its runtime will return, or 0 */
	u64 tid, thread_pointer; /* only with ASK_THREAD */
	u32 walked;              /* frames that lie above this place */
	u32 exact;               /* 0 if pc is a return address */
	u8 cut;                  /* whether max_snapshot_bytes ended the copy */
	u8 in_execve;
	u16 asked, broken; /* sets of runtimes: those that were to list their frames, and those that failed */
	u16 known_registers;
	u64 pc, sp, fp;
	u64 registers[MAX_REGISTERS]; /* by their numbers in DWARF */
};

enum verdict { UNDECIDED, PASSED_OVER, ADMITTED };

#define MAX_THREAD_STACKS 8
#define TASK_WORDS 7

/* The thread that a threads probe has come to. User space writes the verdict. */
struct iterated_thread {
	u64 task, switches;
	u64 stacks[MAX_THREAD_STACKS];
	u32 pid, tid, global_pid;
	enum verdict verdict;
	u64 tries;
	/* For a tasks probe: what each of the stacks is to be, and the task's id and state. */
	u64 requests[MAX_THREAD_STACKS];
	u64 description[TASK_WORDS];
};

/* Offsets of the members of kernel structures that the walker reads. */
struct offsets {
	u32 task_flags, task_stack, task_mm, task_utask, task_thread_pointer;
	u32 task_on_cpu, task_sleeps, task_preemptions, task_exit_state;
	u32 task_leader, task_pid, pid_level, pid_numbers, upid_size, upid_nr, upid_ns;
	u32 mm_tree, mm_changes, mm_id, mm_vdso, mm_start_code, mm_end_code, mm_start_stack, mm_exe_file, mm_xol_area;
	u32 vma_start, vma_end, vma_mm, vma_flags, vma_pgoff, vma_file, vma_node;
	u32 file_inode, inode_sb, inode_number, inode_size;
	u32 inode_mtime_sec, inode_mtime_nsec, inode_ctime_sec, inode_ctime_nsec;
	u32 xol_address, utask_returns, utask_active, utask_probe_address, utask_xol_address;
	u32 return_place, return_address, return_next;
	u32 task_start_time, task_execs;
};

/* Constant for a run, so the verifier drops the code for other kernels and modes. */
struct settings {
	u64 seed;
	u64 code_address_mask; /* leaves out the bits that may sign a return address */
	u64 pid_ns_device, pid_ns_inode; /* 0 in the initial namespace */
	u32 max_depth, kernel_max_depth;
	u32 max_snapshot_bytes;
	u32 buffer_bytes, page_size;
	enum mode mode;
	bool have_types, have_uprobes, have_maple_tree, have_change_count, have_task_registers, have_on_cpu, have_mm_id;
	struct offsets at;
};

/* A perf map that user space follows. */
struct perf_map {
	u64 inode; /* 0 while there is no file */
	u64 stamp, generation;
};

/* What user space learns by test-running a program, and what it tells the library later. */
struct exchange {
	u64 pid_ns, pid_level, registers_offset;
	u64 file, offset, inode;
	u64 epoch; /* raised to have every stack sent again */
	u64 have_generated_files, have_aliases;
	u16 listers, compilers, stack_owners; /* sets of runtimes: see runtime.h */
};
