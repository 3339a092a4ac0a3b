// Trying something in a process of its own. MLIR, LLVM and our passes trust their input, and may
// crash on what a user has written.
#pragma once

#include "codegen/mlir/context.h"

/// May set the complaint, which is all that survives it.
typedef bool Attempt(void *state, MlirComplaint *complaint);

typedef enum {
  TRIAL_PASSED,
  TRIAL_FAILED,
  TRIAL_CRASHED,     ///< The complaint says how.
  TRIAL_NOT_STARTED, ///< Likewise.
} TrialOutcome;

/// Nothing that the attempt prints is shown.
TrialOutcome trial_run(Attempt *attempt, void *state, MlirComplaint *complaint);
