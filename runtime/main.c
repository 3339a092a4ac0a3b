// A program's main(): the only code that prints errors, handles signals or starts other processes.
#include "io/draft.h"
#include "io/output.h"
#include "runtime/launcher.h"
#include "runtime/machine/calibrate.h"
#include "runtime/machine/topology.h"
#include "runtime/plan/agree.h"
#include "runtime/report/plan.h"
#include "runtime/report/summary.h"
#include "runtime/stats.h"
#include "runtime/watch/progress.h"
#include "runtime/watch/session.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

// A signal handler can reach only globals.
static const char *_Atomic unfinished_draft;

static void watch_draft(const char *path) {
  unfinished_draft = path;
}

static void remove_draft_and_die(int signal_number) {
  const char *draft = unfinished_draft;
  if (draft)
    unlink(draft);
  signal(signal_number, SIG_DFL);
  raise(signal_number);
}

static void handle_signals(void) {
  static const int FATAL[] = {SIGINT, SIGTERM, SIGHUP};
  for (size_t k = 0; k < sizeof FATAL / sizeof *FATAL; k++)
    if (signal(FATAL[k], remove_draft_and_die) == SIG_IGN)
      signal(FATAL[k], SIG_IGN);
  signal(SIGXFSZ, SIG_IGN); // A write then fails, and is reported.
}

static void note(const char *text) {
  fprintf(progress_log(), "note: %s\n", text);
}

typedef struct {
  stag_context *context;
  Failure failure;
} Run;

// Whatever would make the run pointless is found before it starts.
static void check_surroundings(stag_context *context) {
  const stag_signature *signature = &context->program->signature;
  const Options *options = context->options;
  Problem problem;
  bool computes = !context->simulating && context->program->check_processor;
  const char *lack = computes ? context->program->check_processor() : NULL;
  bool fit = !lack || problem_set(&problem, "%s", lack);
  const char *reports[] = {options->stats, options->plan, options->trace};
  for (size_t k = 0; fit && context_speaks(context) && k < sizeof reports / sizeof *reports; k++)
    fit = !reports[k] || draft_check(reports[k], &problem);
  for (int p = 0; fit && context->rank == 0 && p < signature->port_count; p++)
    if (signature->ports[p].kind == STAG_OUTPUT && options->words[p]) {
      context->line = signature->ports[p].line;
      fit = output_check(options->words[p], &signature->ports[p], &problem);
    }
  if (!fit)
    context_note_failure(context, STAG_FAILED, &problem);
}

static bool write_reports(const stag_context *context, const Verdict *totals, Problem *problem) {
  return (!context->options->stats || stats_write(context, totals, problem)) &&
         (!context->options->plan || plan_write(context, problem)) &&
         (!context->simulating || summary_print(context, totals, problem));
}

static void run_program(void *state) {
  Run *run = state;
  stag_context *context = run->context;
  check_surroundings(context);
  context->line = 0;
  ClockReading clock = session_start(context);
  if (topology_start(context) == STAG_OK)
    context->program->run(context);
  executor_wait(context->executor, NULL);
  context->line = 0;
  Verdict verdict = stats_measure(context);
  agree_now(context, &verdict);
  if (assumptions_excuse(&context->assumptions, &verdict.failure))
    verdict.failure = (Failure){0};
  if (verdict.failure.status == STAG_OK && (context->options->stats || context->ledger)) {
    Problem problem;
    if (context_speaks(context) && !write_reports(context, &verdict, &problem))
      verdict.failure = (Failure){.status = STAG_FAILED, .problem = problem};
    agree_share(context, &verdict.failure, sizeof verdict.failure);
  }
  if (verdict.failure.status == STAG_OK)
    session_finish(context, clock, verdict.seconds, progress_log(), &verdict.failure);
  run->failure = verdict.failure;
}

