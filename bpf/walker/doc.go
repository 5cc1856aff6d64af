// Package walker is the kernel's side of stacks: the C library that walks and stores
// them, the layouts that it shares with user space, and the tables that it follows.
package walker
