// A statement once its sizes are known: a box of points, and the map from a box of points to the
// region of each tensor that it touches. Partial evaluation against blocks starts from here.
#pragma once

#include "ir/task/layout.h"
#include "support/statement.h"

typedef struct {
  int axis;
  int64_t scale; ///< Not 0.
} Term;

/// See stag_index.
typedef struct {
  int term_count;
  Term *terms;
  int64_t low, high;
} IndexMap;

/// How the values of a STAG_REDUCE operand combine.
typedef struct {
  stag_monoid monoid;
  stag_scalar identity;
  stag_combiner *combine; ///< For STAG_CUSTOM, with its `arguments`.
  const stag_scalar *arguments;
} Reduction;

typedef struct {
  int slot;
  /// The value before the statement. For the planner only: it may be gone when the tasks run.
  Version *tensor;
  stag_element type;
  int rank;
  const Range *bounds; ///< The whole tensor.
  stag_use use;
  IndexMap *indices;
  Reduction reduction;
  const stag_format *format; ///< See stag_access, for this and the next three.
  bool drives, unites;
  int pattern;
  /// Bit a is set if points that differ on axis a touch disjoint ranges of some mode.
  uint64_t separated;
} Operand;

typedef struct {
  uint64_t identity; ///< Which statement of the program this is; the same on every rank.
  int axis_count;
  Range *domain;
  int operand_count;
  Operand *operands;
  double work;       ///< Arithmetic operations for each point.
  uint64_t cuttable; ///< The axes along which boxes may run at once, given partial results.
  /// Those that run inside a sparse tensor's fibres. To cut one would be to read each fibre again.
  uint64_t inner;
  uint64_t anonymous; ///< See stag_statement.
  bool on_device;
  const char *name; ///< Of what it computes, for --trace and --profile. May be NULL.
  stag_flops flops;
} Statement;

static inline bool axes_have(uint64_t axes, int axis) {
  return (axes >> axis & 1) != 0;
}

/// Sets `separated`, `cuttable` and `inner`, once everything else is filled in.
void statement_analyse(Statement *statement);

/// Whether it writes nothing, and so is there for its checks.
bool statement_only_checks(const Statement *statement);

/// What `box` may touch, clipped to the tensor. Returns whether that is anything.
bool operand_region(const Operand *operand, const Range *box, Range *region);
double operand_bytes(const Operand *operand, const Range *box);

/// Narrows `box`, along `axes` only, to the points that may touch `region`. Returns whether any is
/// left.
bool operand_narrow(const Operand *operand, const Range *region, uint64_t axes, Range *box);

/// How many points of `box` do anything, which is an estimate if sparse operands drive it.
double statement_points(const Statement *statement, const Range *box);

/// The indices of one mode that `box` may touch, not clipped but saturated.
Range index_range(const IndexMap *index, const Range *box);

/// The term that outweighs the rest of the index, so that different values of its axis reach
/// disjoint ranges. NULL if there is none.
const Term *index_leading_term(const IndexMap *index, const Range *domain);

/// Where a cut of the leading term's axis falls in the mode.
int64_t index_cut_to_mode(const IndexMap *index, const Term *term, const Range *domain,
                          int64_t point);

/// Adds to `axis_cuts` the values of the term's axis at which the index enters another segment of
/// `mode_cuts`. Exact for an index that is the term plus a constant; otherwise it follows the
/// lowest index.
void index_cuts_to_axis(const IndexMap *index, const Term *term, const Range *domain,
                        Cuts mode_cuts, CutList *axis_cuts);

void reduction_apply(const Reduction *reduction, stag_element type, void *into, const void *from,
                     int64_t count);
