// A sparse tensor's entries, as a list of coordinates and values.
#pragma once

#include "support/element.h"

/// Set `type` and `rank`, and zero the rest, for an empty list. A list is "canonical" if it is in
/// row-major order and repeats no coordinates.
typedef struct {
  stag_element type;
  int rank;
  int64_t count;
  int64_t capacity; ///< 0 if the arrays are borrowed: such a list is read-only.
  bool wide;        ///< Whether coordinates are int64_t. They are uint32_t while all of them fit.
  void *index;      ///< `rank` coordinates for each entry, counted from the tensor's corner.
  void *values;
} Entries;

static inline int64_t entries_index(const Entries *entries, int64_t entry, int mode) {
  int64_t place = (entry * entries->rank) + mode;
  return entries->wide ? ((const int64_t *)entries->index)[place]
                       : ((const uint32_t *)entries->index)[place];
}

/// The bytes that one entry's coordinates take.
static inline size_t entries_index_bytes(const Entries *entries) {
  return (size_t)entries->rank * (entries->wide ? sizeof(int64_t) : sizeof(uint32_t));
}

static inline void *entries_value(const Entries *entries, int64_t entry) {
  return (char *)entries->values + (entry * element_size(entries->type));
}

void entries_coordinates(const Entries *entries, int64_t entry, int64_t *at);

// Those of the following that return bool fail only for lack of memory.

/// Makes room for `count` entries in all.
bool entries_reserve(Entries *entries, int64_t count);

/// Switches to int64_t coordinates.
bool entries_widen(Entries *entries);

bool entries_push(Entries *entries, const int64_t *at, const void *value);

/// Appends the entries of `from` that lie in [lo, hi), or all of them if `lo` is NULL.
bool entries_append(Entries *entries, const Entries *from, const int64_t *lo, const int64_t *hi);

/// Appends the non-zero elements of the box [lo, hi), which `data` holds row-major and contiguous.
bool entries_append_dense(Entries *entries, const int64_t *lo, const int64_t *hi, const void *data);

/// Makes the list canonical. Repeats are summed in the order given, whatever `threads` is.
bool entries_sort(Entries *entries, int threads);

void entries_drop_zeros(Entries *entries);

/// Subtracts 1 from every coordinate.
void entries_count_from_zero(Entries *entries);

/// Borrows the shortest stretch of a canonical list that holds all of its entries in [lo, hi).
/// It holds no others if the box is whole in every mode but the first.
Entries entries_stretch(const Entries *entries, const int64_t *lo, const int64_t *hi);

/// Fills the box [lo, hi), row-major and contiguous in `data`, from a canonical list.
void entries_to_dense(const Entries *entries, const int64_t *lo, const int64_t *hi, void *data);

/// Leaves the list empty. Borrowed arrays are left alone.
void entries_free(Entries *entries);
