// The loops of a factored sum. Where the box or the format leaves a fibre without entries, its
// partial sum must not meet a factor, which may be infinite: a cell says whether one was found.
#include "codegen/sparse/factor.h"

#include "ir/loop/build.h"

#include <math.h>

#define NO_VALUE ((MlirValue){NULL})

typedef struct {
  Walker *w;
  Emitter *e;
  const Factoring *plan;
  stag_element type;
  Interval ranges[STAG_MAX_RANK]; ///< Of each free axis: the box, or the present tile of it.
  int64_t array_room;             ///< For each stage in scratch memory, in elements.
} Factorer;

/// A product in the making.
typedef struct {
  MlirValue value; ///< Null while it has no factor.
  FactorSet left;
  Axes open; ///< The free axes that have values.
} Partial;

static MlirValue times(const Factorer *f, MlirValue x, MlirValue y) {
  return x.ptr && y.ptr ? emit_binary(f->e->b, IR_MUL, f->type, x, y) : x.ptr ? x : y;
}

static MlirValue plus(const Factorer *f, MlirValue x, MlirValue y) {
  return emit_combine(f->e, ir_monoid(STAG_SUM), f->type, x, y);
}

static MlirValue no_sum(const Factorer *f) {
  return emit_neutral(f->e, ir_monoid(STAG_SUM), f->type);
}

/// Multiplies in the factors that can be evaluated after `steps`.
static void multiply_ready(const Factorer *f, Partial *partial, int steps) {
  const Factoring *plan = f->plan;
  for (int k = 0; k < plan->factors.count; k++) {
    FactorSet bit = (FactorSet)1 << k;
    if (!(partial->left & bit) || plan->ready[k] > steps || (plan->axes[k] & ~partial->open))
      continue;
    partial->value = times(f, partial->value, emit_expr(f->e, plan->factors.items[k]));
    partial->left &= ~bit;
  }
}

static void open_steps(const Factorer *f, Partial *partial, int first, int end) {
  for (int step = first; step < end; step++) {
    walker_open(f->w, step);
    multiply_ready(f, partial, step + 1);
  }
}

static Scope open_free_axis(const Factorer *f, Partial *partial, int axis, int steps) {
  Scope loop = nesting_for(&f->w->nesting, f->ranges[axis], 1);
  mark_loop(f->e, loop, axis);
  f->e->cells[axis] = loop.index;
  partial->open |= axis_bit(axis);
  multiply_ready(f, partial, steps);
  return loop;
}

static void open_free_axes(const Factorer *f, Partial *partial, Axes axes, int steps) {
  for (int k = 0; k < f->plan->free_count; k++)
    if (axes & axis_bit(f->plan->free_order[k]))
      open_free_axis(f, partial, f->plan->free_order[k], steps);
}

static int stage_end(const Factoring *plan, int stage) {
  return stage + 1 < plan->stage_count ? plan->stages[stage + 1].start : plan->route.count;
}

static void note_found(const Factorer *f) {
  if (found_cell(f->e)->ptr)
    *found_cell(f->e) = mlir_index(f->e->b, 1);
}

static MlirValue is_found(const Factorer *f, MlirValue found) {
  return mlir_compare(f->e->b, "ne", found, mlir_index(f->e->b, 0));
}

/// Opens the loops over the target's free axes, of which `summed` gather in its cell. Returns the
/// depth to give to close_target().
static int open_target(const Factorer *f, Partial *partial, int steps) {
  open_free_axes(f, partial, f->plan->free & ~f->plan->summed & ~partial->open, steps);
  int depth = f->w->nesting.depth;
  if (f->plan->summed)
    *access_cell(f->e, f->plan->target) = no_sum(f);
  open_free_axes(f, partial, f->plan->summed, steps);
  return depth;
}

static void close_target(const Factorer *f, int depth, MlirValue term) {
  MlirValue *cell = access_cell(f->e, f->plan->target);
  if (cell->ptr) {
    *cell = plus(f, *cell, term);
    nesting_close(&f->w->nesting, depth);
    term = *cell;
    *cell = NO_VALUE;
  }
  emit_combine_into(f->e, f->plan->target, term);
}

// Partial sums in registers.

