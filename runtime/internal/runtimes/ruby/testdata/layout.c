/* Prints the offsets that layout.go and the step have for a release, from the header that 3.1 and 3.2 ship for MJIT. */
#include HEADER

#define AT(type, member) __builtin_offsetof(type, member)
#define SAME(ours, theirs) _Static_assert((ours) == (theirs), #theirs)

typedef struct rb_iseq_constant_body body;

/* The step has these as constants. */
SAME(32, AT(rb_control_frame_t, ep));
SAME(sizeof(rb_control_frame_t) - 8, AT(rb_control_frame_t, jit_return));
SAME(16, AT(rb_execution_context_t, cfp));
SAME(16, AT(rb_execution_context_t, machine.stack_maxsize) - AT(rb_execution_context_t, machine.stack_start));
SAME(32, AT(rb_thread_t, vm));
SAME(16, AT(rb_iseq_t, body));
SAME(4, ISEQ_TYPE_RESCUE);
SAME(6, ISEQ_TYPE_EVAL);
SAME(4, AT(body, iseq_size));
SAME(8, AT(body, iseq_encoded));
SAME(64, AT(body, location.pathobj));
SAME(72, AT(body, location.base_label));
SAME(80, AT(body, location.label));
SAME(24, AT(struct iseq_insn_info, succ_index_table));
SAME(16, AT(rb_method_entry_t, def));
SAME(32, AT(rb_method_entry_t, owner));
SAME(32, AT(rb_method_definition_t, original_id));
SAME(32, AT(struct RArray, as.heap.ptr));
SAME(24, AT(struct RString, as.heap.ptr));

int main(void)
{
#if MINOR == 1
	size_t shapes = 0;
#else
	size_t shapes = AT(rb_vm_t, shape_list);
#endif

	printf("{\"FrameSize\": %zu, \"BodyLines\": %zu, \"BodyParent\": %zu, \"Singleton\": %d, \"EmbeddedText\": %zu, \"VmShapes\": %zu,"
	       " \"ContextThread\": %zu, \"ContextMachineStack\": %zu, \"VmObjspace\": %zu}\n",
	       sizeof(rb_control_frame_t), AT(body, insns_info), AT(body, parent_iseq), RUBY_FL_SINGLETON, AT(struct RString, as.embed.ary), shapes,
	       AT(rb_execution_context_t, thread_ptr), AT(rb_execution_context_t, machine.stack_start), AT(rb_vm_t, objspace));
}
