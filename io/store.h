// What is kept of a file that can only be read from start to end.
#pragma once

#include "io/overflow.h"

typedef enum { STORE_NOTHING, STORE_COUNTS, STORE_ENTRIES, STORE_ARRAY } StoreKind;

typedef struct {
  StoreKind kind;
  const stag_port *port;
  Box box;       ///< What lies outside is dropped.
  bool selected; ///< Whether anything can lie outside.
  Entries entries;
  bool fortran; ///< STORE_ARRAY: the order of `elements`, which fill the box.
  void *elements;
  int64_t capacity, filled;
  int mode; ///< STORE_COUNTS: see input_histogram().
  int64_t width;
  int64_t *counts;
  int64_t budget; ///< Bytes beyond which it all goes to `folder`, or 0.
  const char *folder;
  Overflow *overflow; ///< NULL until then.
} Store;

/// The place of the next value of a dense file. The slowest mode's extent is not looked at.
typedef struct {
  const int64_t *shape;
  int64_t at[STAG_MAX_RANK];
} Cursor;

// These fail only for lack of memory, or as overflow_explain() says.

/// Not for STORE_ARRAY.
bool store_add_entries(Store *store, const Entries *entries);
bool store_add_entry(Store *store, const int64_t *at, const void *value);

/// Adds the next `count` values of a dense file, which come in the store's order.
bool store_add_values(Store *store, Cursor *cursor, const void *values, int64_t count);

/// The elements of a STORE_ARRAY.
Array store_array(const Store *store, const char *path);

/// Copies values to a STORE_ARRAY, in its order, from its element number `offset` on.
bool store_put(Store *store, int64_t offset, const void *values, int64_t count);

/// Subtracts 1 from every coordinate so far.
void store_count_from_zero(Store *store);

/// Call this after the last addition. Entries that are in memory are then canonical.
bool store_finish(Store *store, int threads);

/// What it holds in memory.
int64_t store_bytes(const Store *store);

void store_free(Store *store);
