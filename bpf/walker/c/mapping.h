/*
 * From an address to a file and an offset, by the kernel's own tree of mappings.
 *
 * User space hears of a new mapping late, and never of a removed one, so any copy of the
 * mappings that it kept for us could be stale. The tree cannot be. It is read without its
 * lock, through reads that cannot fault: a search that races with a change may go astray,
 * so its result counts only if that mapping belongs to this address space and holds the address.
 * bpf_find_vma would be simpler, but works once per event with interrupts off, and not
 * at all while another thread maps or unmaps.
 *
 * A file is known by a key, a hash of what identifies its inode and changes with its content.
 * The lower half also follows the change time, which cannot be set back. The upper half does
 * not, so it outlasts a rename or a deletion.
 */
#pragma once

#include "rules.h"
#include "state.h"

#define VM_EXEC 0x4
#define VM_MAYSHARE 0x80
#define VM_HUGETLB 0x400000

/* From linux/maple_tree.h: a pointer to a node carries the node's type in its low bits. */
#define MAPLE_NODE_MASK 255ULL
#define MAPLE_TYPE(pointer) ((pointer) >> 3 & 15)
#define MAPLE_LEAF 1
#define MAPLE_WITH_GAPS 3
#define MAPLE_MAX_HEIGHT 8
#define RB_MAX_HEIGHT 40

/* A node is a parent, N pivots and N+1 slots. A pivot is the last address under its slot. */
GLOBAL u64 maple_child(u32 slot, u64 node, u64 address)
{
	WALK(slot, 0);
	u64 pivots = MAPLE_TYPE(node) == MAPLE_WITH_GAPS ? 9 : 15;
	u64 i;

	if (bpf_probe_read_kernel(w->node, sizeof(w->node), (void *)(node & ~MAPLE_NODE_MASK)))
		return 0;
#pragma nounroll
	for (i = 0; i < pivots; i++) {
		u64 pivot = w->node[(1 + i) & 31];

		/* Unused pivots are zero. */
		if (address <= pivot || (i && !pivot))
			break;
	}
	return w->node[(1 + pivots + i) & 31];
}

INLINE u64 search_maple_tree(u32 slot, u64 node, u64 address)
{
#pragma nounroll
	for (int height = 0; height < MAPLE_MAX_HEIGHT && node; height++) {
		u64 child = maple_child(slot, node, address);

		if (MAPLE_TYPE(node) == MAPLE_LEAF)
			return child;
		node = child;
	}
	return 0;
}

/* Returns the node itself if its mapping holds the address. A node is a parent, then right, then left. */
GLOBAL u64 rb_child(u64 node, u64 address)
{
	u64 vma = node - settings.at.vma_node;

	if (address < MEMBER(vma, vma_start))
		return kernel_word(node + 16);
	return address < MEMBER(vma, vma_end) ? node : kernel_word(node + 8);
}

INLINE u64 search_rb_tree(u64 node, u64 address)
{
#pragma nounroll
	for (int height = 0; height < RB_MAX_HEIGHT && node; height++) {
		u64 child = rb_child(node, address);

		if (child == node)
			return node - settings.at.vma_node;
		node = child;
	}
	return 0;
}

/* Returns the vm_area_struct that holds the address, or 0, and leaves its range in w->mapping. */
GLOBAL u64 find_vma(u32 slot, u64 address)
{
	WALK(slot, 0);

#pragma nounroll
	for (int attempt = 0; attempt < 2; attempt++) {
		u64 root = MEMBER(w->mm, mm_tree);
		u64 vma = settings.have_maple_tree ? search_maple_tree(slot, root, address) : search_rb_tree(root, address);

		if (!vma)
			continue;
		w->mapping.start = MEMBER(vma, vma_start);
		w->mapping.size = MEMBER(vma, vma_end) - w->mapping.start;
		if (address - w->mapping.start < w->mapping.size && MEMBER(vma, vma_mm) == w->mm)
			return vma;
	}
	w->mapping.size = 0;
	return 0;
}

/* The earlier key of a file whose content user space has found to be the same, so that its stacks keep their identities. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__uint(key_size, sizeof(u64));
	__uint(value_size, sizeof(u64));
} sonde_aliases SEC(".maps");

/* Returns 0 for a file without content, such as /dev/zero. */
GLOBAL u64 file_key(u64 file)
{
	u64 inode = MEMBER(file, file_inode);
	u64 key = MEMBER(inode, inode_size);

	if (!key)
		return 0;
	key = mix(mix(key, 0), MEMBER(inode, inode_sb));
	key = mix(key, MEMBER(inode, inode_number));
	key = mix(key, MEMBER(inode, inode_mtime_sec));
	key = mix(key, (u32)MEMBER(inode, inode_mtime_nsec));

	/* The bit above the nanoseconds changes when someone looks at the time. */
	u64 changed = mix(mix(key, MEMBER(inode, inode_ctime_sec)), MEMBER(inode, inode_ctime_nsec) & 0x3fffffff);

	key ^= (u32)changed;

	u64 *earlier = exchange.have_aliases ? bpf_map_lookup_elem(&sonde_aliases, &key) : 0;

	return earlier ? *earlier : key;
}

INLINE u64 generated_salt(struct walk *w)
{
	return mix(w->space, 0);
}

INLINE void describe_anonymous(struct walk *w)
{
	w->mapping.file = 0;
	w->mapping.bias = 0;
	w->mapping.salt = generated_salt(w);
}

/*
 * Returns the key of a mapping's file, or 0 if it is as good as anonymous. Loaders map code privately, so shared
 * code is generated unless its file has rules. Of other code, user space must say so.
 */
