// What the operating system lets this process use.
#pragma once

#include "runtime/execute/transport.h"

/// Cores and memory within the process's affinity mask and control group. `node` is 0.
RankFacts resources_survey(void);

/// The tightest limit on memory of the control groups, of either version, that the file `groups`
/// lists and that are mounted under `root`. INT64_MAX if there is none.
int64_t resources_group_memory(const char *groups, const char *root);

/// The hardware of this process's node, from hwloc. That takes milliseconds, which a lone rank does
/// not spend.
typedef struct {
  int cores, hardware_threads; ///< Both 0 if unknown.
  char processor[96];          ///< Its model, or empty.
} Hardware;

Hardware resources_hardware(void);
