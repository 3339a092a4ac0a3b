// --checkpoint: saving a run at a safe point, and resuming it. docs/checkpoints.md has the format.
// All of these but the last two are collective, and all do nothing in a run without the option.
#pragma once

#include "runtime/context.h"

/// Takes the folder. Under --recover, each attempt starts so.
stag_status checkpoint_open(stag_context *context);

/// Before the program would start at its beginning: if there is a checkpoint, fills the slots and
/// makes it start there.
stag_status checkpoint_resume(stag_context *context);

/// For each safe point, after the pace: saves if that is due, and may stop the run.
stag_status checkpoint_consider(stag_context *context, int point, const void *state);

/// Before the statement that opens an input.
stag_status checkpoint_note_input(stag_context *context, int port);

/// Once an output has been written or printed.
void checkpoint_note_output(stag_context *context, int port);

/// Gives the folder up. A run that has `finished` leaves it empty.
void checkpoint_close(stag_context *context, bool finished);
