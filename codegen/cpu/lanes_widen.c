// Copies a loop's body onto vectors. A uniform value stays a scalar, and so does one that counts,
// as its first lane.
#include "codegen/cpu/lanes.h"

typedef struct {
  MlirValue original, copy;
} Copy;

typedef struct {
  const LaneLoop *survey;
  Builder *b;
  int lanes;
  MlirValue mask;
  Copy *copies;
  int copy_count;
} Widener;

static void bind(Widener *w, Values originals, Values copies) {
  for (int k = 0; k < originals.count; k++)
    ARENA_PUSH(&w->b->arena, w->copies, w->copy_count, (Copy){originals.items[k], copies.items[k]});
}

static MlirValue copy_of(const Widener *w, MlirValue value) {
  for (int k = w->copy_count - 1; k >= 0; k--)
    if (mlirValueEqual(w->copies[k].original, value))
      return w->copies[k].copy;
  return value;
}

static MlirValue vector_of(const Widener *w, MlirValue value) {
  Builder *b = w->b;
  MlirValue vector = lanes_spread(b, copy_of(w, value), w->lanes);
  if (shape_of(w->survey, value) != SHAPE_COUNTING)
    return vector;
  MlirValue numbers = lanes_numbered(b, 64, w->lanes);
  if (mlirTypeIsAIndex(mlirValueGetType(value)))
    numbers = mlir_cast(b, "arith.index_cast", numbers, mlirValueGetType(vector));
  return mlir_add(b, vector, numbers);
}

static MlirValue carried_of(const Widener *w, MlirValue value) {
  return is_shared_by_lanes(value) ? copy_of(w, value) : vector_of(w, value);
}

static Values map_operands(const Widener *w, MlirOperation op, int first,
                           MlirValue (*map)(const Widener *, MlirValue)) {
  int count = (int)mlirOperationGetNumOperands(op) - first;
  MlirValue *mapped = ARENA_ARRAY(&w->b->arena, MlirValue, count);
  for (int k = 0; k < count; k++)
    mapped[k] = map(w, mlirOperationGetOperand(op, first + k));
  return (Values){mapped, count};
}

static MlirOperation clone_with(const Widener *w, MlirOperation op, Values operands) {
  MlirOperation clone = mlirOperationClone(op);
  mlirOperationSetOperands(clone, operands.count, operands.items);
  mlir_insert(w->b, clone);
  return clone;
}

static MlirWalkResult use_copies(MlirOperation op, void *widener) {
  for (intptr_t k = 0; k < mlirOperationGetNumOperands(op); k++)
    mlirOperationSetOperand(op, k, copy_of(widener, mlirOperationGetOperand(op, k)));
  return MlirWalkResultAdvance;
}

static Values copy_scalar(Widener *w, MlirOperation op) {
  MlirOperation clone = clone_with(w, op, mlir_operands(w->b, op));
  mlirOperationWalk(clone, use_copies, w, MlirWalkPreOrder);
  return mlir_results(w->b, clone);
}

static MlirType result_vector(const Widener *w, MlirOperation op, int k) {
  return mlir_vector_type(mlirValueGetType(mlirOperationGetResult(op, k)), w->lanes);
}

static MlirValue widen_load(const Widener *w, MlirOperation op) {
  Builder *b = w->b;
  MlirType type = result_vector(w, op, 0);
  Values place = map_operands(w, op, 0, copy_of);
  if (!w->mask.ptr)
    return mlir_value(b, "vector.load", type, place);
  MlirValue filler =
      mlirTypeIsAFloat(mlir_scalar_type(type)) ? mlir_real(b, type, 0) : mlir_integer(b, type, 0);
  return mlir_value(b, "vector.maskedload", type, mlir_join(b, place, VALUES(w->mask, filler)));
}

static void widen_store(const Widener *w, MlirOperation op) {
  Builder *b = w->b;
  MlirValue value = vector_of(w, mlirOperationGetOperand(op, 0));
  Values place = map_operands(w, op, 1, copy_of);
  if (w->mask.ptr)
    mlir_op(b, "vector.maskedstore", NO_TYPES, mlir_join(b, place, VALUES(w->mask, value)), 0);
  else
    mlir_op(b, "vector.store", NO_TYPES, mlir_join(b, VALUES(value), place), 0);
}

static void prefetch_lane(const Widener *w, MlirOperation op, Values place, int lane) {
  Builder *b = w->b;
  MlirValue *moved = arena_copy(&b->arena, place.items, place.count, sizeof(MlirValue));
  moved[place.count - 1] = mlir_add(b, moved[place.count - 1], mlir_index(b, lane));
  clone_with(w, op, (Values){moved, place.count});
}

