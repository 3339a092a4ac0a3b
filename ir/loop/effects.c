#include "ir/loop/walk.h"

typedef struct {
  IrEffectVisitor *visit;
  void *state;
  const IrMonoid *monoid; ///< The one being looked through, whose operands are no real variables.
} Reporter;

static void report(const Reporter *reporter, const IrVar *var, IrEffect effect) {
  if (var)
    reporter->visit(var, effect, reporter->state);
}

static void report_whole_read(const Reporter *reporter, const IrVar *tensor) {
  report(reporter, tensor, IR_READS);
  report(reporter, tensor, IR_MEASURES);
}

static void report_node(const IrExpr *expr, void *state) {
  const Reporter *reporter = state;
  const IrMonoid *monoid = reporter->monoid;
  if (!monoid || (expr->var != monoid->left && expr->var != monoid->right))
    report(reporter, expr->var, expr->op == IR_DIM ? IR_MEASURES : IR_READS);
}

static void report_monoid(const Reporter *reporter, const IrMonoid *monoid) {
  if (!monoid || monoid->kind != STAG_CUSTOM)
    return;
  Reporter inside = {reporter->visit, reporter->state, monoid};
  ir_expr_visit(monoid->combine, report_node, &inside);
  ir_expr_visit(monoid->identity, report_node, &inside);
}

static void report_assign(Reporter *reporter, const IrStmt *stmt) {
  const IrExpr *target = stmt->assign.target;
  ir_expr_visit(stmt->assign.value, report_node, reporter);
  for (int k = 0; k < target->arg_count; k++)
    ir_expr_visit(target->args[k], report_node, reporter);
  report_monoid(reporter, stmt->assign.monoid);
  if (stmt->assign.monoid)
    report(reporter, target->var, IR_READS);
  report(reporter, target->var, target->op == IR_LOAD ? IR_MODIFIES : IR_REDEFINES);
}

static void report_access(Reporter *reporter, const IrAccess *access) {
  for (int mode = 0; mode < access->tensor->rank; mode++) {
    const IrIndex *index = &access->indices[mode];
    for (int k = 0; k < index->term_count; k++)
      ir_expr_visit(index->terms[k].scale, report_node, reporter);
    ir_expr_visit(index->low, report_node, reporter);
    ir_expr_visit(index->high, report_node, reporter);
  }
  report_monoid(reporter, access->monoid);
  if (access->use != STAG_WRITE || access->tensor->format)
    report(reporter, access->tensor, IR_READS);
  if (access->use != STAG_READ)
    report(reporter, access->tensor, IR_MODIFIES);
}

static void report_nest(Reporter *reporter, const IrNest *nest) {
  for (int k = 0; k < nest->axis_count; k++) {
    ir_expr_visit(nest->axes[k].lo, report_node, reporter);
    ir_expr_visit(nest->axes[k].hi, report_node, reporter);
    report(reporter, nest->axes[k].var, IR_REDEFINES);
  }
  for (int k = 0; k < nest->access_count; k++)
    report_access(reporter, &nest->accesses[k]);
  if (nest->work)
    ir_expr_visit(nest->work, report_node, reporter);
}

/// The one variable that a simple statement or a loop's header sets, if any.
static const IrVar *defined_var(const IrStmt *stmt) {
  switch (stmt->kind) {
  case IR_FOR:
    return stmt->loop.var;
  case IR_ALLOC:
    return stmt->alloc.tensor;
  case IR_COPY:
    return stmt->copy.to;
  case IR_STALE:
    return stmt->stale.to;
  case IR_ROUND:
    return stmt->round.counter;
  case IR_DROP:
    return stmt->drop.tensor;
  case IR_PARAM:
    return stmt->param.var;
  case IR_ARGUMENT:
    return stmt->argument.var;
  case IR_CLOCK:
    return stmt->clock.var;
  case IR_INPUT:
    return stmt->input.tensor;
  default:
    return NULL;
  }
}

static void report_stmt(IrStmt *stmt, void *state) {
  Reporter *reporter = state;
  if (stmt->kind != IR_ASSIGN && stmt->kind != IR_NEST)
    ir_stmt_visit_own_exprs(stmt, report_node, reporter);
  switch (stmt->kind) {
  case IR_ASSIGN:
    report_assign(reporter, stmt);
    break;
  case IR_NEST:
    report_nest(reporter, &stmt->nest);
    break;
  case IR_COPY:
    report_whole_read(reporter, stmt->copy.from);
    break;
  case IR_STALE:
    report_whole_read(reporter, stmt->stale.from);
    report(reporter, stmt->stale.counter, IR_READS);
    break;
  case IR_ROUND:
    report(reporter, stmt->round.counter, IR_READS);
    break;
  case IR_OUTPUT:
    report_whole_read(reporter, stmt->output.item.tensor);
    break;
  case IR_PRINT:
    for (int k = 0; k < stmt->print.item_count; k++)
      report_whole_read(reporter, stmt->print.items[k].tensor);
    break;
  case IR_ROUTINE:
    for (int k = 0; k < LAPACK_MAX_INPUTS; k++)
      report_whole_read(reporter, stmt->call.inputs[k]);
    for (int k = 0; k < LAPACK_MAX_RESULTS; k++)
      report(reporter, stmt->call.results[k], IR_REDEFINES);
    break;
  case IR_GROUP:
    for (int k = 0; k < stmt->group.temporary_count; k++)
      report(reporter, stmt->group.temporaries[k], IR_REDEFINES);
    break;
  default:
    break;
  }
  report(reporter, defined_var(stmt), IR_REDEFINES);
}

void ir_stmt_effects(const IrStmt *stmt, IrEffectVisitor *visit, void *state) {
  Reporter reporter = {visit, state, NULL};
  ir_stmt_visit(stmt, report_stmt, &reporter);
}
