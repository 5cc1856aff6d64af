// The actor under another name, with the same layout, to be mistaken for it.
#define NAME decoy
#include "actor.c"
