/*
 * CoreCLR's step, which lists a thread's managed frames. layout.go describes each build.
 *
 * Managed frames lie on the thread's own stack, in runs between native ones, and each run is a segment. Not every
 * call of native code leaves a note of where the run goes on. So the step lists one run at a time, when the native
 * walk has come to it. Before a snapshot it cannot wait for that, and lists each word of the stack that may be a pc of managed code.
 *
 * What an address stands for is cached as a site: its method, and the rule that leads to the caller. The runtime
 * frees only the code of collectible sections, so any other site holds for as long as the process lasts.
 */
#include "methods.h"
#include "sections.h"

#include ARCH_HEADER(frames.h)

#define KNOWN_SITES 32768
#define FRAMES_PER_CALL 8
#define MAX_SCAN_BYTES (256 << 10)
#define WORDS_PER_CALL 4
#define SCAN_CALLS 512
#define MAX_SCAN_ROUNDS 1024

/* Written without a lock: an entry torn by two writers fails its check. */
ARRAY(sonde_dotnet_sites, struct site, KNOWN_SITES);

INLINE u64 site_check(const struct site *site, u64 key)
{
	return key ^ site->code ^ ((u64)site->rule << 32 | site->place);
}

/* Returns whether d->site is that of a pc. */
INLINE bool recall_site(struct dotnet_walk *d, u64 pc)
{
	if (pc == d->found_pc)
		return true;

	u64 key = mix(d->salt, pc);
	struct site *known = element(&sonde_dotnet_sites, key % KNOWN_SITES);

	if (!known)
		return false;
	d->site = *known;
	d->found_pc = d->site.check == site_check(&d->site, key) ? pc : 0;
	return d->found_pc;
}

INLINE void remember_site(struct dotnet_walk *d, u64 pc)
{
	u64 key = mix(d->salt, pc);
	struct site *known = element(&sonde_dotnet_sites, key % KNOWN_SITES);

	d->site.check = site_check(&d->site, key);
	if (known && d->lasts)
		*known = d->site;
}

/* A return address lies within its function and before any epilogue, so one site serves it and a sample alike. */
INLINE bool describe_method_site(u32 slot, struct dotnet_walk *d, u64 pc)
{
	d->site.rule = epilogue_rule(slot, pc) ?: prologue_rule(slot, pc);
	if (!d->site.rule)
		return false;
	d->lasts &= d->site.code != 0;
	d->site.place = d->header ? (pc - d->method_start) % CALLS_FUNCLET : 0;

	u64 called = called_before(pc);

	if (called > pc && called - pc < CALLS_FUNCLET && starts_funclet(slot, d, called))
		d->site.place |= CALLS_FUNCLET;
	return true;
}

/* Only code that is running can be a stub, which is anything generated that is not a method. */
GLOBAL int describe_site(u32 slot, u64 pc, enum origin origin, u64 code, int running)
{
	DOTNET_WALK(slot, false);

	d->found_pc = 0;
	d->site = (struct site){.code = code};
	if (origin == METHOD) {
		if (!describe_method_site(slot, d, pc))
			return false;
	} else if (running && origin != NOT_READABLE) {
		d->site = (struct site){.code = STUB_CODE, .rule = stub_rule(d->sp)};
		d->lasts = false;
		if (!d->site.rule)
			return false;
	} else if (origin != NOT_MANAGED || !follows_call(pc)) {
		/* That is so for a return address that the collector has replaced, to stop the thread. */
		return false;
	}
	remember_site(d, pc);
	d->found_pc = pc;
	return true;
}

/* Sets d->site. */
INLINE bool find_site(u32 slot, u64 pc, bool running)
{
	enum origin origin = find_code(slot, pc);

	return describe_site(slot, pc, origin, origin == METHOD ? identify_method(slot) : 0, running);
}

/* The place of a return address is that of its call. */
INLINE u32 place_of(const struct site *site, bool running)
{
	return running ? site->place % CALLS_FUNCLET : site->place - (site->place % CALLS_FUNCLET != 0);
}

enum { SITE_UNKNOWN = LIST_BROKEN + 1 };

/* Returns a listing, or SITE_UNKNOWN for the frame at d->pc. */
GLOBAL int take_frames(u32 slot)
{
	DOTNET_WALK(slot, LIST_BROKEN);

#pragma nounroll
	for (int i = 0; i < FRAMES_PER_CALL; i++) {
		if (!d->pc)
			return LIST_BROKEN;
		if (!recall_site(d, d->pc))
			return SITE_UNKNOWN;
		if (!d->site.rule)
			return end_part(w, d->pc, d->sp, d->fp);

		enum listing listing = list_in_segment(w, d->site.code, place_of(&d->site, d->exact));

		if (listing != LIST_MORE)
			return listing;
		if (!leave_by_rule(slot, w, d, d->site.rule))
			return LIST_BROKEN;
	}
	return LIST_MORE;
}

