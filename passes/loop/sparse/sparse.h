// The passes that make a sparse program cost what its entries cost, in the order in which they run.
// The head of each one's file says what it does.
#pragma once

#include "ir/loop/ir.h"

/// Needs: no nests yet.
void pass_updates(IrModule *module);

// These need nests, and no groups yet.
void pass_probe(IrModule *module);
void pass_guard(IrModule *module);
void pass_sample(IrModule *module);
void pass_factors(IrModule *module);
/// In cover.c. No later pass may change a nest.
void pass_drive(IrModule *module);
