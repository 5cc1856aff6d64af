/* Prints a php.Layout as JSON, from the headers of one build. */
#include <php.h>
#include <SAPI.h>
#include <zend_extensions.h>
#include <zend_generators.h>
#include <zend_vm_opcodes.h>

#define AT(type, member, offset) _Static_assert(offsetof(type, member) == offset, #member)
#define SHOW(name, type, member) printf("\"%s\": %zu, ", #name, offsetof(type, member))

/* What state.h takes to be the same in every release. */
AT(zend_execute_data, opline, 0);
AT(zend_execute_data, return_value, 16);
AT(zend_execute_data, func, 24);
AT(zend_execute_data, This, 32);
AT(zend_execute_data, This.u1.type_info, 40);
AT(zend_execute_data, prev_execute_data, 48);
AT(zend_function, common.fn_flags, 4);
AT(zend_function, common.function_name, 8);
AT(zend_function, common.scope, 16);
AT(zend_class_entry, name, 8);
AT(zend_string, gc.u.type_info, 4);
AT(zend_string, h, 8);
AT(zend_string, len, 16);
AT(zend_string, val, 24);
AT(zend_op, lineno, 24);
AT(zend_generator, execute_data, 56);
AT(zend_generator, node.parent, 152);
AT(sapi_globals_struct, server_context, 0);
AT(sapi_globals_struct, global_request_time, 296 + sizeof(struct stat));
AT(zend_llist, head, 0);
AT(zend_llist_element, next, 0);
AT(zend_llist_element, data, 16);
AT(zend_extension, name, 0);
AT(zend_extension, startup, 40);
_Static_assert(sizeof(zend_op) == 32 && ZEND_CALL_TOP == 0x20000 && ZEND_VM_KIND_HYBRID == 4, "the executor");
_Static_assert(ZEND_CALL_CODE == 0x10000 && ZEND_CALL_GENERATOR == 0x1000000 && IS_OBJ_DESTRUCTOR_CALLED == 0x100, "calls");
_Static_assert(ZEND_ACC_CALL_VIA_TRAMPOLINE == 0x40000 && ZEND_ACC_CLOSURE == 0x400000, "flags");
_Static_assert(IS_STRING == 6 && IS_OBJECT == 8 && GC_TYPE_MASK == 15, "types");
_Static_assert(ZEND_INTERNAL_FUNCTION == 1 && ZEND_USER_FUNCTION == 2 && ZEND_EVAL_CODE == 4, "functions");

int main(void)
{
	printf("{");
	SHOW(CurrentCall, zend_executor_globals, current_execute_data);
	SHOW(InstructionCount, zend_op_array, last);
	SHOW(Instructions, zend_op_array, opcodes);
	SHOW(File, zend_op_array, filename);
	SHOW(FirstLine, zend_op_array, line_start);
	SHOW(Handler, zend_internal_function, handler);
	printf("\"API\": \"%d\"}\n", ZEND_MODULE_API_NO);
}