/// Returns a stage's sum, for the present values of the free axes. Unless `found` is NULL, sets it.
static MlirValue sum_in_register(const Factorer *f, int stage, MlirValue *found) {
  const Factoring *plan = f->plan;
  Nesting *n = &f->w->nesting;
  MlirValue *cell = access_cell(f->e, plan->target);
  MlirValue outer_sum = *cell;
  MlirValue outer_found = *found_cell(f->e);
  *cell = no_sum(f);
  *found_cell(f->e) = found ? mlir_index(f->e->b, 0) : NO_VALUE;
  int depth = n->depth;
  open_steps(f, &(Partial){0}, plan->stages[stage].start, stage_end(plan, stage));
  MlirValue inner = NO_VALUE;
  if (stage + 1 < plan->stage_count) {
    MlirValue inner_found;
    inner = sum_in_register(f, stage + 1, &inner_found);
    nesting_if(n, is_found(f, inner_found));
  }
  Partial partial = {.left = plan->stages[stage].factors, .open = plan->free};
  multiply_ready(f, &partial, plan->route.count);
  *cell = plus(f, *cell, times(f, partial.value, inner));
  note_found(f);
  nesting_close(n, depth);
  MlirValue sum = *cell;
  if (found)
    *found = *found_cell(f->e);
  *cell = outer_sum;
  *found_cell(f->e) = outer_found;
  return sum;
}

static void emit_in_registers(const Factorer *f) {
  const Factoring *plan = f->plan;
  Partial partial = {.left = plan->stages[0].factors};
  open_steps(f, &partial, 0, plan->free_place);
  int depth = open_target(f, &partial, plan->free_place);
  open_steps(f, &partial, plan->free_place, stage_end(plan, 0));
  MlirValue term = partial.value;
  if (plan->stage_count > 1 && !partial.value.ptr) {
    term = sum_in_register(f, 1, NULL);
  } else if (plan->stage_count > 1) {
    MlirValue found;
    term = times(f, partial.value, sum_in_register(f, 1, &found));
    term = mlir_select(f->e->b, is_found(f, found), term, no_sum(f));
  }
  close_target(f, depth, term);
}

// Partial sums in scratch memory: a row-major array over its free axes for each stage but the
// first.

static Place array_place(const Factorer *f, int stage, MlirValue offset) {
  Builder *b = f->e->b;
  MlirValue *index = ARENA_NEW(&b->arena, MlirValue);
  *index = emit_to_index(b, mlir_add(b, emit_int(b, (stage - 1) * f->array_room), offset));
  return (Place){emit_parameter(f->e, PARAMETER_SCRATCH, (int)f->type, 0), {index, 1}};
}

/// The present entry of a stage's array, or else the array's length.
static MlirValue array_offset(const Factorer *f, int stage, bool length) {
  Builder *b = f->e->b;
  MlirValue offset = emit_int(b, length);
  for (int k = 0; k < f->plan->free_count; k++) {
    int axis = f->plan->free_order[k];
    if (!(f->plan->stages[stage].axes & axis_bit(axis)))
      continue;
    Interval range = f->ranges[axis];
    offset = mlir_mul(b, offset, mlir_sub(b, range.hi, range.lo));
    if (!length)
      offset = mlir_add(b, offset, mlir_sub(b, f->e->cells[axis], range.lo));
  }
  return offset;
}

static void clear_array(const Factorer *f, int stage) {
  Builder *b = f->e->b;
  Scope loop = mlir_for(b, emit_int(b, 0), array_offset(f, stage, true), emit_int(b, 1), NO_VALUES);
  emit_store(f->e, array_place(f, stage, loop.index), NULL, f->type, no_sum(f));
  mlir_end(b, loop, NO_VALUES);
}

/// Opens loops over `axes`. The one along rows is last but one, so that a strip of what the last
/// does not move stays in registers.
static void open_strips(const Factorer *f, Partial *partial, Axes axes, bool independent) {
  int order[STAG_MAX_RANK];
  int count = 0;
  for (int k = 0; k < f->plan->free_count; k++)
    if (axes & axis_bit(f->plan->free_order[k]))
      order[count++] = f->plan->free_order[k];
  for (int k = 0; k < count; k++) {
    int place = count < 2 || k < count - 2 ? k : (2 * count) - 3 - k;
    Scope loop = open_free_axis(f, partial, order[place], f->plan->route.count);
    if (independent)
      mlir_set(f->e->b, loop.op, "stag.loop", "\"parallel\"");
  }
}