INLINE u64 mapped_file(u64 vma, u64 flags)
{
	u64 file = MEMBER(vma, vma_file);
	u64 key = file && !(flags & VM_HUGETLB) ? file_key(file) : 0;

	if (!(flags & VM_EXEC) || !(flags & VM_MAYSHARE || exchange.have_generated_files))
		return key;

	u64 offset = table_code_offset(key);

	return offset == GENERATED_FILE || (offset == NO_TABLE && flags & VM_MAYSHARE) ? 0 : key;
}

/* A program that moves its code to huge pages leaves it at the same addresses, with no file behind them. */
INLINE bool describe_moved_code(struct walk *w, u64 address)
{
	u64 start = MEMBER(w->mm, mm_start_code);

	if (address < start || address >= MEMBER(w->mm, mm_end_code))
		return false;
	w->mapping.file = file_key(MEMBER(w->mm, mm_exe_file));

	u64 offset = table_code_offset(w->mapping.file);

	/* Until the file's table is loaded its offsets are unknown, and must not be remembered. */
	if (offset == NO_TABLE) {
		w->mapping.size = 0;
		return false;
	}
	w->mapping.bias = start - offset;
	return true;
}

enum found { NOT_MAPPED, MAPPED, MOVED_CODE };

/* Sets w->mapping to the one that holds the address. */
GLOBAL int find_mapping(u32 slot, u64 address)
{
	WALK(slot, NOT_MAPPED);

#pragma nounroll
	for (u32 i = 0; i < RECENT_MAPPINGS && i < w->found; i++) {
		if (address - w->recent[i].start < w->recent[i].size) {
			w->mapping = w->recent[i];
			w->generated |= !w->mapping.file;
			return MAPPED;
		}
	}

	u64 vma = settings.have_types ? find_vma(slot, address) : 0;

	if (!vma) {
		w->mapping.size = 0;
		w->mapping.executable = false;
		describe_anonymous(w);
		return NOT_MAPPED;
	}

	u64 flags = MEMBER(vma, vma_flags);

	w->mapping.executable = flags & VM_EXEC;
	w->mapping.file = mapped_file(vma, flags);
	if (w->mapping.file) {
		w->mapping.bias = w->mapping.start - MEMBER(vma, vma_pgoff) * settings.page_size;
	} else if (w->mapping.start == MEMBER(w->mm, mm_vdso)) {
		w->mapping.file = VDSO_KEY;
		w->mapping.bias = w->mapping.start;
	} else if (!describe_moved_code(w, address)) {
		describe_anonymous(w);
		if (!w->mapping.size)
			return MOVED_CODE;
	}
	if (w->mapping.file)
		w->mapping.salt = w->mapping.file;
	else
		w->generated = true;
	w->recent[w->found++ % RECENT_MAPPINGS] = w->mapping;
	return MAPPED;
}

/* Where the verifier knows a pointer's type, a member is a plain load and not a helper call. */
#define LOAD(typed, type, object, name) ((typed) ? *(type *)((object) + settings.at.name) : (type)MEMBER(object, name))

#define HAVE_TYPED_TASK (settings.have_types && settings.have_task_registers)
#define CURRENT_TASK(w, name) (HAVE_TYPED_TASK ? LOAD(true, u64, (u64)bpf_get_current_task_btf(), name) : MEMBER((w)->task, name))
#define CURRENT_SPACE(w, name) (HAVE_TYPED_TASK ? LOAD(true, u64, LOAD(true, u64, (u64)bpf_get_current_task_btf(), task_mm), name) : MEMBER((w)->mm, name))

/*
 * Returns a number that an address space has for life, and that no later one has. arm64's kernel keeps none: its ASIDs
 * are dealt again when they run out. The structure's address comes again too, but for another process or after an exec.
 */
INLINE u64 space_number(struct walk *w, u64 task, u64 mm, bool typed)
{
	if (settings.have_mm_id)
		return LOAD(typed, u64, mm, mm_id);

	u64 leader = LOAD(typed, u64, task, task_leader);

	/* The copy is a plain number to the verifier, which lets no pointer be mixed. */
	return mix(mix(READ_ONCE(w->mm), LOAD(typed, u64, leader, task_start_time)), LOAD(typed, u32, task, task_execs));
}

/* Makes the walk's mappings those of a task. Returns false if it has no address space. */
INLINE bool enter_space_of(struct walk *w, u64 task, bool typed)
{
	u64 mm = LOAD(typed, u64, task, task_mm);

	w->mapping.size = 0;
	w->task = task;
	w->mm = mm;
	if (!mm)
		return false;
	w->task_flags = LOAD(typed, u32, task, task_flags);
	w->utask = settings.have_uprobes ? LOAD(typed, u64, task, task_utask) : 0;

	u64 space = space_number(w, task, mm, typed);
	u32 changes = settings.have_change_count ? LOAD(typed, u32, mm, mm_changes) : 0;

	if (!settings.have_change_count || space != w->space || changes != w->changes) {
		w->found = 0;
		/* The mappings that are kept under this count must not be older than it is. */
		if (settings.have_change_count)
			FENCE();
	}
	w->space = space;
	w->changes = changes;
	return true;
}

INLINE bool enter_space(struct walk *w)
{
	if (HAVE_TYPED_TASK)
		return enter_space_of(w, (u64)bpf_get_current_task_btf(), true);
	if (settings.have_types)
		return enter_space_of(w, bpf_get_current_task(), false);
	w->mapping.size = 0;
	w->space = bpf_get_current_pid_tgid() >> 32;
	return w->space;
}
