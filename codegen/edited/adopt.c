// --kernels: an edited module takes the place of the program's own. Whatever might crash on it is
// first tried in another process, which also finds the kernel to blame.
#include "codegen/edited/check.h"
#include "codegen/edited/text.h"
#include "codegen/edited/trial.h"
#include "codegen/gpu/gpu.h"
#include "codegen/kernel/listing.h"
#include "codegen/mlir/builder.h"
#include "codegen/state.h"
#include "support/random.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  Codegen *codegen;
  const CodegenGpu *gpu;
  Diagnostics diagnostics;
  MlirModule plain;   ///< Located in the file itself, for diagnostics.
  MlirModule located; ///< With the locations that the file gives.
  // What a trial lowers.
  MlirModule tried;
  MlirOperation only; ///< Null for all its kernels.
} Adoption;

static bool refuse_module(Adoption *a, const char *message) {
  diagnose(&a->diagnostics, DIAGNOSTIC_ERROR,
           edited_span_of(a->diagnostics.source, mlirModuleGetOperation(a->plain)), "%s", message);
  return false;
}

// The program's own kernels at the stage that the file is at. Null after a diagnostic.
static MlirModule own_kernels(Adoption *a) {
  MlirOperation whole = mlirModuleGetOperation(a->plain);
  MlirAttribute stage = mlir_get(whole, CPU_LOWERED_THROUGH);
  Problem problem;
  MlirModule own = {NULL};
  if (mlir_get(whole, GPU_LOWERED_THROUGH).ptr || (stage.ptr && a->gpu))
    problem_set(&problem, "kernels for a GPU can be compiled only as --emit=mlir prints them "
                          "without --after");
  else if (!stage.ptr)
    own = mlir_clone_module(a->codegen->kernels);
  else if (!mlirAttributeIsAString(stage) || mlirStringAttrGetValue(stage).length == 0)
    problem_set(&problem, CPU_LOWERED_THROUGH " must be the name of a pass");
  else
    own = codegen_lowered(a->codegen, mlirStringAttrGetValue(stage).data, &problem);
  if (!own.ptr)
    refuse_module(a, problem.message);
  return own;
}

static bool check_origin(Adoption *a) {
  MlirAttribute origin = mlir_get(mlirModuleGetOperation(a->plain), LISTING_ORIGIN);
  return !origin.ptr ||
         mlirAttributeEqual(origin,
                            listing_origin_attribute(a->codegen->context, a->codegen->origin)) ||
         refuse_module(a, "this module was emitted for another program, version or --target, whose "
                          "kernels differ: emit it again, or remove " LISTING_ORIGIN
                          " to use it all the same");
}

static bool read_modules(void *state, MlirComplaint *unused) {
  (void)unused;
  Adoption *a = state;
  MlirContext context = a->codegen->context;
  char *text = edited_without_locations(a->diagnostics.source);
  a->plain = edited_parse(context, text, &a->diagnostics);
  free(text);
  MlirModule own = a->plain.ptr ? own_kernels(a) : a->plain;
  if (!own.ptr)
    return false;
  bool valid = edited_check_signatures(a->plain, own, &a->diagnostics) && check_origin(a) &&
               edited_check_forms(a->plain, own, a->gpu != NULL, &a->diagnostics);
  mlirModuleDestroy(own);
  if (valid)
    a->located = edited_parse(context, a->diagnostics.source->text, &a->diagnostics);
  return a->located.ptr;
}

// The program's own kernels take the others' places. A lowered module can do without them.
static void isolate(const Adoption *a) {
  MlirBlock body = mlirModuleGetBody(a->tried);
  bool lowered = mlir_get(mlirModuleGetOperation(a->tried), CPU_LOWERED_THROUGH).ptr;
  for (MlirOperation op = mlirBlockGetFirstOperation(body), next; op.ptr; op = next) {
    next = mlirOperationGetNextInBlock(op);
    if (!is_kernel_function(op) || mlirOperationEqual(op, a->only))
      continue;
    if (!lowered)
      mlirBlockInsertOwnedOperationBefore(
          body, op, mlirOperationClone(find_namesake(a->codegen->kernels, op)));
    mlirOperationDestroy(op);
  }
}

static MlirWalkResult find_unlowered(MlirOperation op, void *state) {
  MlirComplaint *complaint = state;
  const char *name = mlirIdentifierStr(mlirOperationGetName(op)).data;
  if (strncmp(name, "llvm.", strlen("llvm.")) == 0 ||
      strncmp(name, "builtin.", strlen("builtin.")) == 0)
    return MlirWalkResultAdvance;
  complaint->heard = true;
  complaint->place = mlir_place(mlirOperationGetLocation(op));
  problem_set(&complaint->problem, "no pass lowers this %s", name);
  return MlirWalkResultInterrupt;
}

