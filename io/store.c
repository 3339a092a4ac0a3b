#include "io/store.h"

#include "io/memory.h"

#include <stdlib.h>

enum { ENTRIES_BETWEEN_CHECKS = 1024 };

int64_t store_bytes(const Store *store) {
  const Entries *entries = &store->entries;
  return (entries->count * (int64_t)entries_index_bytes(entries)) +
         ((entries->count + store->filled) * (int64_t)element_size(entries->type));
}

static bool shed_entries(Store *store, int threads) {
  if (!store->overflow)
    store->overflow = overflow_new(store->folder);
  bool shed = entries_sort(&store->entries, threads) &&
              overflow_add_entries(store->overflow, &store->entries);
  store->entries.count = 0;
  return shed;
}

static bool keep_to_budget(Store *store) {
  return store->budget == 0 || store_bytes(store) <= store->budget || shed_entries(store, 1);
}

bool store_add_entries(Store *store, const Entries *entries) {
  if (store->kind == STORE_ENTRIES)
    return entries_append(&store->entries, entries, store->selected ? store->box.lo : NULL,
                          store->box.hi) &&
           keep_to_budget(store);
  for (int64_t k = 0; store->kind == STORE_COUNTS && k < entries->count; k++)
    if (!element_is_zero(entries->type, entries_value(entries, k)))
      store->counts[entries_index(entries, k, store->mode) / store->width]++;
  return true;
}

static bool shed_elements(Store *store, size_t size) {
  store->overflow = overflow_new(store->folder);
  bool shed = store->filled == 0 ||
              overflow_put(store->overflow, 0, store->elements, store->filled * (int64_t)size);
  free(store->elements);
  store->elements = NULL;
  store->capacity = store->filled = 0;
  return shed;
}

// The array grows as values come, since the first extent may be unknown and a compressed file's
// header may lie.
bool store_put(Store *store, int64_t offset, const void *values, int64_t count) {
  size_t size = element_size(store->port->type);
  if (!store->overflow && store->budget > 0 && offset + count > store->budget / (int64_t)size &&
      !shed_elements(store, size))
    return false;
  if (store->overflow)
    return overflow_put(store->overflow, offset * (int64_t)size, values, count * (int64_t)size);
  if (offset + count > store->capacity) {
    int64_t capacity = smaller(2 * (offset + count), box_volume(&store->box));
    if (!memory_resize(&store->elements, capacity, size))
      return false;
    store->capacity = capacity;
  }
  memcpy((char *)store->elements + (offset * size), values, count * size);
  store->filled = larger(store->filled, offset + count);
  return true;
}

static bool put_elements(Store *store, const int64_t *at, const void *values, int64_t count) {
  int64_t stride[STAG_MAX_RANK];
  box_strides(&store->box, store->fortran, stride);
  return store_put(store, box_offset(&store->box, stride, at), values, count);
}

bool store_add_entry(Store *store, const int64_t *at, const void *value) {
  const Box *box = &store->box;
  if (store->kind == STORE_NOTHING || !box_holds(box->rank, box->lo, box->hi, at))
    return true;
  if (store->kind == STORE_ARRAY)
    return put_elements(store, at, value, 1);
  if (element_is_zero(store->port->type, value))
    return true;
  if (store->kind == STORE_ENTRIES)
    return entries_push(&store->entries, at, value) &&
           (store->entries.count % ENTRIES_BETWEEN_CHECKS != 0 || keep_to_budget(store));
  store->counts[at[store->mode] / store->width]++;
  return true;
}

// Adds values along `mode`, starting at `at`, which is left as it was.
static bool add_run(Store *store, int64_t *at, int mode, const char *values, int64_t count) {
  const Box *box = &store->box;
  size_t size = element_size(store->port->type);
  int64_t start = at[mode];
  int64_t end = smaller(start + count, box->hi[mode]);
  at[mode] = larger(start, box->lo[mode]);
  bool ok = true;
  if (store->kind != STORE_ARRAY)
    for (; ok && at[mode] < end; at[mode]++)
      ok = store_add_entry(store, at, values + ((at[mode] - start) * size));
  else if (at[mode] < end && box_holds(box->rank, box->lo, box->hi, at))
    ok = put_elements(store, at, values + ((at[mode] - start) * size), end - at[mode]);
  at[mode] = start;
  return ok;
}

bool store_add_values(Store *store, Cursor *cursor, const void *values, int64_t count) {
  int rank = store->box.rank;
  if (store->kind == STORE_NOTHING || count == 0)
    return true;
  if (rank == 0)
    return store_add_entry(store, cursor->at, values);
  int fastest = store->fortran ? 0 : rank - 1;
  int slowest = rank - 1 - fastest;
  int step = store->fortran ? 1 : -1;
  int64_t *at = cursor->at;
  for (const char *next = values; count > 0;) {
    int64_t run = rank == 1 ? count : smaller(count, cursor->shape[fastest] - at[fastest]);
    if (!add_run(store, at, fastest, next, run))
      return false;
    next += run * element_size(store->port->type);
    count -= run;
    at[fastest] += run;
    for (int m = fastest; m != slowest && at[m] == cursor->shape[m]; m += step) {
      at[m] = 0;
      at[m + step]++;
    }
  }
  return true;
}

Array store_array(const Store *store, const char *path) {
  return (Array){.path = path,
                 .fd = store->overflow ? overflow_descriptor(store->overflow) : -1,
                 .memory = store->elements,
                 .box = store->box,
                 .dtype = dtype_of(store->port->type),
                 .fortran = store->fortran};
}

void store_count_from_zero(Store *store) {
  // What is in memory will join the overflow, and be shifted with it.
  if (store->overflow)
    overflow_count_from_zero(store->overflow);
  else
    entries_count_from_zero(&store->entries);
}

bool store_finish(Store *store, int threads) {
  if (store->kind != STORE_ENTRIES)
    return !store->overflow || overflow_flush(store->overflow);
  if (!store->overflow)
    return entries_sort(&store->entries, threads);
  bool shed = shed_entries(store, threads);
  entries_free(&store->entries);
  return shed;
}

void store_free(Store *store) {
  overflow_free(store->overflow);
  store->overflow = NULL;
  entries_free(&store->entries);
  free(store->elements);
  store->elements = NULL;
  store->capacity = store->filled = 0;
}
