// The temporary files of one compilation, and the tool that is working on them. A signal that ends
// stagc takes both along. Because signal handlers belong to the process, it has one workspace at
// most.
#pragma once

#include "support/problem.h"

#include <limits.h>
#include <signal.h>

typedef enum {
  WORK_HOST_C,
  WORK_HOST_OBJECT,
  WORK_KERNELS,
  WORK_EXPORTS,
  WORK_PROGRAM,
  WORK_LOG,
  WORK_FILE_COUNT,
} WorkFile;

typedef struct {
  char folder[PATH_MAX];
  char paths[WORK_FILE_COUNT][PATH_MAX];
  const char *tool_name;
  volatile sig_atomic_t tool; ///< The running tool's process and group, or 0.
} Workspace;

bool workspace_open(Workspace *workspace, Problem *problem);

/// Starts a tool, found on PATH, with the NULL-terminated `argv`. One runs at a time.
bool workspace_start(Workspace *workspace, const char *const *argv, Problem *problem);

/// Waits for the tool. If it failed, the problem quotes it.
bool workspace_wait(Workspace *workspace, Problem *problem);

/// Stops any tool, and removes the files.
void workspace_close(Workspace *workspace);
