#include "ir/loop/walk.h"

#include "ir/loop/build.h"
#include "ir/loop/fold.h"

#include <assert.h>
#include <string.h>

bool ir_expr_equal(const IrExpr *a, const IrExpr *b) {
  if (a == b)
    return true;
  if (!a || !b || a->op != b->op || a->type != b->type || a->var != b->var || a->mode != b->mode ||
      a->arg_count != b->arg_count)
    return false;
  if (a->op == IR_CONST)
    return memcmp(&a->value, &b->value, element_size(a->type)) == 0;
  for (int k = 0; k < a->arg_count; k++)
    if (!ir_expr_equal(a->args[k], b->args[k]))
      return false;
  return true;
}

bool ir_monoid_equal(const IrMonoid *a, const IrMonoid *b) {
  if (!a || !b || a->kind != b->kind)
    return a == b;
  return a->kind != STAG_CUSTOM ||
         (a->left == b->left && a->right == b->right && ir_expr_equal(a->combine, b->combine) &&
          ir_expr_equal(a->identity, b->identity));
}

bool ir_expr_is_int(const IrExpr *expr, int64_t value) {
  return expr->op == IR_CONST && expr->type == STAG_INT && expr->value.i == value;
}

bool ir_expr_uses(const IrExpr *expr, const IrVar *var) {
  bool found = expr->var == var;
  for (int k = 0; !found && k < expr->arg_count; k++)
    found = ir_expr_uses(expr->args[k], var);
  return found;
}

bool ir_expr_has_load(const IrExpr *expr) {
  bool found = expr->op == IR_LOAD;
  for (int k = 0; !found && k < expr->arg_count; k++)
    found = ir_expr_has_load(expr->args[k]);
  return found;
}

bool ir_expr_may_fail(const IrExpr *expr) {
  bool found = expr->checked;
  for (int k = 0; !found && k < expr->arg_count; k++)
    found = ir_expr_may_fail(expr->args[k]);
  return found;
}

void ir_expr_visit(const IrExpr *expr, IrExprVisitor *visit, void *state) {
  for (int k = 0; k < expr->arg_count; k++)
    ir_expr_visit(expr->args[k], visit, state);
  visit(expr, state);
}

/// Something to do to each whole expression of a statement. The map_ functions copy only what
/// changes, because arrays and monoids may be shared; a mapper that changes nothing needs no
/// module.
typedef struct Mapper Mapper;
struct Mapper {
  const IrExpr *(*apply)(const Mapper *mapper, const IrExpr *expr);
  IrModule *module;
  IrExprRewriter *rewrite;
  IrExprVisitor *visit;
  void *state;
};

static const IrExpr *map(const Mapper *mapper, const IrExpr *expr) {
  return expr ? mapper->apply(mapper, expr) : NULL;
}

/// Returns `items` if place k already holds `item`; otherwise an array in which it does. That is a
/// copy if `items` is still the `original`.
static const void *replace(const Mapper *mapper, const void *original, const void *items, int count,
                           int k, const void *item, size_t size) {
  if (memcmp((const char *)items + (k * size), item, size) == 0)
    return items;
  assert(mapper->module && "a visitor changes nothing");
  char *copy =
      items == original ? arena_copy(&mapper->module->arena, items, count, size) : (char *)items;
  memcpy(copy + (k * size), item, size);
  return copy;
}

/// The body of a function that applies `map_item` to each of `count` items, and returns the array.
#define MAP_ARRAY(Type, original, count, map_item)                                                 \
  const void *mapped = (const void *)(original);                                                   \
  for (int k = 0; (original) && k < (count); k++) {                                                \
    Type item;                                                                                     \
    memcpy((void *)&item, (const void *)&(original)[k], sizeof(Type));                             \
    map_item(mapper, &item);                                                                       \
    mapped = replace(mapper, (const void *)(original), mapped, count, k, (const void *)&item,      \
                     sizeof(Type));                                                                \
  }                                                                                                \
  return (__typeof__(original))mapped

static void map_in_place(const Mapper *mapper, const IrExpr **expr) {
  *expr = map(mapper, *expr);
}

static const IrExpr *const *map_list(const Mapper *mapper, const IrExpr *const *list, int count) {
  MAP_ARRAY(const IrExpr *, list, count, map_in_place);
}

static const IrMonoid *map_monoid(const Mapper *mapper, const IrMonoid *monoid) {
  if (!monoid || monoid->kind != STAG_CUSTOM)
    return monoid;
  IrMonoid mapped = *monoid;
  map_in_place(mapper, &mapped.combine);
  map_in_place(mapper, &mapped.identity);
  if (mapped.combine == monoid->combine && mapped.identity == monoid->identity)
    return monoid;
  return arena_copy(&mapper->module->arena, &mapped, 1, sizeof mapped);
}

