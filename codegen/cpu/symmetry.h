// Where the two sides of a contraction are the same entries, and its body is commutative, a fresh
// result is symmetric. The tiles then skip what lies below the diagonal, which is copied from
// above. That gives the same bits as computing it.
#pragma once

#include "codegen/cpu/contraction.h"

/// Whether this call's result is symmetric, and deep enough to gain. Null if no call's can be.
/// `start` is as for contraction_build().
MlirValue symmetry_test(const Contraction *contraction, MlirValue start);

/// Fills in the lower triangle of one batch.
void symmetry_mirror(const Contraction *contraction, Position origin);
