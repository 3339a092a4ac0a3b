// Plans a statement: schedules its tiles, and turns its tasks into this rank's jobs.
#pragma once

#include "runtime/plan/launch.h"

/// Within a statement. Takes over the launch. `tiling` is sorted, or NULL to have one chosen.
void submit_launch(stag_context *context, Launch *launch, const Tiling *tiling);

/// Plans the launch along a sorted tiling. The statement holds its operands.
void submit_tiles(stag_context *context, Launch *launch, Tiling tiling);
