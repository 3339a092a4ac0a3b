#include "runtime/watch/session.h"

#include "runtime/plan/agree.h"
#include "runtime/watch/profile.h"
#include "runtime/watch/trace.h"
#include "runtime/watch/watch.h"

ClockReading session_start(stag_context *context) {
  const Options *options = context->options;
  ClockReading first = options->trace ? collect_clock(context) : (ClockReading){0};
  if (options->trace || options->profile) {
    context->watch = watch_new(options->trace != NULL, context->ranks);
    executor_watch(context->executor, context->watch);
  }
  return first;
}

void session_finish(stag_context *context, ClockReading first, double seconds, FILE *log,
                    Failure *failure) {
  if (!context->watch)
    return;
  watch_stop(context->watch);
  if (context->options->profile)
    profile_print(context, seconds, log);
  if (!context->options->trace)
    return;
  Problem problem;
  if (!trace_write(context, first, &problem))
    *failure = (Failure){.status = STAG_FAILED, .problem = problem};
  agree_share(context, failure, sizeof *failure);
}