static void map_axis(const Mapper *mapper, IrAxis *axis) {
  map_in_place(mapper, &axis->lo);
  map_in_place(mapper, &axis->hi);
}

static const IrAxis *map_axes(const Mapper *mapper, const IrAxis *axes, int count) {
  MAP_ARRAY(IrAxis, axes, count, map_axis);
}

static void map_term(const Mapper *mapper, IrTerm *term) {
  map_in_place(mapper, &term->scale);
}

static const IrTerm *map_terms(const Mapper *mapper, const IrTerm *terms, int count) {
  MAP_ARRAY(IrTerm, terms, count, map_term);
}

static void map_index(const Mapper *mapper, IrIndex *index) {
  index->terms = map_terms(mapper, index->terms, index->term_count);
  map_in_place(mapper, &index->low);
  map_in_place(mapper, &index->high);
}

static const IrIndex *map_indices(const Mapper *mapper, const IrIndex *indices, int count) {
  MAP_ARRAY(IrIndex, indices, count, map_index);
}

static void map_access(const Mapper *mapper, IrAccess *access) {
  access->monoid = map_monoid(mapper, access->monoid);
  access->indices = map_indices(mapper, access->indices, access->tensor->rank);
}

static const IrAccess *map_accesses(const Mapper *mapper, const IrAccess *accesses, int count) {
  MAP_ARRAY(IrAccess, accesses, count, map_access);
}

static void map_item(const Mapper *mapper, IrItem *item) {
  map_in_place(mapper, &item->scalar);
}

static const IrItem *map_items(const Mapper *mapper, const IrItem *items, int count) {
  MAP_ARRAY(IrItem, items, count, map_item);
}

static const IrDriver *map_driver(const Mapper *mapper, const IrDriver *driver) {
  if (!driver)
    return NULL;
  IrDriver mapped = *driver;
  mapped.path = map_list(mapper, driver->path, driver->level + 1);
  if (mapped.path == driver->path)
    return driver;
  return arena_copy(&mapper->module->arena, &mapped, 1, sizeof mapped);
}

/// The statement's own expressions, not those of statements inside it.
static void map_stmt(const Mapper *mapper, IrStmt *stmt) {
  switch (stmt->kind) {
  case IR_ASSIGN:
    map_in_place(mapper, &stmt->assign.value);
    map_in_place(mapper, &stmt->assign.target);
    stmt->assign.monoid = map_monoid(mapper, stmt->assign.monoid);
    break;
  case IR_FOR:
    map_in_place(mapper, &stmt->loop.first);
    map_in_place(mapper, &stmt->loop.last);
    map_in_place(mapper, &stmt->loop.step);
    stmt->loop.driver = map_driver(mapper, stmt->loop.driver);
    break;
  case IR_WHILE:
    map_in_place(mapper, &stmt->repeat.condition);
    break;
  case IR_IF:
    map_in_place(mapper, &stmt->branch.condition);
    break;
  case IR_CHECK:
    map_in_place(mapper, &stmt->check.condition);
    stmt->check.values = map_list(mapper, stmt->check.values, stmt->check.value_count);
    break;
  case IR_ALLOC:
    stmt->alloc.shape = map_list(mapper, stmt->alloc.shape, stmt->alloc.tensor->rank);
    map_in_place(mapper, &stmt->alloc.fill);
    break;
  case IR_STALE:
    map_in_place(mapper, &stmt->stale.age);
    break;
  case IR_ARGUMENT:
    map_in_place(mapper, &stmt->argument.number);
    break;
  case IR_INPUT:
    stmt->input.expected = map_list(mapper, stmt->input.expected, stmt->input.tensor->rank);
    break;
  case IR_OUTPUT:
    map_item(mapper, &stmt->output.item);
    break;
  case IR_PRINT:
    stmt->print.items = map_items(mapper, stmt->print.items, stmt->print.item_count);
    break;
  case IR_NEST:
    stmt->nest.axes = map_axes(mapper, stmt->nest.axes, stmt->nest.axis_count);
    stmt->nest.accesses = map_accesses(mapper, stmt->nest.accesses, stmt->nest.access_count);
    map_in_place(mapper, &stmt->nest.work);
    break;
  default:
    break;
  }
}

/// Whether folding gave back a piece of the draft, which the rewriter must not see twice.
static bool is_piece(const IrExpr *folded, const IrExpr *draft) {
  for (int k = 0; k < draft->arg_count; k++) {
    const IrExpr *operand = draft->args[k];
    if (folded == operand || (operand->arg_count > 0 && folded == operand->args[0]))
      return true;
  }
  return false;
}

