#include "runtime/execute/job.h"

#include "runtime/execute/room.h"

Job *job_new(JobKind kind) {
  Arena arena = {0};
  Job *job = ARENA_NEW(&arena, Job);
  job->arena = arena;
  job->kind = kind;
  job->parts = 1;
  return job;
}

Job *job_new_work(const JobType *type, size_t payload_bytes) {
  Job *job = job_new(JOB_WORK);
  job->type = type;
  job->payload = arena_allocate(&job->arena, 1, payload_bytes);
  return job;
}

void job_use(Job *job, Buffer *buffer, bool writes) {
  if (buffer->last_job == job) {
    job->uses[buffer->last_use].writes |= writes;
    return;
  }
  buffer->last_job = job;
  buffer->last_use = job->use_count;
  ARENA_PUSH(&job->arena, job->uses, job->use_count,
             (Use){.job = job, .buffer = buffer_retain(buffer), .writes = writes});
}

void job_free(Job *job) {
  room_leave(job);
  if (job->type && job->type->release)
    job->type->release(job);
  for (int u = 0; u < job->use_count; u++)
    buffer_release(job->uses[u].buffer);
  Arena arena = job->arena;
  arena_free(&arena);
}

void job_discard(Job *job) {
  for (int u = 0; u < job->use_count; u++)
    job->uses[u].buffer->last_job = NULL;
  job_free(job);
}

bool worker_reserve(Worker *worker, size_t strip_bytes) {
  if (!worker->scratch)
    worker->scratch = pages_map(STAG_SCRATCH_BYTES);
  if (strip_bytes > worker->strip_bytes) {
    pages_unmap(worker->strips, worker->strip_bytes);
    size_t bytes = pages_round(strip_bytes);
    worker->strips = pages_map(bytes);
    worker->strip_bytes = worker->strips ? bytes : 0;
  }
  return worker->scratch && strip_bytes <= worker->strip_bytes;
}
