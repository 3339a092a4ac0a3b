#include "codegen/kernel/kernels.h"

#include "codegen/mlir/builder.h"

bool kernels_is_stop(MlirOperation op) {
  if (!mlir_is(op, "func.call"))
    return false;
  MlirAttribute callee = mlirOperationGetAttributeByName(op, mlir_string("callee"));
  return mlirStringRefEqual(mlirFlatSymbolRefAttrGetValue(callee), mlir_string(KERNEL_STOP));
}

/// A stop ends its branch, so only the block's terminator follows it.
static void return_at_stop(Builder *b, MlirBlock block) {
  MLIR_EACH_OP(op, block) {
    if (!kernels_is_stop(op))
      continue;
    b->location = mlirOperationGetLocation(op);
    mlirOperationDestroy(mlirBlockGetTerminator(block));
    mlirOperationDestroy(op);
    mlir_enter(b, block);
    mlir_op(b, "func.return", NO_TYPES, VALUES(mlir_integer(b, mlir_integer_type(b, 32), 1)), 0);
    return;
  }
}

static bool returns_status(MlirOperation function) {
  MlirAttribute type = mlirOperationGetAttributeByName(function, mlir_string("function_type"));
  return mlirFunctionTypeGetNumResults(mlirTypeAttrGetValue(type)) > 0;
}

/// Moves the functions that can fail, and their stop, to the end of another module.
static void move_failing(MlirModule from, MlirModule to) {
  MlirOperation op = mlirBlockGetFirstOperation(mlirModuleGetBody(from));
  while (!mlirOperationIsNull(op)) {
    MlirOperation next = mlirOperationGetNextInBlock(op);
    if (returns_status(op) || mlirBlockIsNull(mlir_body(op, 0))) {
      mlirOperationRemoveFromParent(op);
      mlirBlockAppendOwnedOperation(mlirModuleGetBody(to), op);
    }
    op = next;
  }
}

bool kernels_lower_stops(MlirModule module, Problem *problem) {
  MlirModule failing = mlirModuleCreateEmpty(mlirLocationUnknownGet(mlirModuleGetContext(module)));
  move_failing(module, failing);
  bool lowered = mlir_run_passes(failing, "convert-scf-to-cf", problem);
  Builder b = mlir_builder(failing);
  MLIR_EACH_OP(function, mlirModuleGetBody(failing)) {
    for (MlirBlock block = mlir_body(function, 0); lowered && !mlirBlockIsNull(block);
         block = mlirBlockGetNextInRegion(block))
      return_at_stop(&b, block);
  }
  mlir_builder_free(&b);
  lowered = lowered && mlir_run_passes(failing, "symbol-dce", problem);
  move_failing(failing, module);
  mlirModuleDestroy(failing);
  return lowered;
}
