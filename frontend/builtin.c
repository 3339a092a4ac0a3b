#include "frontend/builtin.h"

#include "frontend/contract.h"
#include "frontend/elementwise.h"
#include "frontend/limits.h"
#include "frontend/random.h"
#include "frontend/reduce.h"
#include "frontend/stale.h"
#include "frontend/tensor.h"

#include <limits.h>
#include <string.h>

static Value call_unary(Lowering *l, const BuiltinCall *call) {
  return elementwise_unary(l, call->span, call->builtin->op, call->arguments[0]);
}

static Value call_binary(Lowering *l, const BuiltinCall *call) {
  return elementwise_binary(l, call->span, call->builtin->op, call->arguments[0],
                            call->arguments[1]);
}

static Value call_where(Lowering *l, const BuiltinCall *call) {
  return elementwise_where(l, call->span, call->arguments[0], call->arguments[1],
                           call->arguments[2]);
}

static Value call_random(Lowering *l, const BuiltinCall *call) {
  return value_scalar(call->span, random_draw_uniform(l, call->span));
}

static Value call_normal(Lowering *l, const BuiltinCall *call) {
  return value_scalar(call->span, random_draw_normal(l, call->span));
}

static Value call_einsum(Lowering *l, const BuiltinCall *call) {
  return lower_einsum(l, call->span, call->arguments, call->count);
}

static Value call_nnz(Lowering *l, const BuiltinCall *call) {
  return value_expect_tensor(l, call->arguments) ? lower_nnz(l, call->span, call->arguments)
                                                 : value_invalid();
}

static Value call_dim(Lowering *l, const BuiltinCall *call) {
  const Value *tensor = &call->arguments[0];
  const IrExpr *mode = value_expect(l, &call->arguments[1], STAG_INT, "a mode");
  if (!value_expect_tensor(l, tensor) || !mode)
    return value_invalid();
  int rank = tensor->layout.rank;
  mode = lower_once(l, call->span, "mode", mode);
  const IrExpr *exists = expr_within(l, mode, ir_int(l->module, rank));
  const char *name = lower_quote(l, tensor->span);
  if (mode->op == IR_CONST && !expr_is_true(exists))
    return value_error(l, call->arguments[1].span, "'%s' is %s, whose last mode is number %d", name,
                       value_describe(l, tensor), rank - 1);
  ir_check(l->module, l->block, call->span, exists,
           arena_format(l->arena, "%s has no mode {}; its last is number %d", lower_escape(l, name),
                        rank - 1),
           1, &mode);
  const IrExpr *extent = tensor->layout.shape[0];
  for (int k = 1; k < rank; k++)
    extent = ir_select(l->module, call->span, expr_binary(l, IR_EQ, mode, ir_int(l->module, k)),
                       tensor->layout.shape[k], extent);
  return value_scalar(call->span, extent);
}

static Value call_clock(Lowering *l, const BuiltinCall *call) {
  const IrVar *var = ir_scalar_new(l->module, call->span, "clock", STAG_DOUBLE);
  ir_append(l->module, l->block, IR_CLOCK, call->span)->clock.var = var;
  return value_scalar(call->span, ir_read(l->module, var));
}

static Value call_args(Lowering *l, const BuiltinCall *call) {
  return value_error(l, call->span, "an argument is text; read it with .toInt or .toDouble");
}

static Value call_assert(Lowering *l, const BuiltinCall *call) {
  const Value *arguments = call->arguments;
  const IrExpr *condition = value_expect(l, &arguments[0], STAG_BOOLEAN, "a condition");
  if (call->count > 1 && arguments[1].kind != VALUE_TEXT) {
    value_unexpected(l, &arguments[1], "a string");
  } else if (condition) {
    const char *text = call->count > 1 ? arguments[1].text : lower_quote(l, arguments[0].span);
    ir_check(l->module, l->block, call->span, condition,
             arena_format(l->arena, "assertion failed: %s", lower_escape(l, text)), 0, NULL);
  }
  return (Value){.kind = VALUE_NOTHING};
}

typedef struct {
  IrItem *items;
  int count;
} Line;

static void add_items(Lowering *l, Line *line, const Value *values, int count) {
  for (int k = 0; k < count && lower_descend(l, values[k].span); k++) {
    const Value *value = &values[k];
    IrItem item = {0};
    if (value->kind == VALUE_TUPLE)
      add_items(l, line, value->items, value->count);
    else if (value->kind == VALUE_TEXT)
      item.text = arena_format(&l->module->arena, "%s", value->text);
    else if (value->kind == VALUE_SCALAR)
      item.scalar = value->entry;
    else if (value->kind == VALUE_TENSOR)
      item.tensor = tensor_store(l, *value).stored;
    else
      value_unexpected(l, value, "something to print");
    if (value->kind != VALUE_TUPLE)
      ARENA_PUSH(&l->module->arena, line->items, line->count, item);
    l->work += item.text ? (int)(strlen(item.text) / MAX_NAME_BYTES) : 0;
    lower_ascend(l);
  }
}

static Value call_println(Lowering *l, const BuiltinCall *call) {
  Line line = {0};
  add_items(l, &line, call->arguments, call->count);
  IrStmt *stmt = ir_append(l->module, l->block, IR_PRINT, call->span);
  stmt->print.item_count = line.count;
  stmt->print.items = line.items;
  return (Value){.kind = VALUE_NOTHING};
}

