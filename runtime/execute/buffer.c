#include "runtime/execute/buffer.h"

#include "runtime/device/device.h"
#include "runtime/execute/storage.h"

#include <stdlib.h>
#include <string.h>

Buffer *buffer_new(Pool *pool, stag_element type, int rank, const Range *box,
                   const stag_format *format) {
  Buffer *buffer = must_allocate(1, sizeof *buffer + ((size_t)rank * sizeof *box));
  atomic_init(&buffer->references, 1);
  buffer->pool = pool;
  buffer->format = format;
  buffer->placed = format != NULL;
  buffer->type = type;
  buffer->element_bytes = element_size(type);
  if (!format && __builtin_mul_overflow(box_size(rank, box), buffer->element_bytes, &buffer->bytes))
    buffer->bytes = SIZE_MAX;
  buffer->rank = rank;
  box_set(rank, buffer->box, box);
  return buffer;
}

bool buffer_resize(Buffer *buffer, size_t bytes) {
  storage_clear(buffer);
  buffer->bytes = bytes;
  // Only a job's buffer may be mapped, since the mapping ends with the job.
  bool maps = buffer->storage.listed && !buffer->wired && pool_prefers_mapping(buffer->pool, bytes);
  if (!maps || !storage_map(buffer, true, &(Problem){0}))
    buffer->data = pool_take(buffer->pool, bytes);
  buffer->bytes = buffer->data ? bytes : 0;
  return buffer->data != NULL;
}

Buffer *buffer_new_record(size_t bytes) {
  Buffer *buffer = buffer_new(NULL, STAG_BOOLEAN, 0, NULL, NULL);
  buffer->bytes = bytes;
  buffer->data = must_allocate(1, bytes);
  buffer->placed = true;
  return buffer;
}

Buffer *buffer_retain(Buffer *buffer) {
  if (buffer)
    atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
  return buffer;
}

void buffer_release(Buffer *buffer) {
  if (!buffer || atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) > 1)
    return;
  if (buffer->pool && buffer->meets_device)
    device_forget(buffer->pool->device, buffer);
  if (buffer->pool) {
    storage_unlist(buffer);
    storage_clear(buffer);
  } else {
    free(buffer->data);
  }
  free(buffer);
}

void buffer_strides(const Buffer *buffer, int64_t *strides) {
  int64_t stride = 1;
  for (int m = buffer->rank - 1; m >= 0; m--) {
    strides[m] = stride;
    stride *= range_length(buffer->box[m]);
  }
}

size_t buffer_offset(const Buffer *buffer, const Range *region) {
  int64_t offset = 0;
  for (int m = 0; m < buffer->rank; m++)
    offset = (offset * range_length(buffer->box[m])) + (region[m].lo - buffer->box[m].lo);
  return (size_t)offset * buffer->element_bytes;
}

int buffer_first_run_mode(const Buffer *buffer, const Range *region) {
  int mode = buffer->rank > 0 ? buffer->rank - 1 : 0;
  while (mode > 0 && range_length(region[mode]) == range_length(buffer->box[mode]))
    mode--;
  return mode;
}

bool buffer_is_contiguous(const Buffer *buffer, const Range *region) {
  return box_size(buffer_first_run_mode(buffer, region), region) == 1;
}

void buffer_visit_runs(const Buffer *to, const Buffer *from, const Range *region, RunVisitor *visit,
                       const void *state) {
  if (box_is_empty(to->rank, region))
    return;
  int outer =
      (int)max64(buffer_first_run_mode(to, region), from ? buffer_first_run_mode(from, region) : 0);
  int64_t count = box_size(to->rank - outer, region + outer);
  Range run[STAG_MAX_RANK];
  box_set(to->rank, run, region);
  Odometer place;
  for (odometer_start(&place, outer, region); place.live; odometer_next(&place)) {
    for (int m = 0; m < outer; m++)
      run[m].lo = place.at[m];
    visit(buffer_at(to, run), from ? buffer_at(from, run) : NULL, count, state);
  }
}

static void copy_run(char *to, const char *from, int64_t count, const void *state) {
  const Buffer *buffer = state;
  memcpy(to, from, (size_t)count * buffer->element_bytes);
}

void buffer_copy(const Buffer *to, const Buffer *from, const Range *region) {
  buffer_visit_runs(to, from, region, copy_run, to);
}

void memory_fill(char *to, size_t size, int64_t count, stag_scalar value) {
  enum { PATTERN_BYTES = 4096 };
  static const char ZEROS[sizeof value];
  size_t bytes = (size_t)count * size;
  if (count == 0 || memcmp(&value, ZEROS, size) == 0) {
    memset(to, 0, bytes);
    return;
  }
  memcpy(to, &value, size);
  for (size_t done = size; done < bytes;) {
    size_t step = done < PATTERN_BYTES ? done : PATTERN_BYTES;
    if (step > bytes - done)
      step = bytes - done;
    memcpy(to + done, to, step);
    done += step;
  }
}

typedef struct {
  size_t size;
  stag_scalar value;
} Filling;

static void fill_run(char *to, const char *from, int64_t count, const void *state) {
  (void)from;
  const Filling *filling = state;
  memory_fill(to, filling->size, count, filling->value);
}

void buffer_fill(const Buffer *to, const Range *region, stag_scalar value) {
  buffer_visit_runs(to, NULL, region, fill_run, &(Filling){to->element_bytes, value});
}
