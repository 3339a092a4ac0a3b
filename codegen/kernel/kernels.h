// The high-level MLIR module: target-neutral kernels for a program's nests (docs/codegen.md).
#pragma once

#include "codegen/plan.h"
#include "support/problem.h"

#include <mlir-c/IR.h>

/// A kernel that has filled its fault calls this function, which does not return.
#define KERNEL_STOP "stag_stop"

bool kernels_is_stop(MlirOperation op);

/// Builds the module, and records in each statement of the plan which kernels it calls, and how.
MlirModule kernels_build(Plan *plan, MlirContext context);

/// Turns each call of KERNEL_STOP into a return of 1. Structured control flow has no early exit, so
/// the kernels that can fail become branches and blocks.
bool kernels_lower_stops(MlirModule module, Problem *problem);
