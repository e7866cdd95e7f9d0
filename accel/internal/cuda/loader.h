// Go cannot call a function pointer, so each driver call cuX has a wrapper, call_cuX.
#pragma once

#include "types.h"

#include "calls.h"

#define DECLARE(name, suffix, parameters, arguments) CUresult call_##name parameters;
DRIVER_CALLS(DECLARE)

// load_driver finds every call, or returns what went wrong. Its caller must
// stay on one thread until it has copied that message.
const char *load_driver(void);

// import_descriptor passes the descriptor's value as a pointer, which Go may not do.
CUresult import_descriptor(CUmemGenericAllocationHandle *handle, int fd);
