// Classifies a nest's axes and splits its body, from the axes that each node depends on.
#include "codegen/cpu/contraction.h"

#include "codegen/cpu/hazard.h"

/// The part of the body that sees both sides is repeated for each accumulator.
enum { MAX_TILE_COST = 32 };

MlirType plane_type(Builder *b, const Node *plane) {
  return type_bytes(plane->type) == 1 ? mlir_integer_type(b, 8) : plane->type;
}

const Stream *side_stream(const Contraction *contraction, const Side *side) {
  if (side->count != 1 || side->planes[0]->kind != NODE_STREAM)
    return NULL;
  const Stream *stream = &contraction->nest->streams[side->planes[0]->stream];
  return stream->base.ptr && stream->parts == 1 ? stream : NULL;
}

/// The axes of all the inputs that move with `axis`.
static AxisSet companions(const Contraction *c, int axis) {
  AxisSet axes = 0;
  for (int id = 0; id < c->nest->node_count; id++) {
    const Node *node = c->nest->nodes[id];
    bool is_read = node->kind == NODE_STREAM || node->kind == NODE_GATHER;
    if (is_read && !node->reads_output && (node->axes & AXIS(axis)))
      axes |= node->axes;
  }
  return axes;
}

/// Tries to make `column` a column axis, with the most row axes that it allows.
static bool split_axes(Contraction *c, int column) {
  AxisSet kept = output_stream(c->nest, c->output)->axes;
  AxisSet right = companions(c, column);
  AxisSet left = 0;
  for (int axis = 0; axis < c->nest->axis_count && right; axis++) {
    if ((kept & ~right & AXIS(axis)) && companions(c, axis)) {
      c->rows.set |= AXIS(axis);
      left |= companions(c, axis);
    }
  }
  c->columns.set = kept & right & ~left;
  c->batch.set = kept & ~c->rows.set & ~c->columns.set;
  c->depth.set = nest_axes(c->nest) & ~kept;
  return c->rows.set != 0;
}

/// Whether every stream that moves with `axis` is contiguous along it.
static bool is_contiguous(const Nest *nest, int axis) {
  for (int k = 0; k < nest->stream_count; k++)
    if (nest->streams[k].axes & ~nest->streams[k].unit_axes & AXIS(axis))
      return false;
  return true;
}

/// The columns hold the innermost axis of the result that can be one.
static bool choose_columns(Contraction *c) {
  const Stream *result = output_stream(c->nest, c->output);
  for (int depth = 0; depth < STAG_MAX_RANK; depth++) {
    for (int axis = 0; axis < c->nest->axis_count; axis++) {
      if (!(result->axes & AXIS(axis)) || result->depth[axis] != depth)
        continue;
      if (split_axes(c, axis))
        return true;
      if (is_contiguous(c->nest, axis))
        return false; // Vectors along this batch axis need no packing.
    }
  }
  return false;
}

/// Orders the group's axes as `guide` stores them.
static void order_group(Group *group, const Stream *guide) {
  for (int depth = STAG_MAX_RANK; depth >= 0; depth--)
    for (int axis = 0; axis < STAG_MAX_RANK; axis++)
      if ((group->set & AXIS(axis)) &&
          (guide->axes & AXIS(axis) ? guide->depth[axis] : STAG_MAX_RANK) == depth)
        group->axes[group->count++] = axis;
}

/// The input with the most axes among those that move with the rows.
static const Stream *largest_left_stream(const Contraction *c) {
  const Stream *largest = output_stream(c->nest, c->output);
  int most = 0;
  for (int k = 0; k < c->nest->stream_count; k++) {
    const Stream *stream = &c->nest->streams[k];
    if (k != c->output->stream && (stream->axes & c->rows.set) &&
        __builtin_popcountll(stream->axes) > most) {
      largest = stream;
      most = __builtin_popcountll(stream->axes);
    }
  }
  return largest;
}

