// The names and files of `stagc --library`.
#pragma once

#include "support/arena.h"

/// All follow from the library's path: DIR/libprog.so has DIR/prog.h and prog_run().
typedef struct {
  const char *soname, *header, *function;
} Library;

/// Fails on wrong usage.
bool library_name(Arena *arena, const char *output, const char *source, Library *library,
                  Problem *problem);
