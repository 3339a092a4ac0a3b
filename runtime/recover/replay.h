// Goes through a lineage again on the ranks that are left, running only the points that are needed.
#pragma once

#include "runtime/recover/needs.h"

/// Fills the slots as they were at the point of resumption. Adds to `recomputed` the tasks of the
/// deeds that had been started before.
stag_status replay_deeds(stag_context *context, const Lineage *lineage, const Census *census,
                         const Needs *needs, int64_t *recomputed);
