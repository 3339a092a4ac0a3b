// Making room for the next job, within the pool's limit.
//
// Buffers that no admitted job uses go to disk, those that the plan needs last first, and the
// job's own come back. The transfers are jobs, so they run beside those admitted before. A job that
// could not fit by itself works on its largest buffers where they lie, through a mapping.
// The oldest job waits only for transfers, which wait for nothing, so ranks still cannot deadlock.
#pragma once

#include "runtime/execute/queue.h"

/// Whether the first job that has not been admitted now can be. If not, ask again when another has
/// finished. It may have been marked as starved.
bool room_make(Queue *queue, Job *job);

/// Keeps what an admitted job needs until it is freed. Its buffers have been placed.
void room_occupy(Pool *pool, Job *job);

/// For job_free().
void room_leave(Job *job);
