#include "frontend/stale.h"

#include "frontend/tensor.h"
#include "ir/loop/rename.h"

Value stale_lower(Lowering *l, const BuiltinCall *call) {
  const IrExpr *age = value_expect(l, &call->arguments[1], STAG_INT, "the number of iterations");
  if (!value_expect_tensor(l, call->arguments) || !age)
    return value_invalid();
  age = lower_settle(l, call->span, "age", age);
  ir_check(l->module, l->block, call->span, expr_binary(l, IR_GE, age, ir_int(l->module, 0)),
           "stale() cannot look {} iterations back", 1, &age);
  if (age->op == IR_CONST && age->value.i <= 0)
    return call->arguments[0];
  if (value_is_sparse(call->arguments)) {
    diagnose(l->diagnostics, DIAGNOSTIC_WARNING, call->span,
             "stale() reads the current value here: it keeps no history of a sparse tensor");
    return call->arguments[0];
  }
  Value tensor = tensor_store(l, call->arguments[0]);
  IrVar *read = tensor_new(l, call->span, tensor.stored->name, tensor.stored->type, tensor.layout);
  IrStmt *stmt = ir_append(l->module, l->block, IR_STALE, call->span);
  stmt->stale.to = read;
  stmt->stale.from = tensor.stored;
  stmt->stale.age = age;
  // It is not fresh: a name that took it over could be assigned in a loop that the read has left.
  Value result = tensor_of(l, call->span, read, NULL);
  result.layout.shape = tensor.layout.shape;
  return result;
}

/// An enclosing loop.
typedef struct Level {
  IrStmt *loop;
  IrBlock *before;      ///< The block that it will be appended to.
  const IrVar *counter; ///< Of its rounds, once a read counts them.
  struct Level *outer;
} Level;

typedef struct {
  Lowering *l;
  int sites;
} Placer;

typedef struct {
  const IrVar *var;
  const IrExpr *expr;
  bool found;
} Search;

static void find_write(const IrVar *var, IrEffect effect, void *state) {
  Search *search = state;
  if (effect & (IR_MODIFIES | IR_REDEFINES))
    search->found |= search->expr ? ir_expr_uses(search->expr, var) : var == search->var;
}

static bool loop_writes(const Level *level, Search search) {
  ir_stmt_effects(level->loop, find_write, &search);
  return search.found;
}

static void find_indexed_store(IrStmt *stmt, void *state) {
  Search *search = state;
  search->found |= stmt->kind == IR_ASSIGN && stmt->assign.target->var == search->var &&
                   ir_expr_uses(stmt->assign.target, search->expr->var);
}

static void find_whole_tensor(IrStmt *stmt, void *found) {
  *(bool *)found |= stmt->kind == IR_ALLOC || stmt->kind == IR_COPY;
}

/// Whether its rounds are the tensor's entries or rows, and not its versions.
static bool runs_over_entries(const Placer *placer, const Level *level, const IrVar *tensor) {
  bool makes_tensors = false;
  ir_stmt_visit(level->loop, find_whole_tensor, &makes_tensors);
  if (level->loop->kind != IR_FOR || makes_tensors)
    return false;
  Search search = {tensor, ir_read(placer->l->module, level->loop->loop.var), false};
  ir_stmt_visit(level->loop, find_indexed_store, &search);
  return search.found;
}

/// The current value is always one of those that stale() allows.
static void read_current(const Placer *placer, const IrStmt *read, const char *why) {
  IrModule *module = placer->l->module;
  diagnose(placer->l->diagnostics, DIAGNOSTIC_WARNING, read->span,
           "stale() reads the current value here: %s", why);
  for (int k = 0; k < module->body.count; k++)
    ir_stmt_rename(module, module->body.items[k], read->stale.to, read->stale.from);
}

/// Appends the read to `block`, or ahead of the loops in which its tensor stays the same.
static void place_read(Placer *placer, IrStmt *read, IrBlock *block, Level *level) {
  const IrVar *tensor = read->stale.from;
  const char *why = NULL;
  for (; level && !loop_writes(level, (Search){.var = tensor}); level = level->outer) {
    block = level->before;
    if (loop_writes(level, (Search){.expr = read->stale.age}))
      why = "the number of iterations changes in a loop that does not assign the tensor";
  }
  if (!level)
    why = "no loop around it assigns the tensor";
  else if (runs_over_entries(placer, level, tensor))
    why = "the loop around it assigns the tensor part by part; call stale() ahead of that loop";
  if (why) {
    read_current(placer, read, why);
    return;
  }
  if (!level->counter)
    level->counter = ir_scalar_new(placer->l->module, level->loop->span, "rounds", STAG_INT);
  read->stale.counter = level->counter;
  read->stale.site = placer->sites++;
  ir_push(placer->l->module, block, read);
}

static void append_counted(IrModule *module, const Level *level) {
  IrStmt *loop = level->loop;
  IrBlock *first = loop->kind == IR_FOR ? &loop->loop.body : &loop->repeat.head;
  IrBlock marked = {0};
  ir_append(module, &marked, IR_ROUND, loop->span)->round.counter = level->counter;
  for (int k = 0; k < first->count; k++)
    ir_push(module, &marked, first->items[k]);
  *first = marked;
  ir_assign(module, level->before, loop->span, ir_read(module, level->counter), NULL,
            ir_int(module, 0));
  ir_push(module, level->before, loop);
  IrStmt *end = ir_append(module, level->before, IR_ROUND, loop->span);
  end->round.counter = level->counter;
  end->round.leaves = true;
}

// A block keeps its old statements until the new list is complete, so that loops can be searched.
static void place_block(Placer *placer, IrBlock *block, Level *outer) {
  IrModule *module = placer->l->module;
  IrBlock placed = {0};
  for (int k = 0; k < block->count; k++) {
    IrStmt *stmt = block->items[k];
    Level level = {.loop = stmt, .before = &placed, .outer = outer};
    bool loops = stmt->kind == IR_FOR || stmt->kind == IR_WHILE;
    IrBlock *inner[IR_MAX_BLOCKS];
    int count = ir_stmt_blocks(stmt, inner);
    for (int b = 0; b < count; b++)
      place_block(placer, inner[b], loops ? &level : outer);
    if (stmt->kind == IR_STALE)
      place_read(placer, stmt, &placed, outer);
    else if (level.counter)
      append_counted(module, &level);
    else
      ir_push(module, &placed, stmt);
  }
  *block = placed;
}

static void find_read(IrStmt *stmt, void *found) {
  *(bool *)found |= stmt->kind == IR_STALE;
}

void stale_place(Lowering *l) {
  bool found = false;
  ir_block_visit(&l->module->body, find_read, &found);
  if (found)
    place_block(&(Placer){l, 0}, &l->module->body, NULL);
}
