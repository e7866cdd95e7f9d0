// Prints the ABI that the binding relies on. It is compiled once with our own
// declarations and once, with NVIDIA defined, with the real header.
#ifdef NVIDIA
#include <cuda.h>
#else
#include "../types.h"
#endif

#include "../calls.h"
#include <stddef.h>
#include <stdio.h>

#define TEXT(token) #token
#ifdef NVIDIA
// The header's macros turn a name into its symbol.
#define CALL(name, suffix, parameters, arguments)                                                    \
	_Static_assert(__builtin_types_compatible_p(__typeof__(name), CUresult parameters), #name); \
	puts(TEXT(name));
#else
#define CALL(name, suffix, parameters, arguments) puts(#name #suffix);
#endif

#define TYPE(type) printf(#type " %zu %zu\n", sizeof(type), _Alignof(type));
#define FIELD(type, field) printf(#type "." #field " %zu %zu\n", offsetof(type, field), sizeof(((type *)0)->field));
#define CONSTANT(name) printf(#name " %d\n", name);

int main(void) {
	DRIVER_CALLS(CALL)
	FIELD(CUmemLocation, type)
	FIELD(CUmemLocation, id)
	FIELD(CUmemAccessDesc, location)
	FIELD(CUmemAccessDesc, flags)
	FIELD(CUmemAllocationProp, type)
	FIELD(CUmemAllocationProp, requestedHandleTypes)
	FIELD(CUmemAllocationProp, location)
	FIELD(CUmemAllocationProp, win32HandleMetaData)
	FIELD(CUmemAllocationProp, allocFlags)
#include "names.h" // written by the test: every type and constant in types.h
}
