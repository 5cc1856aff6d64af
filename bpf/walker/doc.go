// Package walker is the kernel's side of stacks: the C library that walks and stores
// them, the layouts that it shares with user space, and the tables that it follows.
package walker

//go:generate sh ../include/compile walker c/walker.c -no-global-types -type settings -type offsets -type exchange -type mode -type entry_kind -type group_flags -type walk -type step_request -type rule_kind -type outcome -type record_kind -type frame -type stack_header -type memory_header -type runtime_header -type runtime_file -type runtime_counter -type registers_header -type pending_return -type perf_map -type iterated_thread -type verdict
