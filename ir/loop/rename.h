// Putting one variable in another's place.
#pragma once

#include "ir/loop/ir.h"

/// Changes the statement, and those inside it, in place. The accesses of nests are left as they
/// are, and so is a tensor that an input, a routine or a stale read makes.
void ir_stmt_rename(IrModule *module, IrStmt *stmt, const IrVar *from, const IrVar *to);
