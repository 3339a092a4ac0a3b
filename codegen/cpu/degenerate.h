// Boxes of a contraction that would leave its tiles nearly idle, and run another way. Each function
// builds a branch that runs such a box, and leaves the builder in its other arm, which the caller
// fills and ends. It returns false, with nothing built, if the contraction has no such boxes.
// `start` is as for contraction_build().
#pragma once

#include "codegen/cpu/contraction.h"

/// Where `side` is one row or one column, runs a sweep, as for any product with a vector.
bool degenerate_vector(const Contraction *contraction, const Side *side, const Cpu *cpu,
                       MlirValue start, Scope *branch);

/// A batch of tiny products, narrower than a vector, runs as scalar loops.
bool degenerate_batch(const Contraction *contraction, MlirValue start, Scope *branch);