static bool are_matrices(Lowering *l, const BuiltinCall *call) {
  for (int k = 0; k < call->count; k++) {
    const Value *operand = &call->arguments[k];
    int rank = operand->layout.rank;
    if (operand->kind != VALUE_TENSOR || rank > 2 || (k == 0 && rank < 2))
      return value_unexpected(l, operand, k == 0 ? "a matrix" : "a matrix or a vector");
  }
  const Value *matrix = &call->arguments[0];
  const Value *last = &call->arguments[call->count - 1];
  const IrExpr *const *shape = matrix->layout.shape;
  stag_routine routine = call->builtin->routine;
  if (routine == STAG_QR || routine == STAG_SVD)
    return true;
  const char *name = call->builtin->name;
  return tensor_require(l, call->span, expr_equals(l, shape[0], shape[1]),
                        arena_format(l->arena, "%s needs a square matrix", name), matrix, matrix) &&
         tensor_require(l, call->span, expr_equals(l, shape[0], last->layout.shape[0]),
                        "the numbers of rows differ", matrix, last);
}

static Value call_routine(Lowering *l, const BuiltinCall *call) {
  // Each result is a matrix ('M') or a vector of reals ('r'), or is like the last operand ('=').
  static const char *const forms[] = {[STAG_SOLVE] = "=",
                                      [STAG_CHOLESKY] = "M",
                                      [STAG_QR] = "MM",
                                      [STAG_EIGH] = "rM",
                                      [STAG_SVD] = "MrM"};
  if (!are_matrices(l, call))
    return value_invalid();
  stag_element type = value_common_type(call->arguments, call->count, STAG_FLOAT);
  IrStmt stmt = {.kind = IR_ROUTINE, .span = call->span, .call.routine = call->builtin->routine};
  for (int k = 0; k < call->count; k++)
    stmt.call.inputs[k] = tensor_store_as(l, value_cast(l, call->arguments[k], type), NULL).stored;
  const char *form = forms[call->builtin->routine];
  int count = (int)strlen(form);
  Value *results = ARENA_ARRAY(l->arena, Value, count);
  for (int k = 0; k < count; k++) {
    Layout layout = call->arguments[call->count - 1].layout;
    layout.format = NULL;
    layout.rank = form[k] == 'r' ? 1 : layout.rank;
    IrVar *var = tensor_new(l, call->span, call->builtin->name,
                            form[k] == 'r' ? ir_result_type(IR_ABS, type) : type, layout);
    stmt.call.results[k] = var;
    results[k] = tensor_of(l, call->span, var, NULL);
    results[k].fresh = var;
  }
  *ir_append(l->module, l->block, IR_ROUTINE, call->span) = stmt;
  return count == 1 ? results[0] : value_tuple(call->span, count, results);
}

#define UNARY(name, operation) {name, call_unary, 1, 1, .by_element = true, .op = (operation)}
#define BINARY(name, operation) {name, call_binary, 2, 2, .by_element = true, .op = (operation)}
#define ROUTINE(name, count, which) {name, call_routine, count, count, .routine = (which)}
#define OTHER(name, lower, least, most) {name, lower, least, most, .by_element = false}

static const Builtin builtins[] = {
    UNARY("abs", IR_ABS),
    UNARY("sqrt", IR_SQRT),
    UNARY("exp", IR_EXP),
    UNARY("log", IR_LOG),
    UNARY("sin", IR_SIN),
    UNARY("cos", IR_COS),
    UNARY("tanh", IR_TANH),
    UNARY("floor", IR_FLOOR),
    UNARY("conj", IR_CONJ),
    UNARY("real", IR_REAL),
    UNARY("imag", IR_IMAG),
    BINARY("pow", IR_POW),
    BINARY("min", IR_MIN),
    BINARY("max", IR_MAX),
    BINARY("complex", IR_COMPLEX),
    {"where", call_where, 3, 3, .by_element = true},
    ROUTINE("solve", 2, STAG_SOLVE),
    ROUTINE("cholesky", 1, STAG_CHOLESKY),
    ROUTINE("qr", 1, STAG_QR),
    ROUTINE("eigh", 1, STAG_EIGH),
    ROUTINE("svd", 1, STAG_SVD),
    OTHER("einsum", call_einsum, 2, MAX_EINSUM_OPERANDS + 1),
    OTHER("random", call_random, 0, 0),
    OTHER("normal", call_normal, 0, 0),
    OTHER("dim", call_dim, 2, 2),
    OTHER("nnz", call_nnz, 1, 1),
    OTHER("stale", stale_lower, 2, 2),
    OTHER("clock", call_clock, 0, 0),
    OTHER("args", call_args, 1, 1),
    OTHER("assert", call_assert, 1, 2),
    OTHER("println", call_println, 0, INT_MAX),
};

const Builtin *builtin_find(const char *name, Spelling *spelling) {
  size_t count = sizeof builtins / sizeof *builtins;
  for (size_t k = 0; k < count; k++)
    if (strcmp(builtins[k].name, name) == 0)
      return &builtins[k];
  for (size_t k = 0; k < count && spelling; k++)
    spelling_offer(spelling, builtins[k].name);
  return NULL;
}
