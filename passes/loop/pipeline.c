#include "passes/loop/pipeline.h"

#include "ir/loop/verify.h"
#include "passes/loop/outline.h"
#include "passes/loop/passes.h"
#include "passes/loop/sparse/sparse.h"

#include <string.h>

typedef struct {
  const char *name;
  void (*run)(IrModule *module);
  bool leaves_dead_code;
} Pass;

static const Pass passes[] = {
    {"propagate", pass_propagate, true},
    {"copies", pass_copies, false},
    {"fills", pass_fills, true},
    {"updates", pass_updates, false},
    {"sizes", pass_propagate, false},
    {"outline", pass_outline, false},
    {"checks", pass_propagate, true},
    {"expanded", pass_inline_expanded, true},
    {"probe", pass_probe, false},
    {"guard", pass_guard, false},
    {"sample", pass_sample, true},
    {"factors", pass_factors, true},
    {"networks", pass_find_networks, true},
    {"split", pass_split, false},
    {"common", pass_common, true},
    {"views", pass_inline_cheap, true},
    {"hoist", pass_hoist, false},
    {"inline", pass_inline, true},
    {"shapes", pass_propagate, true},
    {"inplace", pass_inplace, true},
    {"defer", pass_defer, true},
    {"merge", pass_merge, false},
    {"drive", pass_drive, false},
    {"group", pass_group, false},
    {"products", pass_offer_products, false},
    {"drop", pass_drop, false},
};

enum { PASS_COUNT = sizeof passes / sizeof *passes };

const char *passes_name(int number) {
  return number < PASS_COUNT ? passes[number].name : NULL;
}

static bool run_first(IrModule *module, int count, Problem *problem) {
  for (int k = 0; k < count; k++) {
    passes[k].run(module);
    if (passes[k].leaves_dead_code)
      pass_dead(module);
    Problem broken;
    if (!ir_verify(module, &broken))
      return problem_set(problem, "after the pass '%s': %s", passes[k].name, broken.message);
  }
  return true;
}

bool passes_run(IrModule *module, Problem *problem) {
  return run_first(module, PASS_COUNT, problem);
}

bool passes_run_until(IrModule *module, const char *last, Problem *problem) {
  if (!last)
    return passes_run(module, problem);
  for (int k = 0; k < PASS_COUNT; k++)
    if (strcmp(passes[k].name, last) == 0)
      return run_first(module, k + 1, problem);
  return problem_set(problem, "there is no pass called '%s'", last);
}
