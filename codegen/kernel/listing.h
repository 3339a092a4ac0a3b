// The module of kernels as a person reads it, and may hand it back.
#pragma once

#include "codegen/plan.h"

#include <mlir-c/IR.h>
#include <stdio.h>

/// The module's attribute that holds its listing_origin(), as text.
#define LISTING_ORIGIN "stag.origin"

/// A hash of the kernels, without their locations, and of how the host program calls them.
uint64_t listing_origin(const Plan *plan, MlirModule kernels);
MlirAttribute listing_origin_attribute(MlirContext context, uint64_t origin);

/// Prints the module, with a comment on each kernel's statements and parameters.
void listing_print(const Plan *plan, MlirModule module, FILE *out);