// LLVM's translation would blame only the casts around such an operation.
static void blame_unlowered(const Codegen *codegen, MlirComplaint *complaint) {
  MlirModule lowered = codegen_lowered(codegen, NULL, &(Problem){0});
  if (!lowered.ptr)
    return;
  mlirOperationWalk(mlirModuleGetOperation(lowered), find_unlowered, complaint, MlirWalkPreOrder);
  mlirModuleDestroy(lowered);
}

static bool lower_everything(void *state, MlirComplaint *complaint) {
  const Adoption *a = state;
  Codegen *codegen = a->codegen;
  if (a->only.ptr)
    isolate(a);
  codegen->kernels = a->tried;
  mlir_listen(codegen->context, complaint);
  Problem problem;
  bool links = cpu_is_host_architecture(codegen->cpu);
  bool done = codegen_write(codegen, links ? CODEGEN_OBJECT : CODEGEN_ASSEMBLY, stdout, &problem);
  if (!done)
    blame_unlowered(codegen, complaint);
  if (done && a->gpu) {
    codegen_add_gpu(codegen, *a->gpu);
    done = codegen_write(codegen, CODEGEN_GPU_ASSEMBLY, stdout, &problem);
  }
  if (!done && !complaint->heard)
    complaint->problem = problem;
  return done;
}

static bool refuse_trial(Adoption *a, TrialOutcome outcome, const MlirComplaint *complaint,
                         const char *what) {
  const Source *source = a->diagnostics.source;
  SourceSpan span = a->only.ptr ? edited_span_of(source, a->only) : edited_span(source, 1, 1);
  if (a->only.ptr && complaint->heard && complaint->place.line > 0)
    span = edited_span(source, complaint->place.line, complaint->place.column);
  const char *cause = outcome == TRIAL_NOT_STARTED ? "no process could be started to try it: " : "";
  if (outcome == TRIAL_CRASHED && !complaint->heard)
    diagnose(&a->diagnostics, DIAGNOSTIC_ERROR, span,
             "cannot %s: it has a form that the compiler does not expect (%s)", what,
             complaint->problem.message);
  else
    diagnose(&a->diagnostics, DIAGNOSTIC_ERROR, span, "cannot %s: %s%s", what, cause,
             complaint->problem.message);
  return false;
}

static bool check_lowering(Adoption *a) {
  MlirComplaint whole;
  a->tried = a->located;
  TrialOutcome outcome = trial_run(lower_everything, a, &whole);
  if (outcome == TRIAL_PASSED)
    return true;
  a->tried = a->plain;
  MLIR_EACH_OP(op, mlirModuleGetBody(a->plain)) {
    MlirComplaint own;
    a->only = op;
    TrialOutcome alone =
        is_kernel_function(op) ? trial_run(lower_everything, a, &own) : TRIAL_PASSED;
    if (alone == TRIAL_PASSED)
      continue;
    Problem what;
    problem_set(&what, "lower @%s", symbol_name(op));
    return refuse_trial(a, alone, &own, what.message);
  }
  a->only.ptr = NULL;
  return refuse_trial(a, outcome, &whole, "lower this module");
}

static bool check_reading(Adoption *a) {
  const Source *source = a->diagnostics.source;
  if (strlen(source->text) != source->length) {
    diagnose(&a->diagnostics, DIAGNOSTIC_ERROR, (SourceSpan){.line = 1, .column = 1},
             "this is not text: give MLIR as --emit=mlir prints it, in UTF-8");
    return false;
  }
  Adoption silent = *a;
  silent.diagnostics.out = stderr;
  MlirComplaint complaint;
  TrialOutcome outcome = trial_run(read_modules, &silent, &complaint);
  return outcome == TRIAL_PASSED || outcome == TRIAL_FAILED
             ? read_modules(a, NULL)
             : refuse_trial(a, outcome, &complaint, "read this module");
}

bool codegen_adopt(Codegen *codegen, const Source *edited, const CodegenGpu *gpu, FILE *errors) {
  static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";
  Source source = *edited;
  if (strncmp(source.text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0) {
    source.text += strlen(BYTE_ORDER_MARK);
    source.length -= strlen(BYTE_ORDER_MARK);
  }
  codegen->origin = listing_origin(&codegen->plan, codegen->kernels);
  Adoption a = {codegen, gpu, {.source = &source, .out = errors}, {NULL}, {NULL}, {NULL}, {NULL}};
  bool adopted = check_reading(&a) && check_lowering(&a);
  if (adopted) {
    MlirModule replaced = codegen->kernels;
    codegen->kernels = a.located;
    a.located = replaced;
    codegen->plan.edits = random_mix_text(0, source.text, source.length);
  }
  if (a.plain.ptr)
    mlirModuleDestroy(a.plain);
  if (a.located.ptr)
    mlirModuleDestroy(a.located);
  return adopted;
}
