// What the host program and the runtime take for granted about kernels, checked on edited ones.
#pragma once

#include "codegen/mlir/context.h"
#include "ir/diagnostic.h"

/// `original` is the program's own module at the same stage. Each returns false after diagnostics.
bool edited_check_signatures(MlirModule edited, MlirModule original, Diagnostics *diagnostics);

/// The signatures agree. A GPU's passes understand fewer forms than the CPU's.
bool edited_check_forms(MlirModule edited, MlirModule original, bool for_gpu,
                        Diagnostics *diagnostics);

/// Whether an operation of a module is a function that the host program calls.
bool is_kernel_function(MlirOperation op);

/// The operation of `module` that has the same name as `function`, or null.
MlirOperation find_namesake(MlirModule module, MlirOperation function);

/// Empty for an operation without one. A NUL follows it.
const char *symbol_name(MlirOperation op);
