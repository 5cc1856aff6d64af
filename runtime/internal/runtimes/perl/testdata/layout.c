/* Checks structures.h against the headers of one build, and prints what differs between builds as JSON. */
#include <EXTERN.h>
#include <perl.h>

typedef uint8_t u8;
typedef int32_t s32;
typedef uint32_t u32;
typedef uint64_t u64;

#define context own_context
#include "../structures.h"

#define EQUAL(ours, theirs) _Static_assert((ours) == (theirs), #theirs)
#define SAME(ours, our_member, theirs, their_member) EQUAL(offsetof(struct ours, our_member), offsetof(theirs, their_member))

SAME(stack, contexts, PERL_SI, si_cxstack);
SAME(stack, previous, PERL_SI, si_prev);
SAME(stack, top, PERL_SI, si_cxix);
SAME(stack, capacity, PERL_SI, si_cxmax);
SAME(stack, top_call, PERL_SI, si_cxsubix);
SAME(stack, type, PERL_SI, si_type);
EQUAL(STACK_MAIN, PERLSI_MAIN);
EQUAL(STACK_MAGIC, PERLSI_MAGIC);
EQUAL(STACK_DESTROY, PERLSI_DESTROY);
EQUAL(STACK_WARNING, PERLSI_WARNHOOK);

EQUAL(sizeof(struct context), sizeof(PERL_CONTEXT));
SAME(context, flags, PERL_CONTEXT, cx_type);
SAME(context, caller_statement, PERL_CONTEXT, blk_oldcop);
SAME(context, return_op, PERL_CONTEXT, blk_sub.retop);
SAME(context, previous_call, PERL_CONTEXT, blk_sub.old_cxsubix);
SAME(context, required, PERL_CONTEXT, blk_eval.old_namesv);
SAME(context, sub, PERL_CONTEXT, blk_sub.cv);
SAME(context, sub, PERL_CONTEXT, blk_format.cv);
SAME(context, previous_depth, PERL_CONTEXT, blk_sub.olddepth);
EQUAL(CONTEXT_TYPE(~0), CXTYPEMASK);
EQUAL(CONTEXT_SORT, CXt_NULL);
EQUAL(CONTEXT_BLOCK, CXt_BLOCK);
EQUAL(CONTEXT_SUB, CXt_SUB);
EQUAL(CONTEXT_FORMAT, CXt_FORMAT);
EQUAL(CONTEXT_EVAL, CXt_EVAL);
#if PERL_VERSION >= 36
EQUAL(CONTEXT_DEFER, CXt_DEFER);
#endif
EQUAL(SUB_IS_REPEATED, CXp_MULTICALL);
EQUAL(SUB_HAS_ARGUMENTS, CXp_HASARGS);
EQUAL(SUB_IN_PATTERN, CXp_SUB_RE);
EQUAL(SUB_IS_FAKE, CXp_SUB_RE_FAKE);
EQUAL(EVAL_IS_BLOCK, CXp_TRYBLOCK);

SAME(statement, handler, COP, op_ppaddr);
SAME(statement, line, COP, cop_line);
SAME(statement, sequence, COP, cop_seq);
#ifdef USE_ITHREADS
SAME(statement, file, COP, cop_file);
#else
SAME(statement, file, COP, cop_filegv);
#endif

SAME(value, body, SV, sv_any);
SAME(value, flags, SV, sv_flags);
SAME(value, array, SV, sv_u);
EQUAL(VALUE_TYPE(~0), SVTYPEMASK);
EQUAL(VALUE_GLOB, SVt_PVGV);
EQUAL(VALUE_HASH, SVt_PVHV);
EQUAL(VALUE_SUB, SVt_PVCV);
EQUAL(VALUE_FORMAT, SVt_PVFM);
EQUAL(HASH_HAS_EXTRAS, SVf_OOK);

SAME(sub, package, XPVCV, xcv_stash);
SAME(sub, root, XPVCV, xcv_root_u);
SAME(sub, glob, XPVCV, xcv_gv_u);
SAME(sub, sequence, XPVCV, xcv_outside_seq);
SAME(sub, flags, XPVCV, xcv_flags);
SAME(sub, depth, XPVCV, xcv_depth);
EQUAL(SUB_IS_CLOSURE, CVf_CLONED);
EQUAL(SUB_IS_ANONYMOUS, CVf_ANON);
EQUAL(SUB_OWNS_GLOB, CVf_CVGV_RC);
EQUAL(SUB_HAS_NAME, CVf_NAMED);
EQUAL(SUB_IS_LEXICAL, CVf_LEXICAL);

EQUAL(GLOB_NAME, offsetof(XPVGV, xiv_u));
EQUAL(GLOB_PACKAGE, offsetof(XPVGV, xnv_u));
EQUAL(HASH_LAST_BUCKET, offsetof(XPVHV, xhv_max));
EQUAL(0, offsetof(struct xpvhv_aux, xhv_name_u));
EQUAL(EXTRAS_NAME_COUNT, offsetof(struct xpvhv_aux, xhv_name_count));
EQUAL(KEY_SIZE, offsetof(HEK, hek_len));
EQUAL(KEY_TEXT, offsetof(HEK, hek_key));
#if PERL_VERSION >= 36
EQUAL(HASH_SIZE, offsetof(struct xpvhv_with_aux, xhv_aux));
#endif

#ifdef MULTIPLICITY
EQUAL(offsetof(PerlInterpreter, Icurcop) + 16, offsetof(PerlInterpreter, Icurstackinfo));
#endif

int main(void)
{
#ifdef MULTIPLICITY
	printf("{\"Statement\": %zu, \"Stack\": %zu}\n", offsetof(PerlInterpreter, Icurcop), offsetof(PerlInterpreter, Icurstackinfo));
#else
	printf("{}\n");
#endif
}
