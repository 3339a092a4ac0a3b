// Watching a whole run, as its options ask. Both are collective, and do nothing without --trace or
// --profile.
#pragma once

#include "runtime/watch/collect.h"

/// Before the first statement. Returns what session_finish() needs.
ClockReading session_start(stag_context *context);

/// After the ranks have agreed that the run, which took `seconds`, has succeeded. The profile goes
/// to `log`. Sets `failure`, on every rank, if the trace cannot be written.
void session_finish(stag_context *context, ClockReading first, double seconds, FILE *log,
                    Failure *failure);
