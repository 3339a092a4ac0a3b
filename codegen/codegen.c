#include "codegen/codegen.h"

#include "codegen/gpu/gpu.h"
#include "codegen/host/host.h"
#include "codegen/kernel/kernels.h"
#include "codegen/kernel/listing.h"
#include "codegen/mlir/builder.h"
#include "codegen/state.h"

#include <stdlib.h>

Codegen *codegen_new(IrModule *module, const char *cpu, Problem *problem) {
  Cpu *target = cpu_create(cpu, problem);
  if (!target)
    return NULL;
  Codegen *codegen = must_allocate(1, sizeof *codegen);
  *codegen = (Codegen){.cpu = target, .plan = plan_new(module), .context = mlir_context_create()};
  codegen->kernels = kernels_build(&codegen->plan, codegen->context);
  if (mlir_verify(codegen->kernels, problem) && mlir_run_passes(codegen->kernels, "cse", problem))
    return codegen;
  codegen_free(codegen);
  return NULL;
}

bool codegen_retile(Codegen *codegen, const char *sizes, Problem *problem) {
  return cpu_retile(codegen->cpu, sizes, problem);
}

void codegen_add_gpu(Codegen *codegen, CodegenGpu options) {
  codegen->plan.gpu = gpu_create(&codegen->plan, codegen->kernels, options.vendor, options.tf32);
}

static bool prepare_for_cpu(MlirModule module, Problem *problem) {
  return cpu_passes_done(module) > 0 || kernels_lower_stops(module, problem);
}

static bool compile(const Codegen *codegen, CpuOutput output, FILE *out, Problem *problem) {
  MlirModule copy = mlir_clone_module(codegen->kernels);
  bool compiled =
      prepare_for_cpu(copy, problem) && cpu_compile(codegen->cpu, copy, output, out, problem);
  mlirModuleDestroy(copy);
  return compiled;
}

MlirModule codegen_lowered(const Codegen *codegen, const char *last, Problem *problem) {
  MlirModule copy = mlir_clone_module(codegen->kernels);
  if (prepare_for_cpu(copy, problem) && cpu_lower(codegen->cpu, copy, last, problem))
    return copy;
  mlirModuleDestroy(copy);
  return (MlirModule){NULL};
}

// Prints a copy of the kernels, at any stage, and destroys it.
static void list_copy(Codegen *codegen, MlirModule copy, FILE *out) {
  if (codegen->origin == 0)
    codegen->origin = listing_origin(&codegen->plan, codegen->kernels);
  mlir_set_attribute(mlirModuleGetOperation(copy), LISTING_ORIGIN,
                     listing_origin_attribute(codegen->context, codegen->origin));
  listing_print(&codegen->plan, copy, out);
  mlirModuleDestroy(copy);
}

bool codegen_write(Codegen *codegen, CodegenOutput output, FILE *out, Problem *problem) {
  switch (output) {
  case CODEGEN_HOST_C:
    if (codegen->plan.gpu && !gpu_build_images(codegen->plan.gpu, problem))
      return false;
    host_write(&codegen->plan, cpu_name(codegen->cpu), cpu_required_features(codegen->cpu), out);
    return true;
  case CODEGEN_MLIR:
    list_copy(codegen, mlir_clone_module(codegen->kernels), out);
    return true;
  case CODEGEN_LLVM:
    return compile(codegen, CPU_LLVM_IR, out, problem);
  case CODEGEN_ASSEMBLY:
    return compile(codegen, CPU_ASSEMBLY, out, problem);
  case CODEGEN_OBJECT:
    return compile(codegen, CPU_OBJECT, out, problem);
  case CODEGEN_GPU_LLVM:
    return gpu_write_llvm(codegen->plan.gpu, out, problem);
  case CODEGEN_GPU_ASSEMBLY:
    return gpu_write_assembly(codegen->plan.gpu, out, problem);
  }
  abort();
}

PassInfo codegen_cpu_pass(int index) {
  return cpu_pass(index);
}

int codegen_cpu_passes_done(const Codegen *codegen) {
  return cpu_passes_done(codegen->kernels);
}

bool codegen_write_cpu_mlir(Codegen *codegen, const char *after, FILE *out, Problem *problem) {
  MlirModule copy = codegen_lowered(codegen, after, problem);
  if (copy.ptr)
    list_copy(codegen, copy, out);
  return copy.ptr;
}

PassInfo codegen_gpu_pass(int index) {
  return gpu_pass(index);
}

bool codegen_write_gpu_mlir(Codegen *codegen, const char *after, FILE *out, Problem *problem) {
  return gpu_write_mlir(codegen->plan.gpu, after, out, problem);
}

void codegen_free(Codegen *codegen) {
  if (!codegen)
    return;
  gpu_free(codegen->plan.gpu);
  mlirModuleDestroy(codegen->kernels);
  mlirContextDestroy(codegen->context);
  cpu_free(codegen->cpu);
  free(codegen);
}
