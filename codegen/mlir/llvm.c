#include "codegen/mlir/llvm.h"

#include "codegen/mlir/context.h"

#include <llvm-c/Target.h>
#include <mlir-c/Target/LLVMIR.h>
#include <string.h>

unsigned llvm_flag_kind(const char *name) {
  return LLVMGetEnumAttributeKindForName(name, strlen(name));
}

void llvm_add_flag(LLVMValueRef function, LLVMAttributeIndex index, const char *name) {
  LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(function));
  LLVMAddAttributeAtIndex(function, index,
                          LLVMCreateEnumAttribute(context, llvm_flag_kind(name), 0));
}

bool llvm_has_mark(LLVMValueRef function, const char *mark) {
  return LLVMGetStringAttributeAtIndex(function, WHOLE_FUNCTION, mark, (unsigned)strlen(mark));
}

bool llvm_fail_with(Problem *problem, char *message) {
  problem_set(problem, "internal error in LLVM: %s", message);
  LLVMDisposeMessage(message);
  return false;
}

bool llvm_succeeded(LLVMErrorRef error, Problem *problem) {
  if (!error)
    return true;
  char *message = LLVMGetErrorMessage(error);
  problem_set(problem, "internal error in LLVM: %s", message);
  LLVMDisposeErrorMessage(message);
  return false;
}

LLVMTargetMachineRef llvm_create_machine(const char *triple, const char *processor,
                                         const char *features, Problem *problem) {
  LLVMInitializeAllTargetInfos();
  LLVMInitializeAllTargets();
  LLVMInitializeAllTargetMCs();
  LLVMInitializeAllAsmPrinters();
  LLVMTargetRef target = NULL;
  char *message = NULL;
  if (LLVMGetTargetFromTriple(triple, &target, &message)) {
    llvm_fail_with(problem, message);
    return NULL;
  }
  return LLVMCreateTargetMachine(target, triple, processor, features, LLVMCodeGenLevelDefault,
                                 LLVMRelocPIC, LLVMCodeModelDefault);
}

void llvm_mark_unaliased(LLVMValueRef function) {
  for (unsigned k = 0; k < LLVMCountParams(function); k++)
    if (LLVMGetTypeKind(LLVMTypeOf(LLVMGetParam(function, k))) == LLVMPointerTypeKind)
      llvm_add_flag(function, k + 1, "noalias");
}

LLVMModuleRef llvm_translate(MlirModule module, LLVMContextRef context,
                             LLVMTargetMachineRef machine, Problem *problem) {
  LLVMContextSetDiscardValueNames(context, true);
  MlirComplaint complaint;
  mlir_listen(mlirModuleGetContext(module), &complaint);
  LLVMModuleRef translated = mlirTranslateModuleToLLVMIR(mlirModuleGetOperation(module), context);
  mlir_stop_listening(mlirModuleGetContext(module), &complaint);
  if (!translated) {
    mlir_blame_ourselves("a kernel has no LLVM form", &complaint, problem);
    return NULL;
  }
  char *triple = LLVMGetTargetMachineTriple(machine);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
  LLVMSetTarget(translated, triple);
  LLVMSetModuleDataLayout(translated, layout);
  LLVMDisposeTargetData(layout);
  LLVMDisposeMessage(triple);
  return translated;
}
