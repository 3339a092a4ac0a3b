#include "driver/workspace.h"

#include "driver/file.h"
#include "driver/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOG_LIMIT = 64 << 20, LONGEST_FILE_NAME = 16 };

static const char *const file_names[WORK_FILE_COUNT] = {
    [WORK_HOST_C] = "host.c",     [WORK_HOST_OBJECT] = "host.o",
    [WORK_KERNELS] = "kernels.o", [WORK_PROGRAM] = "program",
    [WORK_LOG] = "log",           [WORK_EXPORTS] = "exports.map",
};

static const int fatal_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGPIPE,
                                    SIGXCPU, SIGXFSZ, SIGABRT, SIGSEGV};

/// A signal handler has no other way to find it.
static Workspace *volatile open_workspace;

/// Safe in a signal handler.
static void clear_away(Workspace *workspace) {
  if (workspace->tool) {
    kill(-workspace->tool, SIGTERM); // Lets a compiler remove its own temporary files.
    waitpid(workspace->tool, NULL, 0);
    workspace->tool = 0;
  }
  for (int k = 0; k < WORK_FILE_COUNT; k++)
    unlink(workspace->paths[k]);
  rmdir(workspace->folder);
}

static void on_fatal_signal(int number) {
  if (open_workspace)
    clear_away(open_workspace);
  raise(number);
}

/// The handler acts once and then does what the default would, so it can stay installed.
static void catch_fatal_signals(void) {
  struct sigaction catching = {.sa_handler = on_fatal_signal, .sa_flags = SA_RESETHAND};
  sigfillset(&catching.sa_mask);
  for (size_t k = 0; k < sizeof fatal_signals / sizeof *fatal_signals; k++) {
    struct sigaction before;
    if (sigaction(fatal_signals[k], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
      sigaction(fatal_signals[k], &catching, NULL);
  }
  signal(SIGCHLD, SIG_DFL); // If our parent ignored it, no tool could be waited for.
}

static bool make_folder(Workspace *workspace, Problem *problem) {
  const char *parent = file_temporary_folder();
  int length = snprintf(workspace->folder, PATH_MAX, "%s/stagc.XXXXXX", parent);
  errno = ENAMETOOLONG;
  if (length + LONGEST_FILE_NAME >= PATH_MAX || !mkdtemp(workspace->folder))
    return problem_set(problem, "cannot make a folder in '%s': %s", parent, strerror(errno));
  for (int k = 0; k < WORK_FILE_COUNT; k++)
    stpcpy(stpcpy(stpcpy(workspace->paths[k], workspace->folder), "/"), file_names[k]);
  open_workspace = workspace;
  return true;
}

bool workspace_open(Workspace *workspace, Problem *problem) {
  workspace->tool = 0;
  catch_fatal_signals();
  sigset_t before = signals_hold();
  bool ok = make_folder(workspace, problem);
  signals_release(&before);
  return ok;
}

/// The tool gets a process group of its own, so that its children can be stopped with it.
static int spawn(Workspace *workspace, const char *const *argv, const sigset_t *mask) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, workspace->paths[WORK_LOG],
                                   O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);

  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setsigmask(&attributes, mask);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);

  pid_t tool = 0;
  int error = posix_spawnp(&tool, argv[0], &files, &attributes, (char *const *)argv, environ);
  workspace->tool = error ? 0 : tool;
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

bool workspace_start(Workspace *workspace, const char *const *argv, Problem *problem) {
  workspace->tool_name = argv[0];
  sigset_t before = signals_hold();
  int error = spawn(workspace, argv, &before);
  signals_release(&before);
  return !error || problem_set(problem, "cannot run '%s': %s", argv[0], strerror(error));
}

bool workspace_wait(Workspace *workspace, Problem *problem) {
  int status = -1;
  while (waitpid(workspace->tool, &status, 0) < 0 && errno == EINTR)
    continue;
  workspace->tool = 0;
  if (status == 0)
    return true;
  Bytes log;
  file_read(workspace->paths[WORK_LOG], LOG_LIMIT, &log, problem);
  while (log.size > 0 && log.data[log.size - 1] == '\n')
    log.data[--log.size] = '\0';
  problem_set(problem, "'%s' failed%s%s", workspace->tool_name, log.size ? ":\n" : "",
              log.size ? log.data : "");
  free(log.data);
  return false;
}

void workspace_close(Workspace *workspace) {
  clear_away(workspace);
  open_workspace = NULL;
}
