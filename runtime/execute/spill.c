#include "runtime/execute/spill.h"

#include "io/disk.h"
#include "io/scratch.h"
#include "ir/task/box.h"
#include "runtime/execute/pager.h"
#include "runtime/execute/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The system caches a file in runs of pages as long as the writes that made them, and one fault may
// map a whole run. Short ones let the pager keep up.
enum { WRITE_BYTES = 64 << 10 };

struct Spill {
  const char *folder;
  Pager *pager;
  _Atomic int64_t written;

  pthread_mutex_t lock;
  int fd;
  int64_t size;
  Extent *gaps; ///< In order, whole pages, and never adjacent.
  size_t gap_count, gap_capacity;
};

Spill *spill_new(const char *folder, size_t paging_bytes) {
  Spill *spill = must_allocate(1, sizeof *spill);
  spill->folder = folder;
  spill->pager = pager_new(paging_bytes);
  spill->fd = -1;
  pthread_mutex_init(&spill->lock, NULL);
  return spill;
}

void spill_free(Spill *spill) {
  if (!spill)
    return;
  pager_free(spill->pager);
  if (spill->fd >= 0)
    close(spill->fd);
  pthread_mutex_destroy(&spill->lock);
  free(spill->gaps);
  free(spill);
}

const char *spill_folder(const Spill *spill) {
  return spill ? spill->folder : NULL;
}

static int64_t extent_end(Extent extent) {
  return extent.offset + (int64_t)extent.bytes;
}

static void remove_gap(Spill *spill, size_t place) {
  memmove(spill->gaps + place, spill->gaps + place + 1,
          (--spill->gap_count - place) * sizeof(Extent));
}

// Returns the offset, or -1.
static int64_t take_gap(Spill *spill, size_t bytes) {
  for (size_t g = 0; g < spill->gap_count; g++) {
    Extent gap = spill->gaps[g];
    if (gap.bytes < bytes)
      continue;
    spill->gaps[g] = (Extent){gap.offset + (int64_t)bytes, gap.bytes - bytes};
    if (gap.bytes == bytes)
      remove_gap(spill, g);
    return gap.offset;
  }
  return -1;
}

// The space is allocated at once, since a mapping that met a full disk would kill the process.
static int64_t grow(Spill *spill, size_t bytes, Problem *problem) {
  if (spill->fd < 0)
    spill->fd = scratch_open(spill->folder, problem);
  if (spill->fd < 0)
    return -1;
  int error = (int64_t)bytes > scratch_room(spill->folder) ? ENOSPC : EINTR;
  while (error == EINTR)
    error = posix_fallocate(spill->fd, spill->size, (off_t)bytes);
  if (error != 0) {
    scratch_fail(spill->folder, (int64_t)bytes, error, problem);
    return -1;
  }
  spill->size += (int64_t)bytes;
  return spill->size - (int64_t)bytes;
}

bool spill_take(Spill *spill, size_t bytes, Extent *extent, Problem *problem) {
  if (extent->bytes > 0)
    return true;
  if (bytes > INT64_MAX / 2)
    return scratch_fail(spill->folder, INT64_MAX, EFBIG, problem);
  pthread_mutex_lock(&spill->lock);
  int64_t offset = take_gap(spill, pages_round(bytes));
  if (offset < 0)
    offset = grow(spill, pages_round(bytes), problem);
  pthread_mutex_unlock(&spill->lock);
  if (offset >= 0)
    *extent = (Extent){offset, bytes};
  return offset >= 0;
}

static void add_gap(Spill *spill, Extent gap) {
  size_t place = 0;
  while (place < spill->gap_count && extent_end(spill->gaps[place]) < gap.offset)
    place++;
  while (place < spill->gap_count && spill->gaps[place].offset <= extent_end(gap)) {
    gap = (Extent){min64(gap.offset, spill->gaps[place].offset),
                   gap.bytes + spill->gaps[place].bytes};
    remove_gap(spill, place);
  }
  if (spill->gap_count == spill->gap_capacity) {
    spill->gap_capacity = (2 * spill->gap_capacity) + 16;
    spill->gaps = must_resize(spill->gaps, spill->gap_capacity, sizeof gap);
  }
  memmove(spill->gaps + place + 1, spill->gaps + place, (spill->gap_count++ - place) * sizeof gap);
  spill->gaps[place] = gap;
}

void spill_give(Spill *spill, Extent *extent) {
  if (extent->bytes == 0)
    return;
  pthread_mutex_lock(&spill->lock);
  add_gap(spill, (Extent){extent->offset, pages_round(extent->bytes)});
  pthread_mutex_unlock(&spill->lock);
  *extent = (Extent){0};
}

bool spill_write(Spill *spill, Extent extent, const void *from, Problem *problem) {
  for (int64_t done = 0; done < (int64_t)extent.bytes; done += WRITE_BYTES)
    if (!scratch_write(spill->folder, spill->fd, (const char *)from + done,
                       min64(WRITE_BYTES, (int64_t)extent.bytes - done), extent.offset + done,
                       problem))
      return false;
  spill->written += (int64_t)extent.bytes;
  return true;
}

bool spill_read(Spill *spill, Extent extent, void *to, Problem *problem) {
  return disk_read(spill->folder, spill->fd, to, (int64_t)extent.bytes, extent.offset, problem);
}

void spill_foresee(Spill *spill, Extent extent) {
  posix_fadvise(spill->fd, extent.offset, (off_t)extent.bytes, POSIX_FADV_WILLNEED);
}

void *spill_map(Spill *spill, Extent extent, bool writes, Problem *problem) {
  void *memory = pager_map(spill->pager, spill->fd, extent.offset, extent.bytes);
  if (!memory)
    disk_fail(spill->folder, "map spilled data", problem);
  else if (writes)
    spill->written += (int64_t)extent.bytes;
  return memory;
}

void spill_unmap(Spill *spill, void *memory) {
  pager_unmap(spill->pager, memory);
}

int64_t spill_written(Spill *spill) {
  return spill ? spill->written : 0;
}
