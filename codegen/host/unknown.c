#include "codegen/host/unknown.h"

#include "ir/loop/walk.h"

typedef struct {
  Knowledge *variables;
  int *writes; ///< For each variable: in the whole program, less the block being looked at.
  int step;    ///< What a write adds to that.
  bool changed;
} Analysis;

static Knowledge worse(Knowledge a, Knowledge b) {
  return a > b ? a : b;
}

static Knowledge unknown_exprs(const Knowledge *variables, const IrExpr *const *exprs, int count) {
  Knowledge knowledge = KNOWN;
  for (int k = 0; k < count; k++)
    knowledge = worse(knowledge, unknown_expr(variables, exprs[k]));
  return knowledge;
}

Knowledge unknown_expr(const Knowledge *variables, const IrExpr *expr) {
  if (expr->op == IR_LOAD)
    return FROM_ENTRIES;
  if (expr->op == IR_VAR || expr->op == IR_DIM)
    return variables[expr->var->id];
  return unknown_exprs(variables, expr->args, expr->arg_count);
}

Knowledge unknown_control(const Knowledge *variables, const IrStmt *stmt) {
  switch (stmt->kind) {
  case IR_FOR:
    return unknown_exprs(variables,
                         (const IrExpr *[]){stmt->loop.first, stmt->loop.last, stmt->loop.step}, 3);
  case IR_WHILE:
    return unknown_expr(variables, stmt->repeat.condition);
  case IR_IF:
    return unknown_expr(variables, stmt->branch.condition);
  default:
    return KNOWN;
  }
}

const IrVar *unknown_loop_flag(const IrStmt *loop) {
  const IrExpr *condition = loop->repeat.condition;
  for (int k = 0; condition->op == IR_VAR && k < loop->repeat.head.count; k++) {
    const IrStmt *stmt = loop->repeat.head.items[k];
    if (stmt->kind == IR_ASSIGN && stmt->assign.target->var == condition->var)
      return condition->var;
  }
  return NULL;
}

static void doubt(Analysis *analysis, const IrVar *var, Knowledge knowledge) {
  if (var && knowledge > analysis->variables[var->id]) {
    analysis->variables[var->id] = knowledge;
    analysis->changed = true;
  }
}

static void count_write(const IrVar *var, IrEffect effect, void *state) {
  Analysis *analysis = state;
  if (effect & IR_REDEFINES)
    analysis->writes[var->id] += analysis->step;
}

static void count_writes(Analysis *analysis, const IrBlock *block, int step) {
  analysis->step = step;
  for (int k = 0; k < block->count; k++)
    ir_stmt_effects(block->items[k], count_write, analysis);
}

static void doubt_if_shared(const IrVar *var, IrEffect effect, void *state) {
  Analysis *analysis = state;
  if ((effect & IR_REDEFINES) && !var->is_tensor && analysis->writes[var->id] > 0)
    doubt(analysis, var, FROM_CONTROL);
}

// Whether the block runs decides the scalars that are also set elsewhere. Its own are unaffected,
// which keeps the loops inside it exact.
static void doubt_writes(Analysis *analysis, const IrBlock *block) {
  count_writes(analysis, block, -1);
  for (int k = 0; k < block->count; k++)
    ir_stmt_effects(block->items[k], doubt_if_shared, analysis);
  count_writes(analysis, block, 1);
}

static void follow_values(Analysis *analysis, const IrStmt *stmt) {
  const Knowledge *variables = analysis->variables;
  switch (stmt->kind) {
  case IR_ASSIGN:
    doubt(analysis, stmt->assign.target->var, unknown_expr(variables, stmt->assign.value));
    break;
  case IR_FOR:
    doubt(analysis, stmt->loop.var,
          unknown_exprs(variables, (const IrExpr *[]){stmt->loop.first, stmt->loop.step}, 2));
    break;
  case IR_ALLOC:
    doubt(analysis, stmt->alloc.tensor,
          unknown_exprs(variables, stmt->alloc.shape, stmt->alloc.tensor->rank));
    break;
  case IR_COPY:
    doubt(analysis, stmt->copy.to, variables[stmt->copy.from->id]);
    break;
  case IR_STALE:
    doubt(analysis, stmt->stale.to, variables[stmt->stale.from->id]);
    break;
  case IR_CLOCK:
    doubt(analysis, stmt->clock.var, FROM_ENTRIES);
    break;
  case IR_ROUTINE:
    for (int k = 0; k < LAPACK_MAX_INPUTS && stmt->call.inputs[k]; k++)
      for (int r = 0; r < LAPACK_MAX_RESULTS; r++)
        doubt(analysis, stmt->call.results[r], variables[stmt->call.inputs[k]->id]);
    break;
  default:
    break;
  }
}

static void follow_block(Analysis *analysis, const IrBlock *block) {
  for (int k = 0; k < block->count; k++) {
    const IrStmt *stmt = block->items[k];
    if (stmt->kind == IR_NEST || stmt->kind == IR_GROUP)
      continue;
    follow_values(analysis, stmt);
    IrBlock *inner[IR_MAX_BLOCKS];
    int count = ir_stmt_blocks(stmt, inner);
    for (int b = 0; b < count; b++) {
      if (unknown_control(analysis->variables, stmt) != KNOWN)
        doubt_writes(analysis, inner[b]);
      follow_block(analysis, inner[b]);
    }
  }
}

const Knowledge *unknown_find(Arena *arena, const IrModule *module) {
  Analysis analysis = {.variables = ARENA_ARRAY(arena, Knowledge, module->var_count),
                       .writes = ARENA_ARRAY(arena, int, module->var_count)};
  count_writes(&analysis, &module->body, 1);
  do {
    analysis.changed = false;
    follow_block(&analysis, &module->body);
  } while (analysis.changed);
  return analysis.variables;
}
