// Where a buffer's contents are: in the pool's memory, on disk, or on disk and mapped.
//
// A buffer that an admitted job uses is pinned, and stays where it is. Any other may be sent to
// disk. Unless a function says otherwise, it is for one thread at a time: the executor's lock.
#pragma once

#include "runtime/execute/buffer.h"

/// The buffer has its memory, or its mapping.
void storage_pin(Buffer *buffer);

/// A mapping ends with the last pin.
void storage_unpin(Buffer *buffer, bool written);

static inline bool storage_may_evict(const Buffer *buffer) {
  return buffer->storage.pins == 0 && buffer->storage.listed && buffer->data && !buffer->wired;
}

/// Writes a buffer that is not pinned, unless the disk has its contents. Needs no lock.
bool storage_save(Buffer *buffer, Problem *problem);

/// Frees the memory of a buffer that has been saved, or that could not be read back.
void storage_drop(Buffer *buffer);

/// Gives a buffer that has no memory its place on disk instead.
bool storage_map(Buffer *buffer, bool writes, Problem *problem);

/// Frees its memory and its place on disk. For its last holder, or a job that writes it.
void storage_clear(Buffer *buffer);

/// Takes it off the pool's list. Any thread may call this, for a buffer that is dying.
void storage_unlist(Buffer *buffer);

/// Offers the buffers that may be evicted and that the latest survey has not foreseen, those
/// longest in memory first, until `take` returns false. Each comes with a reference. `take` must
/// not call the pool, nor release anything.
void storage_offer(Pool *pool, bool (*take)(Buffer *buffer, void *state), void *state);
