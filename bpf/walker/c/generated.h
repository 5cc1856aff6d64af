/*
 * Generated code is named by its process's perf map, which may later give an address another name.
 * So a stack with such code says how far the map had been written: its stamp.
 *
 * User space tells us the map's inode, and the stamp up to which it has read. While that is the
 * present one, identities last, and a generation sets them apart from those before an address was
 * reused. Otherwise a reuse may lie in what is unread, and each stack is sent as a provisional one.
 */
#pragma once

#include "pids.h"
#include "state.h"

/* By pid. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 256);
	__uint(key_size, sizeof(u32));
	__uint(value_size, sizeof(struct perf_map));
} sonde_perf_maps SEC(".maps");

enum perf_map_state { PERF_MAP_READ, PERF_MAP_UNREAD, PERF_MAP_UNKNOWN };

/* Notes the stamp in the header, and the generation in the hash. */
GLOBAL int check_perf_map(u32 slot)
{
	WALK(slot, PERF_MAP_READ);
	u32 pid = sonde_pid();
	struct perf_map *map = bpf_map_lookup_elem(&sonde_perf_maps, &pid);

	if (!map)
		return PERF_MAP_UNKNOWN;
	w->hash += map->generation;
	if (!map->inode)
		return PERF_MAP_READ;
	/* As perfmap.Stamp. */
	w->header.stamp = MEMBER(map->inode, inode_size) << 30 | (MEMBER(map->inode, inode_mtime_nsec) & 0x3fffffff);
	return w->header.stamp == map->stamp ? PERF_MAP_READ : PERF_MAP_UNREAD;
}
