// Cuts tiles and blocks small enough for a rank's memory, so that a few of them at a time can pass
// through it. Until a statement comes near the limit, nothing changes.
#pragma once

#include "passes/schedule/schedule.h"

/// The most that a block should take once memory is short.
double fit_block_bytes(const Machine *machine);

/// Whether the statement's operands, shared out among the ranks, may not fit beside what they hold.
bool fit_is_doubtful(const Scheduler *scheduler, const Statement *statement);

/// A sorted tiling with the same work on each rank, in smaller tiles if need be.
Tiling fit_tiling(Scheduler *scheduler, Arena *arena, const Statement *statement, Tiling tiling);

/// Refines the cuts of a dense tensor, if need be.
void fit_cuts(const Machine *machine, Arena *arena, const Version *tensor, Cuts *cuts);

/// Roughly the bytes of a sparse result within `box`, once the statement has written it.
double fit_sparse_bytes(const Statement *statement, const Operand *operand, const Range *box);
