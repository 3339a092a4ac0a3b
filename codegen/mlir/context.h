// MLIR contexts, text, verification and upstream passes.
#pragma once

#include "support/arena.h"

#include <mlir-c/IR.h>
#include <stdio.h>

/// A single-threaded context with every dialect that kernels use loaded. Release it with
/// mlirContextDestroy().
MlirContext mlir_context_create(void);

/// 0 and 0 for a location that is in no file.
typedef struct {
  int line, column;
} MlirPlace;

MlirPlace mlir_place(MlirLocation location);

/// The first error that MLIR has reported while it was listened to. Otherwise errors are dropped.
typedef struct {
  bool heard;
  MlirPlace place;
  Problem problem;
  uint64_t handler;
} MlirComplaint;

void mlir_listen(MlirContext context, MlirComplaint *complaint);
void mlir_stop_listening(MlirContext context, const MlirComplaint *complaint);

/// Describes a failure that is our own fault, and returns false.
bool mlir_blame_ourselves(const char *what, const MlirComplaint *complaint, Problem *problem);

MlirModule mlir_clone_module(MlirModule module);

/// For people, with its locations; or else in a form that depends only on what it does.
const char *mlir_text(Arena *arena, MlirOperation op, bool for_people);

bool mlir_verify(MlirModule module, Problem *problem);

/// Runs upstream passes, written as for mlir-opt's --pass-pipeline: "canonicalize,cse".
bool mlir_run_passes(MlirModule module, const char *pipeline, Problem *problem);

static inline MlirStringRef mlir_string(const char *text) {
  return mlirStringRefCreateFromCString(text);
}

/// Whether the operation has this name, such as "linalg.generic". False for a null one.
bool mlir_is(MlirOperation op, const char *name);

/// The operation that computes a value: null for a block argument.
MlirOperation mlir_definition(MlirValue value);

/// The first block of one of an operation's regions: null if the region is empty.
MlirBlock mlir_body(MlirOperation op, int region);

#define MLIR_EACH_OP(op, block)                                                                    \
  for (MlirOperation op = mlirBlockGetFirstOperation(block); !mlirOperationIsNull(op);             \
       (op) = mlirOperationGetNextInBlock(op))
