// Fits a network into the ranks' memory, by distributing its tensors, by slicing labels, or both.
#pragma once

#include "runtime/context.h"
#include "runtime/network/spread.h"

typedef struct {
  Tree tree;
  int teams;         ///< How many slices run at once, each on an equal share of the ranks.
  Forecast forecast; ///< Of all slices.
  bool spills;       ///< Nothing is sliced, and each step is cut to fit as a statement is.
} Strategy;

/// `network` has a path, which is copied before it is changed. `fixed_bytes` is what a rank may
/// hold of the network's own tensors. Returns false if it cannot fit.
bool strategy_choose(stag_context *context, Arena *arena, const stag_network *network,
                     stag_element type, double fixed_bytes, Strategy *strategy, Problem *problem);
