// The part of a file's contents that its reader has no memory for, in a scratch file.
#pragma once

#include "io/array.h"
#include "io/entries.h"

typedef struct Overflow Overflow;

/// `folder` must outlive it.
Overflow *overflow_new(const char *folder);

/// Accepts NULL.
void overflow_free(Overflow *overflow);

/// Replaces `problem` if the disk has failed. Accepts NULL.
void overflow_explain(const Overflow *overflow, Problem *problem);

// An overflow holds either bytes at any offsets, or entries.

bool overflow_put(Overflow *overflow, int64_t offset, const void *from, int64_t bytes);

/// Call this after the last overflow_put().
bool overflow_flush(Overflow *overflow);
int overflow_descriptor(const Overflow *overflow);

/// Takes a sorted list.
bool overflow_add_entries(Overflow *overflow, const Entries *entries);

/// Subtracts 1 from every coordinate so far.
void overflow_count_from_zero(Overflow *overflow);

/// Hands over lists that hold all the entries in `box`, and perhaps others, in the order in which
/// they were added. `take` fails only for lack of memory. Threads may call this at once.
typedef bool EntriesTaker(void *state, const Entries *entries);
bool overflow_visit(const Overflow *overflow, const Box *box, EntriesTaker *take, void *state,
                    Problem *problem);
