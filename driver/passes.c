#include "driver/passes.h"

#include "codegen/codegen.h"
#include "passes/loop/pipeline.h"

#include <string.h>

static const struct {
  const char *title, *flags;
} LISTS[] = {
    [PASSES_LOOP] = {"Over the loop IR", "--emit=ir"},
    [PASSES_CPU] = {"Over the kernels, for the CPU", "--emit=mlir"},
    [PASSES_GPU] = {"Over the kernels, for a GPU", "--emit=mlir --target=cuda|rocm"},
};

PassInfo pass_at(PassList list, int index) {
  if (list == PASSES_CPU)
    return codegen_cpu_pass(index);
  if (list == PASSES_GPU)
    return codegen_gpu_pass(index);
  return index == 0 ? (PassInfo){FRONTEND_STAGE, "the program as scalar loops, before any pass"}
                    : passes_info(index - 1);
}

static bool has_pass(PassList list, const char *name) {
  for (int k = 0; pass_at(list, k).name; k++)
    if (strcmp(pass_at(list, k).name, name) == 0)
      return true;
  return false;
}

bool pass_check_after(const Command *command, Problem *problem) {
  bool kernels = command->action == ACTION_EMIT && command->emit == EMIT_MLIR;
  if (!kernels && command->action != ACTION_PRINT_IR && command->action != ACTION_INTERPRET)
    return problem_set(problem, "--after goes with --emit=ir, --emit=mlir or interpret");
  PassList lowering = target_is_gpu(command->target) ? PASSES_GPU : PASSES_CPU;
  if (has_pass(kernels ? lowering : PASSES_LOOP, command->after))
    return true;
  for (PassList list = PASSES_LOOP; list <= PASSES_GPU; list++)
    if (has_pass(list, command->after))
      return problem_set(
          problem, "no pass is named '%s' for this stage and target; that one goes with %s",
          command->after, list == PASSES_CPU ? "--emit=mlir --target=cpu" : LISTS[list].flags);
  return problem_set(problem, "no pass is named '%s'; --list-passes lists them", command->after);
}

void passes_list(FILE *out) {
  for (PassList list = PASSES_LOOP; list <= PASSES_GPU; list++) {
    fprintf(out, "%s%s (%s --after=PASS):\n", list == PASSES_LOOP ? "" : "\n", LISTS[list].title,
            LISTS[list].flags);
    for (int k = 0; pass_at(list, k).name; k++)
      fprintf(out, "  %-10s %s\n", pass_at(list, k).name, pass_at(list, k).summary);
  }
}
