// A contraction whose result turns out to be one column would leave all but one lane of its tiles
// idle, so it runs as a sweep, like any product of a matrix and a vector.
#pragma once

#include "codegen/cpu/contraction.h"

/// Builds a branch that runs such a box, and leaves the builder in its other arm, which the caller
/// fills and ends. Returns false, with nothing built, if there can be no sweep. `start` is as for
/// contraction_build().
bool column_branch(const Contraction *contraction, const Cpu *cpu, MlirValue start, Scope *branch);
