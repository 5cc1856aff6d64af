/* Loads a libjvm, and prints the offset of each member that it publishes, as a debugger would find it. */
#include <dlfcn.h>
#include <stdio.h>

#define EXPORTED(name) (*(long *)dlsym(library, "gHotSpotVMStruct" name))
#define MEMBER(type, name) (*(type *)(entry + EXPORTED("Entry" name "Offset")))

int main(int count, char **arguments)
{
	void *library = dlopen(arguments[1], RTLD_LAZY);

	if (!library)
		return 1;
	for (long entry = EXPORTED("s"); MEMBER(char *, "TypeName"); entry += EXPORTED("EntryArrayStride"))
		if (!MEMBER(int, "IsStatic"))
			printf("%s::%s\t%lu\n", MEMBER(char *, "TypeName"), MEMBER(char *, "FieldName"), MEMBER(long, "Offset"));
	return 0;
}