/// Adds a stage's factors, times the next stage's array if there is one, to the stage's own sum.
static void add_to_stage(const Factorer *f, int stage) {
  const Factoring *plan = f->plan;
  Nesting *n = &f->w->nesting;
  MlirValue found = *found_cell(f->e);
  *found_cell(f->e) = NO_VALUE; // A loop that carried it could not run on vectors.
  int depth = n->depth;
  Partial partial = {.left = plan->stages[stage].factors};
  multiply_ready(f, &partial, plan->route.count);
  if (stage > 0 || !plan->summed)
    open_strips(f, &partial, plan->stages[stage].axes, stage > 0);
  int target_depth = stage == 0 ? open_target(f, &partial, plan->route.count) : 0;
  MlirValue term = partial.value;
  if (stage + 1 < plan->stage_count) {
    Place inner = array_place(f, stage + 1, array_offset(f, stage + 1, false));
    term = times(f, term, emit_memref_load(f->e->b, inner.memref, inner.indices));
  }
  if (stage == 0)
    close_target(f, target_depth, term);
  else
    emit_store(f->e, array_place(f, stage, array_offset(f, stage, false)), ir_monoid(STAG_SUM),
               f->type, term);
  nesting_close(n, depth);
  *found_cell(f->e) = found;
}

static void sum_in_scratch(const Factorer *f, int stage) {
  Nesting *n = &f->w->nesting;
  int depth = n->depth;
  open_steps(f, &(Partial){0}, f->plan->stages[stage].start, stage_end(f->plan, stage));
  if (stage + 1 < f->plan->stage_count) {
    MlirValue outer_found = *found_cell(f->e);
    *found_cell(f->e) = mlir_index(f->e->b, 0);
    clear_array(f, stage + 1);
    sum_in_scratch(f, stage + 1);
    MlirValue found = *found_cell(f->e);
    *found_cell(f->e) = outer_found;
    nesting_if(n, is_found(f, found));
  }
  add_to_stage(f, stage);
  note_found(f);
  nesting_close(n, depth);
}

/// Cuts the arrays' axes into tiles so short that all the arrays fit, whatever the box.
static void open_tiles(Factorer *f) {
  const Factoring *plan = f->plan;
  Builder *b = f->e->b;
  Axes axes = plan->stages[1].axes;
  // The arrays are an odd number of cache lines apart, and so fall into different sets.
  int64_t lines = ((STAG_SCRATCH_BYTES / 64 / (plan->stage_count - 1)) - 65) | 1;
  f->array_room = lines * 64 / (int64_t)element_size(f->type);
  int64_t edge =
      axes ? (int64_t)pow((double)f->array_room - 1, 1.0 / __builtin_popcountll(axes)) : 1;
  for (int k = 0; k < plan->free_count; k++) {
    Interval *range = &f->ranges[plan->free_order[k]];
    if (!(axes & axis_bit(plan->free_order[k])))
      continue;
    range->lo = nesting_for(&f->w->nesting, *range, edge).index;
    MlirValue length = mlir_min(b, mlir_sub(b, range->hi, range->lo), emit_int(b, edge));
    range->hi = mlir_add(b, range->lo, length);
  }
}

void emit_factored(Walker *w, const Factoring *plan) {
  Emitter *e = w->nesting.e;
  Factorer f = {.w = w, .e = e, .plan = plan, .type = e->nest->accesses[plan->target].tensor->type};
  for (int k = 0; k < plan->free_count; k++) {
    int axis = plan->free_order[k];
    f.ranges[axis].lo = emit_parameter(e, PARAMETER_LO, axis, 0);
    f.ranges[axis].hi = emit_parameter(e, PARAMETER_HI, axis, 0);
  }
  for (int access = 1; access < e->nest->access_count; access++)
    e->sparse[access].held = true;
  if (!e->for_device)
    ir_remark(e->plan->module, e->statement->stmt->span,
              "factored: each dense factor is multiplied in outside the loops that do not move it");
  if (plan->in_scratch) {
    open_tiles(&f);
    sum_in_scratch(&f, 0);
  } else {
    emit_in_registers(&f);
  }
  nesting_close(&w->nesting, 0);
}
