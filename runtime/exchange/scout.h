// One quick pass over a matrix, to learn what a cover could save before paying for one.
#pragma once

#include "runtime/context.h"
#include "runtime/exchange/indices.h"

/// Collective, and waits for the matrix, whose two levels are not blocked. `rows` and `columns`
/// divide the modes of those levels. Fills in its `scouted`, or refuses the statement.
void scout_matrix(stag_context *context, Version *matrix, Division rows, Division columns);