static bool add_plane(Contraction *c, const Node *node) {
  Side *side = node->axes & c->columns.set ? &c->right : &c->left;
  if (side->count == MAX_PLANES || mlirTypeIsAIndex(node->type))
    return false;
  side->planes[side->count++] = node;
  if (type_bytes(node->type) > c->element_bytes)
    c->element_bytes = type_bytes(node->type);
  return true;
}

/// Walks back from the result as far as the nodes that see one side at most.
static bool split_body(Contraction *c) {
  const Nest *nest = c->nest;
  bool *needed = ARENA_ARRAY(&nest->builder->arena, bool, nest->node_count);
  for (int part = 0; part < MAX_PARTS && c->output->result[part]; part++)
    needed[c->output->result[part]->id] = true;
  int cost = 0;
  for (int id = nest->node_count - 1; id >= 0; id--) {
    const Node *node = nest->nodes[id];
    if (!needed[id] || (node->kind == NODE_STREAM && node->reads_output))
      continue;
    if (node->reads_output || ((node->axes & c->rows.set) && (node->axes & c->columns.set))) {
      if (node->kind != NODE_OPERATION || node_may_trap(node))
        return false;
      cost += node_cost(node);
      for (int k = 0; k < node->operand_count; k++)
        needed[node->operands[k]->id] = true;
    } else if (node->axes == 0) {
      ARENA_PUSH(&nest->builder->arena, c->constants, c->constant_count, node);
    } else if (!add_plane(c, node)) {
      return false;
    }
  }
  return c->left.count > 0 && c->right.count > 0 && cost <= MAX_TILE_COST;
}

/// Whether more of the left side's inputs are contiguous along the rows than along the depth.
static bool should_pack_across(const Contraction *c) {
  int balance = 0;
  for (int k = 0; k < c->nest->stream_count; k++) {
    const Stream *stream = &c->nest->streams[k];
    if (k != c->output->stream && stream->base.ptr && (stream->axes & c->rows.set) &&
        (stream->axes & c->depth.set))
      balance += stream->unit_axes & AXIS(group_inner_axis(&c->depth))
                     ? -1
                     : (stream->unit_axes & c->rows.set) != 0;
  }
  return balance > 0;
}

static void choose_tile(Contraction *c, const Cpu *cpu) {
  const Stream *result = output_stream(c->nest, c->output);
  if (type_bytes(result->type) > c->element_bytes)
    c->element_bytes = type_bytes(result->type);
  c->lanes = cpu->tiling->vector_bytes / c->element_bytes;
  c->tile_rows = cpu->tiling->tile_rows;
  c->unrolled_steps = cpu->tiling->unrolled_steps;
  // Each accumulator takes a register for each part, and each plane one for each vector.
  bool crowded = result->parts > 1 || c->right.count > 1;
  c->tile_vectors = (cpu->tiling->tile_vectors + crowded) / (crowded ? 2 : 1);
  c->checks_hazards = !cpu->family->has_minimum && hazards_apply(c);
  c->adds_by_fma =
      c->checks_hazards && cpu->shares_adders && node_is(c->output->value[0], "arith.addf");
}

bool contraction_find(const Nest *nest, const Cpu *cpu, Contraction *c) {
  *c = (Contraction){.nest = nest, .output = nest->outputs};
  const Stream *result = output_stream(nest, c->output);
  if (nest->output_count != 1 || nest->stream_count > MAX_CONTRACTION_STREAMS ||
      !c->output->value[0] || result->axes == nest_axes(nest) || !choose_columns(c) ||
      !split_body(c))
    return false;
  order_group(&c->batch, result);
  order_group(&c->columns, result);
  order_group(&c->rows, largest_left_stream(c));
  order_group(&c->depth, largest_left_stream(c));
  c->packs_across = should_pack_across(c);
  choose_tile(c, cpu);
  return true;
}
