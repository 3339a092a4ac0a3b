// Rewritings of a band into other sequential loops that have more parallelism, or better indices.
// Each either appends the replacement to `out` and returns true, or changes nothing.
#pragma once

#include "passes/loop/outline/band.h"

/// Moves a condition that is the same in all rounds, and is the whole body, out of the loops.
bool reshape_unswitch(const Band *band, IrBlock *out);

/// Gives each group of statements that depend on each other its own copy of the loops.
bool reshape_distribute(const Band *band, IrBlock *out);

/// Like distribution, for a body whose inner loops pass scalars on: those become tensors.
bool reshape_expand(const Band *band, IrBlock *out);

/// Sets apart the one round of a loop on which all the others depend, such as a pivot's.
bool reshape_isolate_round(const Band *band, IrBlock *out);

/// Moves a loop that keeps its order outside the parallel ones around it, if it holds a deep nest:
/// on the host it lets them join that nest, as a batch of recurrences becomes one of products.
bool reshape_interchange(const Band *band, IrBlock *out);

/// A band cut where its indices, such as (j+1)%n, wrap around.
typedef struct {
  IrBlock host;       ///< Loops over the segments.
  IrBlock *segment;   ///< Inside them: a copy of the band for one segment, with plain shifts.
  const IrExpr *test; ///< That the segments are few.
} Segments;

bool reshape_segments(const Band *band, Segments *segments);

/// A band cut into the interior of its grid, where it needs no tests and no clamps, and the rest.
typedef struct {
  IrBlock host;     ///< Finds the interior, and loops over the edges.
  IrBlock *edge;    ///< Inside that loop: the band, narrowed to one edge. NULL if there is none.
  IrBlock interior; ///< To follow `host`.
} Edges;

bool reshape_edges(const Band *band, Edges *edges);

/// A triangular reduction cut into strips, each of them a rectangle and a fringe.
typedef struct {
  IrBlock host;       ///< Loops over the strips.
  IrBlock *strip;     ///< That loop's body, to which the two bands are still to be added.
  const IrExpr *cuts; ///< Unless this holds there is one strip, which is all fringe.
  IrBlock rectangle, fringe;
} Triangle;

bool reshape_triangle(const Band *band, Triangle *triangle);
