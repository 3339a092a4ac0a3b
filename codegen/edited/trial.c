#include "codegen/edited/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
  TrialOutcome outcome;
  MlirComplaint complaint;
} Report;

static _Noreturn void be_child(Attempt *attempt, void *state, Report *report) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0});
  int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
  if (nowhere >= 0 && dup2(nowhere, STDOUT_FILENO) >= 0 && dup2(nowhere, STDERR_FILENO) >= 0) {
    report->outcome = attempt(state, &report->complaint) ? TRIAL_PASSED : TRIAL_FAILED;
  } else {
    report->outcome = TRIAL_NOT_STARTED;
    problem_set(&report->complaint.problem, "/dev/null: %s", strerror(errno));
  }
  _exit(0);
}

TrialOutcome trial_run(Attempt *attempt, void *state, MlirComplaint *complaint) {
  Report *report =
      mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  *complaint = (MlirComplaint){0};
  if (report == MAP_FAILED) {
    problem_set(&complaint->problem, "%s", strerror(errno));
    return TRIAL_NOT_STARTED;
  }
  report->outcome = TRIAL_CRASHED;
  fflush(NULL); // LLVM may call exit(), which would write the child's copy of a buffer.
  pid_t child = fork();
  if (child == 0)
    be_child(attempt, state, report);
  int status = 0;
  if (child < 0) {
    report->outcome = TRIAL_NOT_STARTED;
    problem_set(&report->complaint.problem, "%s", strerror(errno));
  }
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  TrialOutcome outcome = report->outcome;
  *complaint = report->complaint;
  munmap(report, sizeof *report);
  if (outcome == TRIAL_CRASHED && !complaint->heard)
    problem_set(&complaint->problem, "%s",
                WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "a fatal error");
  return outcome;
}
