// What a program's library calls, in place of stag_main().
#pragma once

#include "runtime/program.h"

/// The first two members never move, so that any runtime can refuse any library.
typedef struct {
  uint64_t interface; ///< A hash of the runtime's headers that it was compiled with.
  const char *name;
  const stag_program *program;
} stag_library;

/// `ports` has a pointer for each port: to a parameter's value, to an input's tensor, or to where
/// an output goes. For a network's input, it is to an array of `count` tensors. Otherwise `count`
/// is that of the positional `words`.
stag_status stag_library_call(stag_context *context, const stag_library *library,
                              const void *const *ports, int count, const char *const *words);
