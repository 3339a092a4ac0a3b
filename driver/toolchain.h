// Turning generated code into an executable or a library, with the C compiler and the runtime.
#pragma once

#include "driver/file.h"
#include "driver/library.h"

#include <stdio.h>

typedef struct {
  Arena arena;
  const char *compiler;   ///< $STAGC_CC, or the one that built the runtime.
  const char *self;       ///< The stagc executable.
  const char *include;    ///< The folder of the runtime's headers.
  const char *entry;      ///< The runtime's function that main() calls, if not stag_main().
  const char *lib;        ///< The folder of its libraries.
  const Library *library; ///< What to make instead of an executable, or NULL.
  const char **archives;
  int archive_count;
} Toolchain;

/// Looks for lib/ and include/ beside stagc, as in a build folder, or above it, as in an install.
/// Call toolchain_free() either way.
bool toolchain_find(Toolchain *toolchain, Problem *problem);

/// What writes the parts of a program.
typedef struct {
  const void *state;
  Generator *c;
  Generator *object; ///< NULL if the C holds the kernels too, with OpenACC pragmas.
} Generators;

/// Writes the result to `output`, whole or not at all.
bool toolchain_build(Toolchain *toolchain, const Generators *generators, const char *output,
                     Problem *problem);

void toolchain_free(Toolchain *toolchain);
