// Regions carry the cells that they change and that already have a value; the survey has made sure
// that any other cell dies with the region that set it.
#include "codegen/kernel/emitter.h"

#include "ir/loop/walk.h"

#include <string.h>

MlirValue *changed_cell(const Emitter *e, const IrStmt *stmt) {
  if (stmt->kind == IR_FOR)
    return local_cell(e, stmt->loop.var);
  if (stmt->kind != IR_ASSIGN)
    return NULL;
  const IrExpr *target = stmt->assign.target;
  if (target->op == IR_VAR)
    return local_cell(e, target->var);
  if (target->access < 0)
    return NULL;
  MlirValue *cell = access_cell(e, target->access);
  return e->generic || !mlirValueIsNull(*cell) ? cell : NULL;
}

static void note_change(IrStmt *stmt, void *state) {
  Carry *carry = state;
  const MlirValue *cell = changed_cell(carry->e, stmt);
  if (!cell || mlirValueIsNull(*cell))
    return;
  int number = (int)(cell - carry->e->cells);
  for (int k = 0; k < carry->count; k++)
    if (carry->cells[k] == number)
      return;
  ARENA_PUSH(&carry->e->b->arena, carry->cells, carry->count, number);
}

Carry carry_through(Emitter *e, const IrStmt *stmt) {
  Carry carry = {.e = e,
                 .before = arena_copy(&e->b->arena, e->cells, cell_count(e), sizeof(MlirValue))};
  ir_stmt_visit(stmt, note_change, &carry);
  if (!mlirValueIsNull(*found_cell(e)))
    ARENA_PUSH(&e->b->arena, carry.cells, carry.count, cell_count(e) - 1);
  return carry;
}

Values carry_take(const Carry *carry) {
  Emitter *e = carry->e;
  MlirValue *values = ARENA_ARRAY(&e->b->arena, MlirValue, carry->count);
  for (int k = 0; k < carry->count; k++)
    values[k] = e->cells[carry->cells[k]];
  memcpy(e->cells, carry->before, cell_count(e) * sizeof(MlirValue));
  return (Values){values, carry->count};
}

void carry_put(const Carry *carry, Values values) {
  for (int k = 0; k < carry->count; k++)
    carry->e->cells[carry->cells[k]] = values.items[k];
}

Enclosure enclose_for(Emitter *e, const IrStmt *stmt, MlirValue lo, MlirValue hi, int64_t step) {
  Carry carry = carry_through(e, stmt);
  Scope loop = mlir_for(e->b, lo, hi, emit_int(e->b, step), carry_take(&carry));
  carry_put(&carry, loop.carried);
  return (Enclosure){carry, loop};
}

Enclosure enclose_if(Emitter *e, const IrStmt *stmt, MlirValue condition) {
  Carry carry = carry_through(e, stmt);
  return (Enclosure){carry, mlir_if(e->b, condition, mlir_types_of(e->b, carry_take(&carry)))};
}

void enclosure_end(const Enclosure *enclosure) {
  const Carry *carry = &enclosure->carry;
  Values results = carry_take(carry);
  if (carry->count > 0 && mlir_is(enclosure->scope.op, "scf.if")) {
    mlir_else(carry->e->b, enclosure->scope, results);
    results = carry_take(carry);
  }
  carry_put(carry, mlir_end(carry->e->b, enclosure->scope, results));
}
