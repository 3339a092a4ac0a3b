// The passes of every stage, by name: for --after, --list-passes and --save-temps.
#pragma once

#include "driver/command.h"
#include "support/pass.h"

/// What --after calls the point before the first pass over the loops.
#define FRONTEND_STAGE "frontend"

typedef enum { PASSES_LOOP, PASSES_CPU, PASSES_GPU } PassList;

/// Its name is NULL past the last. The loop passes start with FRONTEND_STAGE.
PassInfo pass_at(PassList list, int index);

/// Whether the command's --after names a pass of the stage that it prints.
bool pass_check_after(const Command *command, Problem *problem);

void passes_list(FILE *out);
