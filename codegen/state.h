// The inside of a Codegen.
#pragma once

#include "codegen/codegen.h"
#include "codegen/cpu/cpu.h"
#include "codegen/plan.h"

struct Codegen {
  Cpu *cpu;
  Plan plan;
  MlirContext context;
  MlirModule kernels;
  uint64_t origin; ///< See listing_origin(). 0 until it is needed.
};

/// Lowers a copy of the kernels for the CPU, through the pass called `last` if given. Null on
/// failure.
MlirModule codegen_lowered(const Codegen *codegen, const char *last, Problem *problem);
