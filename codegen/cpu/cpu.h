// Compiles a module of high-level kernels to machine code for one CPU.
//
// The module holds func.func operations on strided memrefs, no two of which overlap where one is
// written. A linalg.generic is tiled and vectorised; anything else needs an upstream lowering.
// Each public function gains a last argument: a pointer to STAG_SCRATCH_BYTES of aligned memory.
// docs/kernels.md lists the attributes that are understood.
#pragma once

#include "support/pass.h"
#include "support/problem.h"

#include <mlir-c/IR.h>
#include <stdio.h>

typedef struct Cpu Cpu;

/// The CPU with this LLVM name, or the host for NULL or "native". NULL if it is unknown.
/// "NAME/FAMILY" keeps NAME's instructions but takes the tile sizes of another family.
Cpu *cpu_create(const char *name, Problem *problem);
void cpu_free(Cpu *cpu);

/// Takes sizes such as "rows=4,block=128K" in place of the family's.
bool cpu_retile(Cpu *cpu, const char *sizes, Problem *problem);

const char *cpu_name(const Cpu *cpu);

/// Whether the host's linker can take this CPU's objects.
bool cpu_is_host_architecture(const Cpu *cpu);

/// What a program must check before it runs a kernel, as names for __builtin_cpu_supports(). The
/// list ends with NULL, and is empty except on x86-64.
const char *const *cpu_required_features(const Cpu *cpu);

/// One of the passes in their order. Its name is NULL past the last.
PassInfo cpu_pass(int index);

/// A module's attribute that names the last pass that has run over it.
#define CPU_LOWERED_THROUGH "stag.cpu_after"

/// How many of the passes have run over the module.
int cpu_passes_done(MlirModule module);

/// Runs those that have not in place, through the one named `last`, or all of them for NULL.
bool cpu_lower(const Cpu *cpu, MlirModule module, const char *last, Problem *problem);

typedef enum { CPU_LLVM_IR, CPU_ASSEMBLY, CPU_OBJECT } CpuOutput;

/// Lowers the module in place, optimises it and writes it out. An object needs libm.
bool cpu_compile(const Cpu *cpu, MlirModule module, CpuOutput output, FILE *out, Problem *problem);
