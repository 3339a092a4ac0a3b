// --drill: ranks that kill themselves at chosen safe points, to try whether a site's MPI survives
// it.
#pragma once

#include "runtime/context.h"

/// Sets `point` to the count of safe points at which this rank dies, or to 0.
bool drill_read(const stag_context *context, int64_t *point, Problem *problem);

/// Finishes the rank's work so far, and dies as if it had been killed.
void drill_die(stag_context *context);