static const IrExpr *apply_rewriter(const Mapper *mapper, const IrExpr *expr) {
  IrExpr draft = *expr;
  draft.args = map_list(mapper, expr->args, expr->arg_count);
  if (draft.args == expr->args)
    return mapper->rewrite(expr, mapper->state);
  const IrExpr *folded = ir_fold(mapper->module, draft);
  return is_piece(folded, &draft) ? folded : mapper->rewrite(folded, mapper->state);
}

static const IrExpr *apply_visitor(const Mapper *mapper, const IrExpr *expr) {
  ir_expr_visit(expr, mapper->visit, mapper->state);
  return expr;
}

const IrExpr *ir_expr_rewrite(IrModule *module, const IrExpr *expr, IrExprRewriter *rewrite,
                              void *state) {
  Mapper mapper = {.apply = apply_rewriter, .module = module, .rewrite = rewrite, .state = state};
  return map(&mapper, expr);
}

typedef struct {
  const IrVar *scalar;
  const IrExpr *value;
} Substitution;

static const IrExpr *substitute(const IrExpr *expr, void *state) {
  const Substitution *substitution = state;
  return expr->op == IR_VAR && expr->var == substitution->scalar ? substitution->value : expr;
}

const IrExpr *ir_expr_substitute(IrModule *module, const IrExpr *expr, const IrVar *scalar,
                                 const IrExpr *value) {
  Substitution substitution = {scalar, value};
  return ir_expr_rewrite(module, expr, substitute, &substitution);
}

int ir_stmt_blocks(const IrStmt *stmt, IrBlock *blocks[IR_MAX_BLOCKS]) {
  IrStmt *owner = (IrStmt *)stmt;
  switch (stmt->kind) {
  case IR_FOR:
    blocks[0] = &owner->loop.body;
    return 1;
  case IR_WHILE:
    blocks[0] = &owner->repeat.head;
    blocks[1] = &owner->repeat.body;
    return 2;
  case IR_IF:
    blocks[0] = &owner->branch.then;
    blocks[1] = &owner->branch.otherwise;
    return 2;
  case IR_PARAM:
    blocks[0] = &owner->param.fallback;
    return 1;
  case IR_NEST:
    blocks[0] = &owner->nest.body;
    return 1;
  case IR_GROUP:
    blocks[0] = &owner->group.nests;
    return 1;
  default:
    return 0;
  }
}

void ir_stmt_visit(const IrStmt *stmt, IrStmtVisitor *visit, void *state) {
  visit((IrStmt *)stmt, state);
  IrBlock *blocks[IR_MAX_BLOCKS];
  int count = ir_stmt_blocks(stmt, blocks);
  for (int k = 0; k < count; k++)
    ir_block_visit(blocks[k], visit, state);
}

void ir_block_visit(const IrBlock *block, IrStmtVisitor *visit, void *state) {
  for (int k = 0; k < block->count; k++)
    ir_stmt_visit(block->items[k], visit, state);
}

static void map_visited(IrStmt *stmt, void *mapper) {
  map_stmt(mapper, stmt);
}

void ir_stmt_visit_own_exprs(const IrStmt *stmt, IrExprVisitor *visit, void *state) {
  Mapper mapper = {.apply = apply_visitor, .visit = visit, .state = state};
  IrStmt scratch = *stmt;
  map_stmt(&mapper, &scratch);
}

void ir_stmt_visit_exprs(const IrStmt *stmt, IrExprVisitor *visit, void *state) {
  Mapper mapper = {.apply = apply_visitor, .visit = visit, .state = state};
  ir_stmt_visit(stmt, map_visited, &mapper);
}

void ir_stmt_rewrite_exprs(IrModule *module, IrStmt *stmt, IrExprRewriter *rewrite, void *state) {
  Mapper mapper = {.apply = apply_rewriter, .module = module, .rewrite = rewrite, .state = state};
  ir_stmt_visit(stmt, map_visited, &mapper);
}

IrStmt *ir_stmt_clone(IrModule *module, const IrStmt *stmt) {
  IrStmt *clone = arena_copy(&module->arena, stmt, 1, sizeof *stmt);
  IrBlock *blocks[IR_MAX_BLOCKS];
  int count = ir_stmt_blocks(clone, blocks);
  for (int b = 0; b < count; b++) {
    IrBlock original = *blocks[b];
    *blocks[b] = (IrBlock){0};
    for (int k = 0; k < original.count; k++)
      ir_push(module, blocks[b], ir_stmt_clone(module, original.items[k]));
  }
  return clone;
}
