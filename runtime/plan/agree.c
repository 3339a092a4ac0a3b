#include "runtime/plan/agree.h"

#include "runtime/plan/move.h"

#include <math.h>
#include <string.h>

typedef struct {
  Verdict *into;
  const Verdict *from;
  const stag_context *context;
} Merge;

static bool merge(const Job *job, int part, Worker *worker, Failure *failure) {
  (void)part;
  (void)worker;
  (void)failure;
  Verdict *into = ((const Merge *)job->payload)->into;
  const Verdict *from = ((const Merge *)job->payload)->from;
  failure_keep_earliest(&into->failure, &from->failure);
  if (from->has_value && !into->has_value) {
    into->has_value = true;
    into->value = from->value;
  }
  into->seconds = fmax(into->seconds, from->seconds);
  into->bytes = max64(into->bytes, from->bytes);
  into->traffic.within_node += from->traffic.within_node;
  into->traffic.between_nodes += from->traffic.between_nodes;
  into->traffic.total += from->traffic.total;
  into->traffic.to_device += from->traffic.to_device;
  into->traffic.from_device += from->traffic.from_device;
  into->traffic.device_tasks += from->traffic.device_tasks;
  into->traffic.rows_exchanged += from->traffic.rows_exchanged;
  into->traffic.exchange_plans += from->traffic.exchange_plans;
  into->traffic.spilled += from->traffic.spilled;
  into->wait_seconds = fmax(into->wait_seconds, from->wait_seconds);
  into->stop |= from->stop;
  into->views_differ |= from->views_differ || from->view != into->view;
  return true;
}

static bool note_failure(const Job *job, int part, Worker *worker, Failure *failure) {
  (void)part;
  (void)worker;
  (void)failure;
  const Merge *merging = job->payload;
  const stag_context *context = merging->context;
  merging->into->failure = executor_failure(context->executor);
  if (transport_is_broken(context->transport)) // Earlier jobs may have been skipped.
    merging->into->failure = (Failure){.status = STAG_FAILED};
  merging->into->seconds = seconds_now() - context->started;
  merging->into->stop = context->stop_asked && *context->stop_asked;
  return true;
}

static Job *record_job(stag_context *context, const JobType *type, Buffer *into, Buffer *from) {
  Job *job = job_new_work(type, sizeof(Merge));
  *(Merge *)job->payload =
      (Merge){(Verdict *)into->data, from ? (const Verdict *)from->data : NULL, context};
  job->background = true;
  job_use(job, into, true);
  if (from)
    job_use(job, from, false);
  return job;
}

// Down a binomial tree from rank 0.
static void spread(stag_context *context, Buffer *record, size_t bytes) {
  int step = 1;
  while (2 * step < context->ranks)
    step *= 2;
  for (; step >= 1; step /= 2)
    for (int parent = 0; parent + step < context->ranks; parent += 2 * step)
      move_record(context, bytes, record, parent, record, parent + step);
}

// Up a binomial tree to rank 0, and down again.
static void exchange(stag_context *context, Buffer *record) {
  static const JobType MERGE = {.name = "agree", .run = merge};
  for (int step = 1; step < context->ranks; step *= 2)
    for (int parent = 0; parent + step < context->ranks; parent += 2 * step) {
      Buffer *arrival = parent == context->rank ? buffer_new_record(sizeof(Verdict)) : NULL;
      move_record(context, sizeof(Verdict), record, parent + step, arrival, parent);
      if (arrival)
        context_add(context, record_job(context, &MERGE, record, arrival));
      buffer_release(arrival);
    }
  spread(context, record, sizeof(Verdict));
}

// A verdict that was reached before a death still holds. Hosts then go on to the first that was
// not, and so mostly stop at the same place, where recovery can use all that they have computed.
static stag_status conclude(stag_context *context, const Verdict *verdict, bool reached) {
  if (!reached && transport_is_broken(context->transport)) {
    context->refused = true;
    return STAG_FAILED;
  }
  if (verdict->failure.status == STAG_OK) {
    context->sound_before = max64(context->sound_before, verdict->statement);
  } else {
    executor_fail(context->executor, &verdict->failure);
    context->refused = true;
  }
  return verdict->failure.status;
}

stag_status agree_now(stag_context *context, Verdict *verdict) {
  executor_wait(context->executor, NULL);
  while (context->verdict_count > 0)
    buffer_release(context->verdicts[--context->verdict_count]);
  context->last_agreed = context->statement;
  verdict->failure = executor_failure(context->executor);
  verdict->statement = context->statement;
  if (context->ranks > 1) {
    Buffer *record = buffer_new_record(sizeof(Verdict));
    memcpy(record->data, verdict, sizeof *verdict);
    exchange(context, record);
    executor_wait(context->executor, NULL);
    memcpy(verdict, record->data, sizeof *verdict);
    buffer_release(record);
  }
  stag_status status = conclude(context, verdict, false);
  if (status != verdict->failure.status) // A rank has been lost, so the verdict is incomplete.
    verdict->failure = (Failure){.status = status};
  return status;
}

bool agree_on_step(stag_context *context, bool succeeded, const Problem *problem) {
  if (!succeeded)
    context_note_failure(context, STAG_FAILED, problem);
  return agree_now(context, &(Verdict){0}) == STAG_OK;
}

void agree_share(stag_context *context, void *data, size_t bytes) {
  Buffer *record = buffer_new_record(bytes);
  memcpy(record->data, data, bytes);
  spread(context, record, bytes);
  executor_wait(context->executor, NULL);
  memcpy(data, record->data, bytes);
  buffer_release(record);
}

Buffer *agree_start(stag_context *context) {
  static const JobType NOTE = {.name = "agree", .run = note_failure};
  Buffer *record = buffer_new_record(sizeof(Verdict));
  ((Verdict *)record->data)->statement = context->statement;
  Job *note = record_job(context, &NOTE, record, NULL);
  note->fence = true;
  context_add(context, note);
  exchange(context, record);
  context->last_agreed = context->statement;
  context->verdicts[context->verdict_count++] = record;
  return record;
}

stag_status agree_await(stag_context *context, const Buffer *record) {
  executor_wait(context->executor, record);
  const Verdict *verdict = (const Verdict *)record->data;
  return conclude(context, verdict, record->spoiled == 0 && verdict->failure.status == STAG_OK);
}

stag_status agree_catch_up(stag_context *context) {
  if (context->verdict_count < (context->lagging ? MOST_OPEN_VERDICTS : USUAL_OPEN_VERDICTS))
    return STAG_OK;
  Buffer *oldest = context->verdicts[0];
  context->verdict_count--;
  for (int v = 0; v < context->verdict_count; v++)
    context->verdicts[v] = context->verdicts[v + 1];
  stag_status status = agree_await(context, oldest);
  buffer_release(oldest);
  return status;
}
