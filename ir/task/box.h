// Boxes of indices, and the cut points that divide them. A box is an array of ranges.
#pragma once

#include "support/arena.h"
#include "support/element.h"

/// [lo, hi); empty unless lo < hi.
typedef struct {
  int64_t lo, hi;
} Range;

static inline int64_t min64(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b) {
  return a > b ? a : b;
}

/// Saturates, as does box_size().
static inline int64_t range_length(Range range) {
  int64_t length = 0;
  if (range.hi <= range.lo)
    return 0;
  return __builtin_sub_overflow(range.hi, range.lo, &length) ? INT64_MAX : length;
}

/// Part `part` of `parts` nearly equal ones.
Range range_part(Range range, int64_t part, int64_t parts);

static inline int64_t box_size(int rank, const Range *box) {
  int64_t volume = 1;
  for (int m = 0; m < rank; m++)
    if (__builtin_mul_overflow(volume, range_length(box[m]), &volume))
      volume = INT64_MAX;
  return volume;
}

/// The size of a box that may be far too large to count, as those of sparse tensors are.
static inline double box_measure(int rank, const Range *box) {
  double measure = 1;
  for (int m = 0; m < rank; m++)
    measure *= (double)range_length(box[m]);
  return measure;
}

static inline bool box_is_empty(int rank, const Range *box) {
  for (int m = 0; m < rank; m++)
    if (box[m].hi <= box[m].lo)
      return true;
  return false;
}

static inline bool box_equal(int rank, const Range *a, const Range *b) {
  for (int m = 0; m < rank; m++)
    if (a[m].lo != b[m].lo || a[m].hi != b[m].hi)
      return false;
  return true;
}

static inline bool box_contains(int rank, const Range *outer, const Range *inner) {
  for (int m = 0; m < rank; m++)
    if (inner[m].lo < outer[m].lo || inner[m].hi > outer[m].hi)
      return false;
  return true;
}

static inline void box_set(int rank, Range *to, const Range *from) {
  for (int m = 0; m < rank; m++)
    to[m] = from[m];
}

/// Mixes a box into a hash.
uint64_t box_hash(uint64_t hash, int rank, const Range *box);

/// Returns whether anything is left. `out` may be `a` or `b`.
static inline bool box_intersect(int rank, const Range *a, const Range *b, Range *out) {
  for (int m = 0; m < rank; m++)
    out[m] = (Range){max64(a[m].lo, b[m].lo), min64(a[m].hi, b[m].hi)};
  return !box_is_empty(rank, out);
}

/// Grows `hull` until it holds `box`.
void box_extend(int rank, Range *hull, const Range *box);

/// Unzips a box, for interfaces that take two arrays.
void box_bounds(int rank, const Range *box, int64_t *lo, int64_t *hi);

/// Counts through the points of a box in row-major order:
/// `for (odometer_start(&o, rank, box); o.live; odometer_next(&o))`.
typedef struct {
  bool live;
  int rank;
  int64_t at[STAG_MAX_RANK];
  Range box[STAG_MAX_RANK];
} Odometer;

void odometer_start(Odometer *odometer, int rank, const Range *box);
void odometer_next(Odometer *odometer);

/// `count` segments: segment k is [points[k], points[k + 1]). Only a lone segment may be empty.
typedef struct {
  int64_t count;
  const int64_t *points;
} Cuts;

static inline Range cuts_segment(Cuts cuts, int64_t segment) {
  return (Range){cuts.points[segment], cuts.points[segment + 1]};
}

/// The segment that holds `index`, or the nearest.
int64_t cuts_find(Cuts cuts, int64_t index);

/// The segments that meet a range that is not empty.
Range cuts_span(Cuts cuts, Range range);

/// Each segment in `parts` nearly equal ones.
Cuts cuts_refine(Arena *arena, Cuts cuts, int64_t parts);

/// Gathers cut points in any order. Repeats, and points not strictly inside `range`, are dropped.
typedef struct {
  Arena *arena;
  Range range;
  int64_t *points;
  int64_t count;
} CutList;

CutList cut_list_start(Arena *arena, Range range);
void cut_list_add(CutList *list, int64_t point);
void cut_list_add_all(CutList *list, Cuts cuts);

/// Adds the points that divide the range into `parts` nearly equal ones.
void cut_list_add_even(CutList *list, int64_t parts);

/// Adds each point that is `phase` more than a multiple of `edge`.
void cut_list_add_every(CutList *list, int64_t edge, int64_t phase);
Cuts cut_list_finish(CutList *list);
