// Boxes of a contraction that would leave its tiles nearly idle, and run another way. Each function
// builds a branch that runs such a box, and leaves the builder in its other arm, which the caller
// fills and ends. It returns false, with nothing built, if the contraction has no such boxes.
// `start` is as for contraction_build().
#pragma once

#include "codegen/cpu/contraction.h"

/// One column runs as a sweep, like any product of a matrix and a vector.
bool degenerate_column(const Contraction *contraction, const Cpu *cpu, MlirValue start,
                       Scope *branch);

/// A batch of tiny products, narrower than a vector, runs as scalar loops.
bool degenerate_batch(const Contraction *contraction, MlirValue start, Scope *branch);
