/* Layouts and codes that user space shares. bpf2go makes Go types of them. */
#pragma once

#include "base.h"

#define MAX_DEPTH 1024
#define PAGE_SIZE 4096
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
	THREAD_RUNNING, /* when it was visited */
	PYTHON_MISSING, /* the native frames are whole */
	/* With these, user space finishes the walk from a snapshot. */
	ASK_TABLE,
	ASK_RULE,
	ASK_MAPPING,
	ASK_ALWAYS,
	ASK_THREAD, /* the snapshot has no memory: see visit.h */
	/* These count other things. */
	UNSENT,
	RULE_SEARCHES,
	PYTHON_WALKS,
	PYTHON_IDLE, /* in an interpreter, but with no frames */
	PYTHON_LOST,
	COUNTERS,
	WALKING = COUNTERS,
};

enum record_kind { USER_STACK, KERNEL_STACK, USER_SYMBOL, SNAPSHOT_MEMORY, SNAPSHOT_REGISTERS, PYTHON_TEXT, SNAPSHOT_FRAMED };

/* In place of exact. The address is then its group's anchor, the file its code, and the offset an instruction. */
#define FRAME_PYTHON 2

struct frame {
	u64 address;
	u64 file;   /* its key, or 0 for code with no file */
	u32 offset; /* of the address, in the file */
	u32 exact;  /* 0 for a return address */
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
	u16 limit;     /* 0 for the default */
	u16 addresses; /* whether the identity covers them */
};

/* At most a page of bytes follows. With SNAPSHOT_FRAMED they are return addresses. */
struct memory_header {
	enum record_kind kind;
	u32 size;
	u64 identity;
	u64 address;
};

enum text_part { TEXT_NAME, TEXT_FILE, TEXT_LINES };

/* At most a page of one part of a Python code object follows. */
struct text_header {
	enum record_kind kind;
	u8 part;
	u8 width; /* of a character */
	u16 minor;
	u64 code;
	u32 first_line;
	u32 offset;
};

/* A build of CPython. python.Layout in usym describes the members. */
struct python_build {
	u64 interpreters; /* where the head of their list is, as an offset from the code's bias */
	u16 interpreter_next, interpreter_threads;
	u8 minor;
	u8 thread_id, thread_cframe, thread_frame;
	u8 cframe_previous, cframe_frame;
	u8 frame_size, frame_previous, frame_code, frame_instruction, frame_owner;
	u8 frame_values, frame_traced_line, frame_state;
	u8 code_size, code_name, code_file, code_lines, code_first_line, code_first_traceable;
	u8 ascii_size, unicode_size;
};

/* struct pt_regs of x86-64. */
struct registers {
	u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	u64 orig_ax, ip, cs, flags, sp, ss;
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
	u64 goroutine_sp; /* where the goroutine stopped, if the thread is on Go's system stack */
	u32 walked;   /* frames that lie above these registers. If any, only ip, sp and bp hold. */
	u32 exact;    /* 0 if ip is a return address */
	u16 cut;      /* whether max_snapshot_bytes ended the copy */
	u16 python_lost;
	u8 in_execve;
	u8 in_python;      /* whether the interpreter was known */
	u16 python_frames; /* that follow the frames of the walk */
	u64 tid, thread_pointer; /* only with ASK_THREAD */
	struct registers registers;
};

enum verdict { UNDECIDED, PASSED_OVER, ADMITTED };

#define MAX_VISIT_STACKS 8

/* The thread that a threads probe has come to. User space writes the verdict. */
struct visit {
	u64 task, switches;
	u64 stacks[MAX_VISIT_STACKS];
	u32 pid, tid, global_pid;
	enum verdict verdict;
	u64 tries;
};

/* Offsets of the members of kernel structures that the walker reads. */
struct offsets {
	u32 task_flags, task_stack, task_mm, task_utask, task_fsbase;
	u32 task_on_cpu, task_sleeps, task_preemptions, task_exit_state;
	u32 task_leader, task_pid, pid_level, pid_numbers, upid_size, upid_nr, upid_ns;
	u32 mm_tree, mm_changes, mm_id, mm_vdso, mm_start_code, mm_end_code, mm_start_stack, mm_exe_file, mm_xol_area;
	u32 vma_start, vma_end, vma_mm, vma_flags, vma_pgoff, vma_file, vma_node;
	u32 file_inode, inode_sb, inode_number, inode_size;
	u32 inode_mtime_sec, inode_mtime_nsec, inode_ctime_sec, inode_ctime_nsec;
	u32 xol_address, utask_returns, utask_active, utask_probe_address, utask_xol_address;
	u32 return_place, return_address, return_next;
};

/* Constant for a run, so the verifier drops the code for other kernels and modes. */
struct settings {
	u64 seed;
	u64 pid_ns_device, pid_ns_inode; /* 0 in the initial namespace */
	u32 max_depth, kernel_max_depth;
	u32 max_snapshot_bytes;
	u32 buffer_bytes;
	enum mode mode;
	bool have_types, have_uprobes, have_maple_tree, have_change_count, have_task_registers, have_on_cpu;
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
	u64 have_python, have_generated_files, have_aliases;
};
