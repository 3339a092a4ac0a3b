#include "driver/run.h"

#include "driver/cache.h"

#include <errno.h>
#include <string.h>

Status run_cached(const Job *job, Toolchain *toolchain) {
  char **argv = job->command->argv;
  CacheEntry entry;
  Problem problem;
  if (!cache_locate(toolchain, job, &entry, &problem))
    return report(job->errors, STATUS_FAILED, &problem);
  bool reuses = !job->command->save_temps; // Only compiling makes those.
  if (reuses)
    cache_execute(&entry, argv);

  cache_lock(&entry);
  if (reuses)
    cache_execute(&entry, argv); // Whoever held the lock may have compiled it.
  Status status = pipeline_compile(job, toolchain, entry.path);
  cache_unlock(&entry);
  if (status != STATUS_OK)
    return status;

  cache_trim(&entry);
  cache_execute(&entry, argv);
  problem_set(&problem, "cannot run '%s': %s", entry.path, strerror(errno));
  return report(job->errors, STATUS_FAILED, &problem);
}
