// Code generation, as the driver sees it. A program is the host C, compiled with the repository's
// root on the include path (it needs runtime/program.h, runtime/scalar.h and support/*.h), linked
// with the kernels' object file and the runtime.
#pragma once

#include "ir/loop/ir.h"
#include "support/pass.h"
#include "support/problem.h"

#include <stdio.h>

typedef enum {
  CODEGEN_HOST_C,       ///< The host program: C11, for the baseline processor.
  CODEGEN_MLIR,         ///< The kernels, exactly as they enter the lowering.
  CODEGEN_LLVM,         ///< The kernels as optimised LLVM IR.
  CODEGEN_ASSEMBLY,     ///< The kernels as assembly text.
  CODEGEN_OBJECT,       ///< The kernels as an object file.
  CODEGEN_GPU_LLVM,     ///< The GPU kernels as optimised LLVM IR.
  CODEGEN_GPU_ASSEMBLY, ///< The GPU kernels as PTX for sm_80, or as assembly text for gfx90a.
} CodegenOutput;

typedef struct Codegen Codegen;

/// Plans the kernels of `module`, which has been through the passes, is supported, and outlives the
/// result. `cpu` is a processor's name, or NULL for this machine's. NULL if the name is unknown.
Codegen *codegen_new(IrModule *module, const char *cpu, Problem *problem);

/// Sets the CPU's tile sizes from the text of --tile.
bool codegen_retile(Codegen *codegen, const char *sizes, Problem *problem);

typedef struct {
  stag_vendor vendor;
  bool tf32; ///< Whether products of Floats may round their factors for the tensor cores.
} CodegenGpu;

/// Takes a module that the user has edited in place of the kernels, if it fits the program and can
/// be lowered; otherwise prints diagnostics. `gpu` is what codegen_add_gpu() will get, or NULL.
bool codegen_adopt(Codegen *codegen, const Source *edited, const CodegenGpu *gpu, FILE *errors);

/// Gives the statements GPU kernels too, and leaves a remark on each. The host C then holds their
/// images, and takes time to write. Call it at most once, before writing anything.
void codegen_add_gpu(Codegen *codegen, CodegenGpu options);

/// Writes one output; any number may be asked for, in any order. The host C takes no time, so write
/// it first and compile it while the object is being made. The caller checks `out` for errors.
bool codegen_write(Codegen *codegen, CodegenOutput output, FILE *out, Problem *problem);

/// One of the passes over the CPU's kernels, in their order. Its name is NULL past the last.
PassInfo codegen_cpu_pass(int index);

/// How many of them an adopted module had already been through.
int codegen_cpu_passes_done(const Codegen *codegen);

/// Writes the CPU's kernels as MLIR, after the pass with that name.
bool codegen_write_cpu_mlir(Codegen *codegen, const char *after, FILE *out, Problem *problem);

/// Likewise for the GPU's.
PassInfo codegen_gpu_pass(int index);
bool codegen_write_gpu_mlir(Codegen *codegen, const char *after, FILE *out, Problem *problem);

void codegen_free(Codegen *codegen);
