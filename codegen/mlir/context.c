#include "codegen/mlir/context.h"

#include <mlir-c/Diagnostics.h>
#include <mlir-c/Pass.h>
#include <mlir-c/RegisterEverything.h>
#include <stdlib.h>
#include <string.h>

static MlirLogicalResult drop_diagnostic(MlirDiagnostic diagnostic, void *unused) {
  (void)diagnostic;
  (void)unused;
  return mlirLogicalResultSuccess();
}

MlirContext mlir_context_create(void) {
  static const char *const dialects[] = {"affine", "arith", "cf",     "complex", "func",  "linalg",
                                         "llvm",   "math",  "memref", "scf",     "vector"};
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  mlirRegisterAllDialects(registry);
  mlirRegisterAllPasses();
  MlirContext context = mlirContextCreateWithRegistry(registry, false);
  mlirDialectRegistryDestroy(registry);
  mlirRegisterAllLLVMTranslations(context);
  for (size_t k = 0; k < sizeof dialects / sizeof *dialects; k++)
    mlirContextGetOrLoadDialect(context, mlir_string(dialects[k]));
  mlirContextAttachDiagnosticHandler(context, drop_diagnostic, NULL, NULL);
  return context;
}

static void append_text(MlirStringRef text, void *data) {
  Problem *problem = data;
  size_t used = strlen(problem->message);
  snprintf(problem->message + used, sizeof problem->message - used, "%.*s", (int)text.length,
           text.data);
}

MlirPlace mlir_place(MlirLocation location) {
  while (mlirLocationIsACallSite(location))
    location = mlirLocationCallSiteGetCallee(location);
  if (!mlirLocationIsAFileLineColRange(location))
    return (MlirPlace){0};
  return (MlirPlace){mlirLocationFileLineColRangeGetStartLine(location),
                     mlirLocationFileLineColRangeGetStartColumn(location)};
}

// It passes the diagnostic on, to those who began to listen earlier.
static MlirLogicalResult keep_error(MlirDiagnostic diagnostic, void *state) {
  MlirComplaint *complaint = state;
  if (mlirDiagnosticGetSeverity(diagnostic) == MlirDiagnosticError && !complaint->heard) {
    complaint->heard = true;
    complaint->place = mlir_place(mlirDiagnosticGetLocation(diagnostic));
    mlirDiagnosticPrint(diagnostic, append_text, &complaint->problem);
  }
  return mlirLogicalResultFailure();
}

void mlir_listen(MlirContext context, MlirComplaint *complaint) {
  *complaint = (MlirComplaint){0};
  complaint->handler = mlirContextAttachDiagnosticHandler(context, keep_error, complaint, NULL);
}

void mlir_stop_listening(MlirContext context, const MlirComplaint *complaint) {
  mlirContextDetachDiagnosticHandler(context, complaint->handler);
}

bool mlir_blame_ourselves(const char *what, const MlirComplaint *complaint, Problem *problem) {
  if (complaint->place.line == 0)
    return problem_set(problem, "internal error: %s: %s", what, complaint->problem.message);
  return problem_set(problem, "internal error: %s for line %d: %s", what, complaint->place.line,
                     complaint->problem.message);
}

MlirModule mlir_clone_module(MlirModule module) {
  return mlirModuleFromOperation(mlirOperationClone(mlirModuleGetOperation(module)));
}

static void write_text(MlirStringRef text, void *file) {
  fwrite(text.data, 1, text.length, file);
}

const char *mlir_text(Arena *arena, MlirOperation op, bool for_people) {
  char *text = NULL;
  size_t length = 0;
  FILE *out = open_memstream(&text, &length);
  if (!out)
    abort();
  MlirOpPrintingFlags flags = mlirOpPrintingFlagsCreate();
  mlirOpPrintingFlagsEnableDebugInfo(flags, for_people, false);
  if (!for_people) {
    mlirOpPrintingFlagsPrintGenericOpForm(flags);
    mlirOpPrintingFlagsUseLocalScope(flags);
  }
  mlirOperationPrintWithFlags(op, flags, write_text, out);
  mlirOpPrintingFlagsDestroy(flags);
  fclose(out);
  const char *copy = arena_copy(arena, text, length + 1, 1);
  free(text);
  return copy;
}

bool mlir_verify(MlirModule module, Problem *problem) {
  MlirContext context = mlirModuleGetContext(module);
  MlirComplaint complaint;
  mlir_listen(context, &complaint);
  bool valid = mlirOperationVerify(mlirModuleGetOperation(module));
  mlir_stop_listening(context, &complaint);
  return valid || mlir_blame_ourselves("invalid MLIR", &complaint, problem);
}

bool mlir_run_passes(MlirModule module, const char *pipeline, Problem *problem) {
  MlirContext context = mlirModuleGetContext(module);
  MlirComplaint complaint;
  mlir_listen(context, &complaint);
  MlirPassManager manager = mlirPassManagerCreate(context);
  mlirPassManagerEnableVerifier(manager, false);
  bool done =
      mlirLogicalResultIsSuccess(
          mlirOpPassManagerAddPipeline(mlirPassManagerGetAsOpPassManager(manager),
                                       mlir_string(pipeline), append_text, &complaint.problem)) &&
      mlirLogicalResultIsSuccess(mlirPassManagerRunOnOp(manager, mlirModuleGetOperation(module)));
  mlirPassManagerDestroy(manager);
  mlir_stop_listening(context, &complaint);
  if (done)
    return true;
  Problem what;
  problem_set(&what, "the MLIR passes '%s' failed", pipeline);
  return mlir_blame_ourselves(what.message, &complaint, problem);
}

bool mlir_is(MlirOperation op, const char *name) {
  return !mlirOperationIsNull(op) &&
         mlirStringRefEqual(mlirIdentifierStr(mlirOperationGetName(op)), mlir_string(name));
}

MlirOperation mlir_definition(MlirValue value) {
  return mlirValueIsAOpResult(value) ? mlirOpResultGetOwner(value) : (MlirOperation){NULL};
}

MlirBlock mlir_body(MlirOperation op, int region) {
  return mlirRegionGetFirstBlock(mlirOperationGetRegion(op, region));
}
