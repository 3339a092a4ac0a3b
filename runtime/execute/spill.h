// The file where a rank keeps the blocks that its memory cannot hold. It is made when first needed.
// Any thread may call these.
#pragma once

#include "support/problem.h"

#include <stddef.h>
#include <stdint.h>

typedef struct Spill Spill;

/// A stretch of the file. There is none if `bytes` is 0.
typedef struct {
  int64_t offset;
  size_t bytes;
} Extent;

/// `folder` must outlive it. Mapped extents may keep `paging_bytes` in memory, together.
Spill *spill_new(const char *folder, size_t paging_bytes);

/// Accepts NULL. Nothing is mapped any more.
void spill_free(Spill *spill);

/// Accepts NULL, and returns it.
const char *spill_folder(const Spill *spill);

/// Sets disk space aside, unless `extent` has some already.
bool spill_take(Spill *spill, size_t bytes, Extent *extent, Problem *problem);
void spill_give(Spill *spill, Extent *extent);

bool spill_write(Spill *spill, Extent extent, const void *from, Problem *problem);
bool spill_read(Spill *spill, Extent extent, void *to, Problem *problem);

/// Asks the system to start reading it.
void spill_foresee(Spill *spill, Extent extent);

/// Memory that is the extent itself, or NULL. Set `writes` if it may be changed.
void *spill_map(Spill *spill, Extent extent, bool writes, Problem *problem);
void spill_unmap(Spill *spill, void *memory);

/// Bytes that have been written, or mapped for writing.
int64_t spill_written(Spill *spill);
