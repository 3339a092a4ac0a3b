// The kernels of nests that touch sparse tensors (docs/kernels.md). While a loop stands at an entry
// of an access, the access's cell holds that entry's value.
#pragma once

#include "codegen/kernel/emitter.h"

/// A place in the levels of an access: `level` is the next to enter, under `position`. Finding a
/// key in a level that repeats leaves a run of positions, up to `end`, which is otherwise null.
typedef struct {
  int access, level;
  MlirValue position, end;
} Cursor;

struct SparseAccess {
  Cursor walked;          ///< Where the driven loops that are open have got to.
  const IrStmt *reserver; ///< The open loop that has made room for all that it writes, or NULL.
  bool held; ///< A dense access that met memory outside a loop, whether or not a point ran.
};

// presence.c

bool nest_is_sparse(const IrNest *nest);

/// A copy of a nest without the tests and checks that walking its entries makes needless.
const IrStmt *sparse_simplify(IrModule *module, const IrStmt *stmt);

// walk.c

/// `stmt` is the emitter's nest.
void emit_sparse_nest(Emitter *e, const IrStmt *stmt);

// lookup.c

/// The entry at `indices`, which are in range, or zero.
MlirValue emit_lookup(Emitter *e, int access, Values indices);
void emit_driven_loop(Emitter *e, const IrStmt *loop);

// sinks.c

MlirValue emit_sink_get(Emitter *e, int access, Values indices);

/// Carries out an assignment to a sparse tensor, whose value has been evaluated.
void emit_sink_write(Emitter *e, const IrStmt *assign, MlirValue value);
