// Safe points: the places in the host program where a run is wholly described by the point's
// number, the bytes of the host's state and the slots' versions, and from which it can start again.
#pragma once

#include "runtime/keep/pace.h"

typedef struct Keep {
  Pace pace;
  int resume_point; ///< Where the next call of the program's `run` starts; 0 for the beginning.
  void *resume_state;
} Keep;

/// Sets the context's `keep` if its options ask for safe points.
void keep_start(stag_context *context);
void keep_finish(stag_context *context);

/// Makes the next call of the program's `run` start at a safe point, with a copy of `state`. The
/// caller fills the slots. That call passes the point itself again.
void keep_resume_at(stag_context *context, int point, const void *state);
