#include "runtime/launcher.h"

#include "runtime/execute/transport.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct {
  const char *name, *value;
} Setting;

// Open MPI's settings go through the environment, where other launchers ignore them and the user's
// own take precedence. Ranks are not bound, as each has threads; the program reports its own
// errors.
static const Setting SETTINGS[] = {
    {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
    {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
    {"OMPI_MCA_hwloc_base_binding_policy", "none"},
    {"OMPI_MCA_orte_execute_quiet", "1"},
    {"OMPI_MCA_odls_base_sigkill_timeout", "0"},
    {"PRTE_MCA_prte_execute_quiet", "1"},
    {"PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"},
    {"PRTE_MCA_hwloc_default_binding_policy", "none"},
};

// On one machine there is no fabric to look for, and looking takes longer than many programs run.
static const Setting LOCAL_SETTINGS[] = {
    {"OMPI_MCA_pml", "ob1"},
    {"OMPI_MCA_btl", "^openib,ofi,uct,usnic,tcp"},
    {"OMPI_MCA_plm_rsh_agent", "false"},
};

// Without these, the launcher ends the job at the first death. Version 5 also needs words on its
// command line. Its direct transfers over TCP, and its barrier at the end, wait for the dead.
static const Setting RECOVERY_SETTINGS_4[] = {
    {"OMPI_MCA_orte_enable_recovery", "1"},
    {"OMPI_MCA_orte_allowed_exit_without_sync", "1"},
};
static const Setting RECOVERY_SETTINGS_5[] = {
    {"OMPI_MCA_pml", "ob1"},
    {"OMPI_MCA_btl_tcp_flags", "send"},
    {"OMPI_MCA_async_mpi_finalize", "1"},
};

// With one of these the launcher may use other machines.
static const char *const ALLOCATIONS[] = {
    "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "PE_HOSTFILE", "OMPI_MCA_orte_default_hostfile",
};

int launcher_ranks(void) {
  static const char *const SIZES[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"};
  for (size_t k = 0; k < COUNT(SIZES); k++) {
    const char *text = getenv(SIZES[k]);
    long size = text ? strtol(text, NULL, 10) : 0;
    if (size > 0 && size <= INT_MAX)
      return (int)size;
  }
  return 0;
}

static void apply(const Setting *settings, size_t count) {
  for (size_t k = 0; k < count; k++)
    setenv(settings[k].name, settings[k].value, 0);
}

bool launcher_is_local(void) {
  for (size_t k = 0; k < COUNT(ALLOCATIONS); k++)
    if (getenv(ALLOCATIONS[k]))
      return false;
  return true;
}

static void apply_settings(const Options *options) {
  if (options->recover && transport_open_mpi_version() >= 5)
    apply(RECOVERY_SETTINGS_5, COUNT(RECOVERY_SETTINGS_5));
  else if (options->recover)
    apply(RECOVERY_SETTINGS_4, COUNT(RECOVERY_SETTINGS_4));
  apply(SETTINGS, COUNT(SETTINGS));
  if (launcher_is_local())
    apply(LOCAL_SETTINGS, COUNT(LOCAL_SETTINGS));
}

char *const *launcher_command(Arena *arena, const Options *options, const char *word, char **argv,
                              Problem *problem) {
  char *self = arena_allocate(arena, PATH_MAX, 1);
  if (readlink("/proc/self/exe", self, PATH_MAX - 1) < 0) {
    problem_set(problem, "cannot find this program's own file: %s", strerror(errno));
    return NULL;
  }
  apply_settings(options);
  const char *chosen = getenv("STAG_LAUNCHER");
  bool tolerant = options->recover && transport_open_mpi_version() >= 5;
  const char *leading[] = {chosen && *chosen ? chosen : STAG_LAUNCHER,
                           tolerant ? "--with-ft" : NULL,
                           tolerant ? "ulfm" : NULL,
                           STAG_LAUNCHER_RANKS,
                           arena_format(arena, "%d", options->ranks),
                           self,
                           word};
  const char **words = NULL;
  int count = 0;
  for (size_t k = 0; k < COUNT(leading); k++)
    if (leading[k])
      ARENA_PUSH(arena, words, count, leading[k]);
  for (char **given = argv + 1; *given; given++)
    ARENA_PUSH(arena, words, count, *given);
  ARENA_PUSH(arena, words, count, NULL);
  return (char *const *)words;
}

void launcher_start(int ranks, char **argv, Problem *problem) {
  Arena arena = {0};
  char *const *words = launcher_command(&arena, &(Options){.ranks = ranks}, NULL, argv, problem);
  if (words) {
    execvp(words[0], words);
    problem_set(problem, "cannot start the MPI launcher %s: %s", words[0], strerror(errno));
  }
  arena_free(&arena);
}
