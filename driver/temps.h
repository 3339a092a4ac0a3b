// --save-temps: a file for each stage that a program goes through.
#pragma once

#include "codegen/codegen.h"
#include "driver/command.h"
#include "support/arena.h"

typedef struct {
  const Command *command;
  Arena arena;
  const char *stem; ///< DIR/prog
  int loop_count;
} Temps;

/// Makes the folder. Call temps_close() either way.
bool temps_open(Temps *temps, const Command *command, Problem *problem);
void temps_close(Temps *temps);

/// Saves the loop IR as it is after `pass`. `temps` is a Temps.
bool temps_save_loops(void *temps, const IrModule *module, const char *pass, Problem *problem);

/// Saves the kernels at every later stage, and the host program. `codegen` is NULL for OpenACC.
bool temps_save_code(Temps *temps, IrModule *module, Codegen *codegen, Problem *problem);
