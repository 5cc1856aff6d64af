/* What the step knows of a build, and keeps during one walk. */
#pragma once

#include "names.h"

#define BATCH_FRAMES 12
#define MAX_FRAME_SIZE 64
/* The context is longer, since it ends with a jmp_buf. */
#define MAX_CONTEXT_BYTES 256
#define VALUE_BYTES 640

/* Addresses count from the code's bias. The comments give Ruby's names. */
struct build {
	/* Found in the file's code. */
	u64 code_start, code_end;
	u64 literals_start, literals_size, literals_id; /* the constant data, and what user space knows it by */
	u64 tls_index, tls_offset; /* what leads to the file's thread-local variables: see thread_local_block */
	s64 context_slot; /* ruby_current_ec, in the block of thread-local variables */
	u64 symbols;      /* ruby_global_symbols */
	u64 class_path_id; /* the variable with the ID of __classpath__, up to 3.2 */
	u16 context_thread, context_machine_stack; /* thread_ptr and machine.stack_start */
	u16 body_parent;      /* rb_iseq_constant_body.parent_iseq */
	u8 vector_entry_size; /* of the C library's dtv */
	u16 vm_objspace, objspace_mode, objspace_count; /* all 0 if the collector is a module */

	/* From the release's table. */
	u32 yjit_lead;     /* how far YJIT's region starts before its exit */
	u16 vm_shapes;     /* shape_list, in 3.2 */
	u16 singleton;     /* FL_SINGLETON */
	u8 frame_size;     /* rb_control_frame_t */
	u8 body_lines;     /* rb_iseq_constant_body.insns_info */
	u8 class_path;     /* classpath, or 0 if that is an instance variable */
	u8 class_attached; /* attached_object, likewise */
	u8 embedded_text;  /* RString.as.embed.ary */
};

/* A C function has only OWNER and LABEL. */
enum part { PART_LABEL, PART_BASE_LABEL, PART_PATH, PART_OWNER, PART_HEADER };

/* A text that is among the file's constants is not sent: a forked process may not have their page yet. */
struct header {
	u64 literals_id;
	struct literal {
		u32 offset, size;
	} literals[PART_HEADER];
	bool singleton;
};

const struct build *ruby_build SEC(".data.types");
const struct header *ruby_header SEC(".data.types");

/* rb_control_frame_t, which has one word less from 3.3. Its last is jit_return. */
struct control_frame {
	u64 pc, sp, iseq, self, ep, block_code, last[2];
};

/* What an ep points to the end of. */
struct environment {
	u64 entry, previous, flags;
};

struct text {
	u64 address, size;
};

/* What stays in one place for as long as a thread lives. */
struct landmarks {
	u64 slot, vm, objspace;
};

struct ruby_walk {
	struct build build;
	struct landmarks landmarks;
	u64 era; /* a hash that changes before an object's address can be reused. 0 if that cannot be told */

	/* The VM's stack has values from its start upwards, and control frames from its end downwards. */
	u64 stack_start, stack_end, innermost, cursor;
	struct range batch, window;
	u64 jit_returns; /* the bits of all that have been listed */
	u64 yjit_exit;

	/* The frame that is being listed. */
	struct control_frame frame;
	struct environment environment;
	u64 flags, code;
	u32 line, handler_line;
	bool in_handler, in_group;
	bool may_be_renamed; /* its owner takes a name once it is assigned to a constant */
	struct header header;
	struct text texts[PART_HEADER];

	u8 frames[BATCH_FRAMES * MAX_FRAME_SIZE];
	u8 values[VALUE_BYTES];
	u64 object[24];
};

#define RUBY_WALK(slot, otherwise) \
	WALK(slot, otherwise);     \
	struct ruby_walk *r = TEMPORARY(struct ruby_walk, w)

INLINE bool stands_in_generated_code(struct walk *w)
{
	return !w->mapping.file && w->pc - w->mapping.start < w->mapping.size;
}

#define READ_USER(into, address) (!bpf_probe_read_user(&(into), sizeof(into), (void *)(address)))

/* A value of a type within an array of bytes, or NULL. The second OPAQUE keeps the addition after the check. */
#define WITHIN(type, array, offset)                        \
	({                                                 \
		u64 _at = (offset);                        \
		type *_value = NULL;                       \
		OPAQUE(_at);                               \
		if (_at <= sizeof(array) - sizeof(type)) { \
			OPAQUE(_at);                       \
			_value = (type *)&(array)[_at];    \
		}                                          \
		_value;                                    \
	})