INLINE enum listing list_run(u32 slot, struct walk *w, struct dotnet_walk *d)
{
	d->pc = w->pc;
	d->sp = w->sp;
	d->fp = w->fp;
	d->exact = w->exact;
	/* What was native code may have been unloaded. */
	if (!(recall_site(d, d->pc) && d->site.rule) && !(find_site(slot, d->pc, d->exact) && d->site.rule))
		return LIST_BROKEN;

	int listing = begin_segment(w, (struct range){w->sp, w->sp + 1});

#pragma nounroll
	for (int i = 0; i < MAX_DEPTH && listing == LIST_MORE; i++) {
		listing = take_frames(slot);
		if (listing == SITE_UNKNOWN)
			listing = find_site(slot, d->pc, false) ? LIST_MORE : LIST_BROKEN;
	}
	return listing;
}

/* A pc at which a signal came follows no call, but is saved just after a pointer into the stack. */
GLOBAL u64 scan_some_words(u32 slot)
{
	DOTNET_WALK(slot, 0);

#pragma nounroll
	for (int i = 0; i < WORDS_PER_CALL; i++) {
		struct range above = {d->scanned, d->scan_end};
		u64 word, last = d->last_word;

		if (!read_stack(slot, w, d->scanned, &word)) {
			d->scanned = (d->scanned | (MIN_PAGE_SIZE - 1)) + 1;
			break;
		}
		d->scanned += sizeof(u64);
		d->last_word = word;
		if (word >> 16 && !(word >> 56) && !holds((struct range){d->sp, d->scan_end}, word) && (holds(above, last) || follows_call(word)))
			return word;
	}
	return 0;
}

/* Returns the next word of the stack that may be a pc, or 0 if it has met none yet. */
GLOBAL u64 scan_words(u32 slot)
{
	DOTNET_WALK(slot, 0);
	u64 pc = 0;

#pragma nounroll
	for (int i = 0; i < SCAN_CALLS && !pc && d->scanned < d->scan_end; i++)
		pc = scan_some_words(slot);
	return pc;
}

/* Returns whether a pc needs find_site first. */
GLOBAL int lacks_site(u32 slot, u64 pc)
{
	DOTNET_WALK(slot, false);

	return pc && !recall_site(d, pc);
}

/* Recursion would otherwise fill the list. */
GLOBAL int list_site_once(u32 slot, u64 pc, int running)
{
	DOTNET_WALK(slot, 0);
	u64 index = mix(pc, 0) >> 58;

	OPAQUE(index);

	u64 *listed = &d->listed_pcs[index % (sizeof(d->listed_pcs) / sizeof(u64))];

	if (!pc || pc != d->found_pc || !d->site.rule || *listed == pc)
		return 0;
	*listed = pc;
	return list_possible(w, pc, d->site.code, place_of(&d->site, running), d->site.rule);
}

/* A thread's own data lies above its stack, and the arguments above the first thread's. */
GLOBAL int start_scan(u32 slot)
{
	DOTNET_WALK(slot, 0);
	u64 size = MAX_SCAN_BYTES, arguments = MEMBER(w->mm, mm_start_stack);

	d->scanned = d->sp = w->start.sp;
	if (w->step.thread_pointer - d->sp < size)
		size = w->step.thread_pointer - d->sp;
	if (arguments - d->sp < size)
		size = arguments - d->sp;
	d->scan_end = d->sp + size;
	d->last_word = 0;
	__builtin_memset(d->listed_pcs, 0, sizeof(d->listed_pcs));
	return 0;
}

INLINE enum listing list_possible_frames(u32 slot, struct walk *w, struct dotnet_walk *d)
{
	start_scan(slot);
	find_site(slot, w->start.pc, w->start.exact);
	list_site_once(slot, w->start.pc, w->start.exact);
#pragma nounroll
	for (int i = 0; i < MAX_SCAN_ROUNDS && d->scanned < d->scan_end; i++) {
		u64 pc = scan_words(slot);

		if (lacks_site(slot, pc))
			find_site(slot, pc, false);
		list_site_once(slot, pc, false);
	}
	return LIST_WHOLE;
}

STEP(slot)
{
	DOTNET_WALK(slot, 0);

	d->salt = code_key(w, 0, 0);
	d->found_pc = 0;
	return end_list(w, precedes_snapshot(w) ? list_possible_frames(slot, w, d) : list_run(slot, w, d));
}