static void report(const stag_program *program, const char *command, const Failure *failure) {
  if (failure->line > 0)
    fprintf(stderr, "%s:%d: error: %s\n", program->signature.source, failure->line,
            failure->problem.message);
  else
    fprintf(stderr, "%s: error: %s\n", command, failure->problem.message);
  if (failure->status == STAG_USAGE)
    fprintf(stderr, "Try '%s --help'.\n", command);
}

static Failure execute(const stag_program *program, const Options *options, Transport *transport) {
  handle_signals();
  Run run = {.context = context_new(program, options, transport, stdout)};
  run.context->watch_draft = watch_draft;
  run.context->note = note;
  progress_start(run.context);
  executor_run(run.context->executor, run_program, &run);
  progress_stop();
  context_free(run.context);
  return run.failure;
}

// Joins the other ranks if a launcher has started some.
static bool join_ranks(Transport **transport, Problem *problem) {
  int launched = launcher_ranks();
  if (launched <= 1)
    return true;
  *transport = transport_open(problem);
  if (*transport && transport_size(*transport) != launched)
    return problem_set(
        problem,
        "the launcher started %d ranks, but MPI sees %d: use the launcher of the MPI "
        "that this program was built with",
        launched, transport_size(*transport));
  return *transport != NULL;
}

static bool check_options(const Options *options, int ranks, Problem *problem) {
  if (options->simulate > 0 && (options->ranks > 1 || ranks > 1))
    return problem_set(problem,
                       "--simulate runs on one process: leave out --ranks or the launcher");
  if (options->simulate > 0 && (options->trace || options->profile))
    return problem_set(problem,
                       "--simulate runs nothing to trace or profile: --plan shows its plan");
  return !options->plan || plan_check_name(options->plan, problem);
}

static Failure start(const stag_program *program, int argc, char **argv, Options *options,
                     Transport **transport) {
  Failure failure = {.status = STAG_FAILED};
  if (!join_ranks(transport, &failure.problem))
    return failure;
  int ranks = *transport ? transport_size(*transport) : 1;
  failure.status = STAG_USAGE;
  if (!options_parse(&program->signature, argc, argv, options, &failure.problem))
    return failure;
  if (options->help) {
    if (!*transport || transport_rank(*transport) == 0)
      options_help(&program->signature, argv[0], stdout);
    return (Failure){0};
  }
  if (!check_options(options, ranks, &failure.problem))
    return failure;
  if (options->ranks == 0 || options->ranks == ranks)
    return execute(program, options, *transport);
  if (*transport) {
    problem_set(&failure.problem, "--ranks=%d, but the launcher started %d", options->ranks, ranks);
    return failure;
  }
  failure.status = STAG_FAILED;
  progress_offer_terminal();
  if (transport_is_available())
    launcher_start(options->ranks, argc, argv, &failure.problem);
  else
    transport_open(&failure.problem);
  return failure;
}

int stag_main(const stag_program *program, int argc, char **argv) {
  Options options = {0};
  Transport *transport = NULL;
  Failure failure = start(program, argc, argv, &options, &transport);
  if (failure.status != STAG_OK && (!transport || transport_rank(transport) == 0))
    report(program, argv[0], &failure);
  options_free(&options);
  transport_close(transport);
  return (int)failure.status;
}

// Outside a launcher, it starts the two ranks that it takes to time a link.
static bool calibrate(const stag_program *program, int argc, char **argv, Transport **transport,
                      Problem *problem) {
  const char *path = argc > 1 && strcmp(argv[1], "-") != 0 ? argv[1] : NULL;
  if (!join_ranks(transport, problem) || (!*transport && path && !draft_check(path, problem)))
    return false;
  if (launcher_ranks() > 0 || !transport_is_available())
    return calibrate_machine(program, *transport, path, problem);
  launcher_start(2, argc, argv, problem);
  return false;
}

int stag_calibrate(const stag_program *program, int argc, char **argv) {
  Transport *transport = NULL;
  Failure failure = {0};
  if (!calibrate(program, argc, argv, &transport, &failure.problem)) {
    failure.status = STAG_FAILED;
    report(program, "stagc calibrate", &failure);
  }
  transport_close(transport);
  return (int)failure.status;
}
