#include "io/overflow.h"

#include "io/disk.h"
#include "io/memory.h"
#include "io/scratch.h"
#include "support/arena.h"

#include <stdlib.h>
#include <unistd.h>

enum { BATCH_ENTRIES = 8192, PENDING_BYTES = 256 << 10 };

/// Neighbouring entries of a sorted list: their coordinates in the file, and then their values.
typedef struct {
  int64_t offset;
  Entries shape;    ///< Without arrays.
  int64_t *lo, *hi; ///< A box around them.
} Batch;

struct Overflow {
  const char *folder;
  int fd;
  bool failed;
  Problem problem;

  char *pending; ///< Bytes that are still to be written.
  int64_t pending_offset, pending_bytes;

  Arena arena;
  Batch *batches;
  int batch_count;
  int64_t size, base;
};

Overflow *overflow_new(const char *folder) {
  Overflow *overflow = must_allocate(1, sizeof *overflow);
  overflow->folder = folder;
  overflow->fd = scratch_open(folder, &overflow->problem);
  overflow->failed = overflow->fd < 0;
  return overflow;
}

void overflow_free(Overflow *overflow) {
  if (!overflow)
    return;
  if (overflow->fd >= 0)
    close(overflow->fd);
  free(overflow->pending);
  arena_free(&overflow->arena);
  free(overflow);
}

void overflow_explain(const Overflow *overflow, Problem *problem) {
  if (overflow && overflow->failed)
    *problem = overflow->problem;
}

int overflow_descriptor(const Overflow *overflow) {
  return overflow->fd;
}

static bool write_at(Overflow *overflow, int64_t offset, const void *from, int64_t bytes) {
  overflow->failed = overflow->failed || !scratch_write(overflow->folder, overflow->fd, from, bytes,
                                                        offset, &overflow->problem);
  return !overflow->failed;
}

bool overflow_flush(Overflow *overflow) {
  int64_t bytes = overflow->pending_bytes;
  overflow->pending_bytes = 0;
  return write_at(overflow, overflow->pending_offset, overflow->pending, bytes);
}

bool overflow_put(Overflow *overflow, int64_t offset, const void *from, int64_t bytes) {
  bool follows = offset == overflow->pending_offset + overflow->pending_bytes;
  if ((!follows || overflow->pending_bytes + bytes > PENDING_BYTES) && !overflow_flush(overflow))
    return false;
  if (bytes > PENDING_BYTES)
    return write_at(overflow, offset, from, bytes);
  if (!overflow->pending)
    overflow->pending = must_resize(NULL, PENDING_BYTES, 1);
  if (overflow->pending_bytes == 0)
    overflow->pending_offset = offset;
  memcpy(overflow->pending + overflow->pending_bytes, from, bytes);
  overflow->pending_bytes += bytes;
  return true;
}

static int64_t index_bytes(const Entries *entries) {
  return entries->count * (int64_t)entries_index_bytes(entries);
}

static int64_t value_bytes(const Entries *entries) {
  return entries->count * (int64_t)element_size(entries->type);
}

static bool add_batch(Overflow *overflow, const Entries *entries, int64_t first) {
  int rank = entries->rank;
  Batch batch = {overflow->size,
                 {.type = entries->type,
                  .rank = rank,
                  .count = smaller(BATCH_ENTRIES, entries->count - first),
                  .wide = entries->wide},
                 ARENA_ARRAY(&overflow->arena, int64_t, rank),
                 ARENA_ARRAY(&overflow->arena, int64_t, rank)};
  entries_coordinates(entries, first, batch.lo);
  for (int64_t k = first; k < first + batch.shape.count; k++)
    for (int m = 0; m < rank; m++) {
      batch.lo[m] = smaller(batch.lo[m], entries_index(entries, k, m));
      batch.hi[m] = larger(batch.hi[m], entries_index(entries, k, m) + 1);
    }
  ARENA_PUSH(&overflow->arena, overflow->batches, overflow->batch_count, batch);
  int64_t values = batch.offset + index_bytes(&batch.shape);
  overflow->size = values + value_bytes(&batch.shape);
  return write_at(overflow, batch.offset,
                  (const char *)entries->index + (first * entries_index_bytes(entries)),
                  index_bytes(&batch.shape)) &&
         write_at(overflow, values, entries_value(entries, first), value_bytes(&batch.shape));
}

bool overflow_add_entries(Overflow *overflow, const Entries *entries) {
  for (int64_t first = 0; first < entries->count; first += BATCH_ENTRIES)
    if (!add_batch(overflow, entries, first))
      return false;
  return true;
}

void overflow_count_from_zero(Overflow *overflow) {
  overflow->base = 1;
}

static bool batch_meets(const Batch *batch, int64_t base, const Box *box) {
  for (int m = 0; m < box->rank; m++)
    if (batch->lo[m] - base >= box->hi[m] || batch->hi[m] - base <= box->lo[m])
      return false;
  return true;
}

static bool visit_batch(const Overflow *overflow, const Batch *batch, EntriesTaker *take,
                        void *state, Problem *problem) {
  Entries entries = batch->shape;
  bool ok =
      (entries_reserve(&entries, entries.count) || memory_exhausted(overflow->folder, problem)) &&
      disk_read(overflow->folder, overflow->fd, entries.index, index_bytes(&entries), batch->offset,
                problem) &&
      disk_read(overflow->folder, overflow->fd, entries.values, value_bytes(&entries),
                batch->offset + index_bytes(&entries), problem);
  if (ok && overflow->base == 1)
    entries_count_from_zero(&entries);
  ok = ok && (take(state, &entries) || memory_exhausted(overflow->folder, problem));
  entries_free(&entries);
  return ok;
}

bool overflow_visit(const Overflow *overflow, const Box *box, EntriesTaker *take, void *state,
                    Problem *problem) {
  for (int b = 0; b < overflow->batch_count; b++)
    if (batch_meets(&overflow->batches[b], overflow->base, box) &&
        !visit_batch(overflow, &overflow->batches[b], take, state, problem))
      return false;
  return true;
}
