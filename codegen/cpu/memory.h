// Scalars and vectors in memory, addressed by pointer and element offset.
#pragma once

#include "codegen/mlir/builder.h"

enum { CACHE_LINE_BYTES = 64 };

/// Of an integer, index or real scalar; one for i1.
int type_bytes(MlirType type);

/// One for a scalar.
int lane_count(MlirValue value);

/// `element` itself for one lane, and a vector of it otherwise.
MlirType lanes_type(MlirType element, int lanes);

/// 0, 1, 2 and so on, as integers of `bits`.
MlirValue lanes_numbered(Builder *b, int bits, int lanes);

/// The same reals, hidden from constant folding.
MlirValue lanes_opaque(Builder *b, MlirValue value);

/// Repeats a scalar across `lanes`; leaves a vector alone.
MlirValue lanes_spread(Builder *b, MlirValue value, int lanes);

/// One lane of a vector; leaves a scalar alone.
MlirValue lanes_pick(Builder *b, MlirValue value, int lane);

/// Lanes of x and then y, as numbered in `picks`.
MlirValue lanes_shuffle(Builder *b, MlirValue x, MlirValue y, const int64_t *picks, int count);

MlirValue lanes_concatenate(Builder *b, MlirValue low, MlirValue high);

/// `count` lanes of x: `first`, and each `step` after it.
MlirValue lanes_slice(Builder *b, MlirValue x, int first, int step, int count);

/// base + offset, counted in elements of `type`.
MlirValue memory_at(Builder *b, MlirValue base, MlirType type, MlirValue offset);
MlirValue memory_at_byte(Builder *b, MlirValue base, int64_t offset);

/// The null pointer, and whether a pointer is another.
MlirValue memory_nowhere(Builder *b);
MlirValue memory_exists(Builder *b, MlirValue pointer);

/// These assume no more than an element's alignment. `mask` may be null.
MlirValue memory_load(Builder *b, MlirType type, MlirValue pointer, MlirValue mask);
void memory_store(Builder *b, MlirValue value, MlirValue pointer, MlirValue mask);

/// Keeps a load from being merged with an equal one.
void memory_pin(Builder *b, MlirValue loaded);

/// Writes an aligned vector past the caches. x86 only, and memory_drain() must follow before
/// another thread reads it.
void memory_bypass(Builder *b, MlirValue vector, MlirValue pointer);
void memory_drain(Builder *b);

void memory_prefetch(Builder *b, MlirValue pointer);

#define NO_MASK ((MlirValue){NULL})
