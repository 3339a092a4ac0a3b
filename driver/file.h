// Whole files, read into memory and written in one step.
#pragma once

#include "support/problem.h"

#include <stdio.h>
#include <sys/types.h>

/// `data` is followed by a NUL, and is released with free().
typedef struct {
  char *data;
  size_t size;
} Bytes;

/// Fails on a file of more than `limit` bytes. Leaves `bytes` empty on failure.
bool file_read(const char *path, size_t limit, Bytes *bytes, Problem *problem);

/// Replaces the file, whole or not at all. "-" is standard output.
bool file_publish(const char *path, Bytes bytes, bool executable, Problem *problem);

typedef bool Generator(const void *state, FILE *out, Problem *problem);

/// Publishes what the generator writes, if it succeeds.
bool file_generate(const char *path, Generator *generate, const void *state, Problem *problem);

/// Makes a folder and those above it, unless they exist. Sets errno on failure.
bool file_make_folders(const char *path, mode_t mode);

/// Whether both names lead to one regular file.
bool file_same(const char *a, const char *b);

/// The folder for temporary files.
const char *file_temporary_folder(void);
