// stale(A, s), and the loop whose rounds it counts.
#pragma once

#include "frontend/builtin.h"

Value stale_lower(Lowering *l, const BuiltinCall *call);

/// Once the whole program is lowered, gives each read to the innermost loop that assigns its
/// tensor, and marks that loop's rounds. A read that has no such loop becomes the tensor itself.
void stale_place(Lowering *l);
