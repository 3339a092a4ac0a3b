// The MPI launcher: being started by one, and starting one for --ranks.
#pragma once

#include "support/arena.h"
#include "support/options.h"

/// How many ranks a launcher says that it started, or 0 if none started this process.
int launcher_ranks(void);

/// Whether a launcher started from here keeps to this machine.
bool launcher_is_local(void);

/// Sets the launcher's environment, and returns its words for running this program on
/// `options->ranks` ranks, or NULL on failure. `word`, unless NULL, is the ranks' first argument.
char *const *launcher_command(Arena *arena, const Options *options, const char *word, char **argv,
                              Problem *problem);

/// Replaces this process by the launcher, which starts the same command on `ranks` ranks. Returns
/// only on failure.
void launcher_start(int ranks, char **argv, Problem *problem);
