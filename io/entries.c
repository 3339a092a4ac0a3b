#include "io/entries.h"

#include "io/box.h"
#include "io/memory.h"

#include <stdlib.h>

void entries_coordinates(const Entries *entries, int64_t entry, int64_t *at) {
  for (int m = 0; m < entries->rank; m++)
    at[m] = entries_index(entries, entry, m);
}

bool entries_reserve(Entries *entries, int64_t count) {
  if (count <= entries->capacity)
    return true;
  int64_t capacity = larger(count, 2 * entries->capacity);
  if (!memory_resize(&entries->index, capacity, entries_index_bytes(entries)))
    return false;
  if (!memory_resize(&entries->values, capacity, element_size(entries->type))) {
    if (entries->capacity == 0) { // Or the array would pass for a borrowed one.
      free(entries->index);
      entries->index = NULL;
    }
    return false;
  }
  entries->capacity = capacity;
  return true;
}

bool entries_widen(Entries *entries) {
  if (!entries->wide && entries->capacity > 0) {
    void *index = NULL;
    if (!memory_resize(&index, entries->capacity, entries->rank * sizeof(int64_t)))
      return false;
    for (int64_t k = 0; k < entries->count * entries->rank; k++)
      ((int64_t *)index)[k] = ((const uint32_t *)entries->index)[k];
    free(entries->index);
    entries->index = index;
  }
  entries->wide = true;
  return true;
}

bool entries_push(Entries *entries, const int64_t *at, const void *value) {
  int rank = entries->rank;
  int64_t bits = 0;
  for (int m = 0; m < rank; m++)
    bits |= at[m];
  if (bits > UINT32_MAX && !entries_widen(entries))
    return false;
  if (!entries_reserve(entries, entries->count + 1))
    return false;
  int64_t entry = entries->count++;
  for (int m = 0; m < rank; m++) {
    if (entries->wide)
      ((int64_t *)entries->index)[(entry * rank) + m] = at[m];
    else
      ((uint32_t *)entries->index)[(entry * rank) + m] = (uint32_t)at[m];
  }
  size_t size = element_size(entries->type);
  copy_small((char *)entries->values + (entry * size), value, size);
  return true;
}

bool entries_append(Entries *entries, const Entries *from, const int64_t *lo, const int64_t *hi) {
  if (!lo && from->wide == entries->wide && from->count > 0) {
    if (!entries_reserve(entries, entries->count + from->count))
      return false;
    size_t bytes = entries_index_bytes(from);
    memcpy((char *)entries->index + (entries->count * bytes), from->index, from->count * bytes);
    memcpy(entries_value(entries, entries->count), from->values,
           from->count * element_size(from->type));
    entries->count += from->count;
    return true;
  }
  int64_t at[STAG_MAX_RANK] = {0};
  for (int64_t k = 0; k < from->count; k++) {
    entries_coordinates(from, k, at);
    if ((!lo || box_holds(from->rank, lo, hi, at)) &&
        !entries_push(entries, at, entries_value(from, k)))
      return false;
  }
  return true;
}

bool entries_append_dense(Entries *entries, const int64_t *lo, const int64_t *hi,
                          const void *data) {
  Box box = box_make(entries->rank, lo, hi);
  if (box_volume(&box) == 0)
    return true;
  Box at = box;
  size_t size = element_size(entries->type);
  const char *value = data;
  do {
    if (!element_is_zero(entries->type, value) && !entries_push(entries, at.lo, value))
      return false;
    value += size;
  } while (box_step(&box, 0, box.rank, at.lo));
  return true;
}

void entries_drop_zeros(Entries *entries) {
  size_t bytes = entries_index_bytes(entries);
  size_t size = element_size(entries->type);
  char *index = entries->index;
  char *values = entries->values;
  stag_element type = entries->type;
  int64_t kept = 0;
  while (kept < entries->count && !element_is_zero(type, values + (kept * size)))
    kept++;
  for (int64_t k = kept; k < entries->count; k++) {
    if (element_is_zero(type, values + (k * size)))
      continue;
    copy_small(index + (kept * bytes), index + (k * bytes), bytes);
    copy_small(values + (kept * size), values + (k * size), size);
    kept++;
  }
  entries->count = kept;
}

void entries_count_from_zero(Entries *entries) {
  for (int64_t k = 0; k < entries->count * entries->rank; k++) {
    if (entries->wide)
      ((int64_t *)entries->index)[k]--;
    else
      ((uint32_t *)entries->index)[k]--;
  }
}

// How many entries come before `at` in row-major order, counting one there too if `inclusive`.
static int64_t count_before(const Entries *entries, const int64_t *at, bool inclusive) {
  int64_t low = 0;
  int64_t high = entries->count;
  while (low < high) {
    int64_t middle = low + ((high - low) / 2);
    int m = 0;
    while (m < entries->rank && entries_index(entries, middle, m) == at[m])
      m++;
    if (m < entries->rank ? entries_index(entries, middle, m) < at[m] : inclusive)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

Entries entries_stretch(const Entries *entries, const int64_t *lo, const int64_t *hi) {
  int64_t last[STAG_MAX_RANK] = {0};
  for (int m = 0; m < entries->rank; m++)
    last[m] = hi[m] - 1;
  int64_t begin = count_before(entries, lo, false);
  int64_t end = count_before(entries, last, true);
  Entries stretch = {.type = entries->type, .rank = entries->rank, .wide = entries->wide};
  if (begin < end) {
    stretch.count = end - begin;
    stretch.index = (char *)entries->index + (begin * entries_index_bytes(entries));
    stretch.values = entries_value(entries, begin);
  }
  return stretch;
}

void entries_to_dense(const Entries *entries, const int64_t *lo, const int64_t *hi, void *data) {
  Box box = box_make(entries->rank, lo, hi);
  if (box_volume(&box) == 0)
    return;
  size_t size = element_size(entries->type);
  memset(data, 0, box_volume(&box) * size);
  int64_t stride[STAG_MAX_RANK];
  int64_t at[STAG_MAX_RANK] = {0};
  box_strides(&box, false, stride);
  Entries stretch = entries_stretch(entries, box.lo, box.hi);
  for (int64_t k = 0; k < stretch.count; k++) {
    entries_coordinates(&stretch, k, at);
    if (box_holds(box.rank, box.lo, box.hi, at))
      copy_small((char *)data + (box_offset(&box, stride, at) * size), entries_value(&stretch, k),
                 size);
  }
}

void entries_free(Entries *entries) {
  if (entries->capacity > 0) {
    free(entries->index);
    free(entries->values);
  }
  *entries = (Entries){.type = entries->type, .rank = entries->rank};
}
