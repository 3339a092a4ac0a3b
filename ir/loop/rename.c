#include "ir/loop/rename.h"

#include "ir/loop/fold.h"
#include "ir/loop/walk.h"

typedef struct {
  IrModule *module;
  const IrVar *from, *to;
} Renaming;

static void rename_var(const Renaming *renaming, const IrVar **var) {
  if (*var == renaming->from)
    *var = renaming->to;
}

static const IrExpr *rename_in_expr(const IrExpr *expr, void *state) {
  const Renaming *renaming = state;
  if (expr->var != renaming->from)
    return expr;
  IrExpr *renamed = ir_expr_new(renaming->module, *expr);
  renamed->var = renaming->to;
  return renamed;
}

static void rename_in_stmt(IrStmt *stmt, void *state) {
  const Renaming *renaming = state;
  switch (stmt->kind) {
  case IR_ALLOC:
    rename_var(renaming, &stmt->alloc.tensor);
    break;
  case IR_COPY:
    rename_var(renaming, &stmt->copy.to);
    rename_var(renaming, &stmt->copy.from);
    break;
  case IR_STALE:
    rename_var(renaming, &stmt->stale.from);
    break;
  case IR_OUTPUT:
    rename_var(renaming, &stmt->output.item.tensor);
    break;
  case IR_PRINT: {
    IrItem *items = arena_copy(&renaming->module->arena, stmt->print.items, stmt->print.item_count,
                               sizeof(IrItem));
    stmt->print.items = items;
    for (int k = 0; k < stmt->print.item_count; k++)
      rename_var(renaming, &items[k].tensor);
    break;
  }
  case IR_ROUTINE:
    for (int k = 0; k < LAPACK_MAX_INPUTS; k++)
      rename_var(renaming, &stmt->call.inputs[k]);
    break;
  default:
    break;
  }
}

void ir_stmt_rename(IrModule *module, IrStmt *stmt, const IrVar *from, const IrVar *to) {
  Renaming renaming = {module, from, to};
  ir_stmt_rewrite_exprs(module, stmt, rename_in_expr, &renaming);
  ir_stmt_visit(stmt, rename_in_stmt, &renaming);
}