/// One for each cache line. Rows that leave a masked tail are not aligned, and may reach one more.
static void widen_prefetch(const Widener *w, MlirOperation op) {
  Values place = map_operands(w, op, 0, copy_of);
  MlirType element = mlirShapedTypeGetElementType(mlirValueGetType(place.items[0]));
  for (int lane = 0; lane < w->lanes; lane += CACHE_LINE_BYTES / type_bytes(element))
    prefetch_lane(w, op, place, lane);
  if (!mlirValueIsNull(w->mask))
    prefetch_lane(w, op, place, w->lanes - 1);
}

static Values widen_block(Widener *w, MlirBlock block);

static Values widen_rounds(Widener *w, MlirOperation loop, MlirValue index, Values carried) {
  MlirBlock body = mlir_body(loop, 0);
  bind(w, mlir_arguments(w->b, body), mlir_join(w->b, VALUES(index), carried));
  return widen_block(w, body);
}

static Values widen_loop(Widener *w, MlirOperation op) {
  const MlirValue *bounds = map_operands(w, op, 0, copy_of).items;
  Scope loop = mlir_for(w->b, bounds[0], bounds[1], bounds[2], map_operands(w, op, 3, carried_of));
  return mlir_end(w->b, loop, widen_rounds(w, op, loop.index, loop.carried));
}

static Values widen_branches(Widener *w, MlirOperation op) {
  Builder *b = w->b;
  MlirValue condition = mlirOperationGetOperand(op, 0);
  int count = (int)mlirOperationGetNumResults(op);
  if (shape_of(w->survey, condition) != SHAPE_UNIFORM) {
    Values yes = widen_block(w, mlir_body(op, 0));
    Values no = widen_block(w, mlir_body(op, 1));
    MlirValue *chosen = ARENA_ARRAY(&b->arena, MlirValue, count);
    for (int k = 0; k < count; k++)
      chosen[k] = mlir_select(b, copy_of(w, condition), yes.items[k], no.items[k]);
    return (Values){chosen, count};
  }
  MlirType *types = ARENA_ARRAY(&b->arena, MlirType, count);
  for (int k = 0; k < count; k++)
    types[k] = is_shared_by_lanes(mlirOperationGetResult(op, k)) ? mlir_index_type(b)
                                                                 : result_vector(w, op, k);
  Scope branch = mlir_if(b, copy_of(w, condition), (Types){types, count});
  Values yielded = widen_block(w, mlir_body(op, 0));
  if (!mlirBlockIsNull(mlir_body(op, 1))) {
    mlir_else(b, branch, yielded);
    yielded = widen_block(w, mlir_body(op, 1));
  }
  return mlir_end(b, branch, yielded);
}

static void widen_operation(Widener *w, MlirOperation op) {
  Values results = mlir_results(w->b, op);
  bool counts = results.count == 1 && shape_of(w->survey, results.items[0]) == SHAPE_COUNTING;
  if (counts || is_uniform(w->survey, op)) {
    bind(w, results, copy_scalar(w, op));
  } else if (mlir_is(op, "memref.load")) {
    bind(w, results, VALUES(widen_load(w, op)));
  } else if (mlir_is(op, "memref.store")) {
    widen_store(w, op);
  } else if (mlir_is(op, "memref.prefetch")) {
    widen_prefetch(w, op);
  } else if (mlir_is(op, "scf.for")) {
    bind(w, results, widen_loop(w, op));
  } else if (mlir_is(op, "scf.if")) {
    bind(w, results, widen_branches(w, op));
  } else {
    MlirOperation clone = clone_with(w, op, map_operands(w, op, 0, vector_of));
    mlirValueSetType(mlirOperationGetResult(clone, 0), result_vector(w, op, 0));
    bind(w, results, mlir_results(w->b, clone));
  }
}

/// Returns what the block yields, as vectors.
static Values widen_block(Widener *w, MlirBlock block) {
  MlirOperation yield = mlirBlockGetTerminator(block);
  MLIR_EACH_OP(op, block) {
    if (!mlirOperationEqual(op, yield))
      widen_operation(w, op);
  }
  return map_operands(w, yield, 0, carried_of);
}

Values lanes_widen(const LaneLoop *survey, MlirValue first, int lanes, MlirValue mask,
                   Values carried) {
  Widener w = {.survey = survey, .b = survey->b, .lanes = lanes, .mask = mask};
  return widen_rounds(&w, survey->loop, first, carried);
}
