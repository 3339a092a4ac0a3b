#include "runtime/resources.h"

#include "ir/task/box.h"
#include "support/random.h"

#include <hwloc.h>
#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { PATH_BYTES = 1024 };

static const char GROUPS[] = "/proc/self/cgroup";
static const char GROUP_ROOT[] = "/sys/fs/cgroup";

static bool read_line(const char *folder, const char *name, char *line, int size) {
  char path[2 * PATH_BYTES];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (!file)
    return false;
  bool read = fgets(line, size, file) != NULL;
  fclose(file);
  return read;
}

// A limit is one number, or a quota and its period. "max" means that there is none.
static int64_t read_limit(const char *folder, const char *name) {
  char line[64];
  char *end = line;
  int64_t limit = read_line(folder, name, line, sizeof line) ? strtoll(line, &end, 10) : 0;
  if (limit <= 0)
    return INT64_MAX;
  int64_t period = strtoll(end, NULL, 10);
  return period > 0 ? ((limit - 1) / period) + 1 : limit;
}

// Finds the line "NUMBER:CONTROLLERS:PATH" that lists `controller`. That of version 2 lists none.
static void find_group(const char *groups, const char *controller, char *path, size_t size) {
  FILE *file = fopen(groups, "re");
  char line[PATH_BYTES];
  *path = '\0';
  while (file && fgets(line, sizeof line, file)) {
    char *rest = line;
    strsep(&rest, ":");
    char *listed = strsep(&rest, ":");
    while (rest && listed)
      if (strcmp(strsep(&listed, ","), controller) == 0)
        snprintf(path, size, "%.*s", (int)strcspn(rest, "\n"), rest);
  }
  if (file)
    fclose(file);
}

// The tightest limit of a control group and those around it. A container may see its own group at
// the root, and the folders that are missing then have no limit.
static int64_t group_limit(const char *groups, const char *root, const char *controller,
                           const char *name) {
  char folder[PATH_BYTES];
  size_t top = (size_t)snprintf(folder, sizeof folder / 2, "%s/%s", root, controller);
  if (top >= sizeof folder / 2)
    return INT64_MAX;
  find_group(groups, controller, folder + top, sizeof folder - top);
  int64_t limit = read_limit(folder, name);
  for (char *slash = strrchr(folder + top, '/'); slash; slash = strrchr(folder + top, '/')) {
    *slash = '\0';
    limit = min64(limit, read_limit(folder, name));
  }
  return limit;
}

int64_t resources_group_memory(const char *groups, const char *root) {
  return min64(min64(group_limit(groups, root, "", "memory.max"),
                     group_limit(groups, root, "", "memory.high")),
               group_limit(groups, root, "memory", "memory.limit_in_bytes"));
}

// Tells ranks that are bound to different cores from those that share the same.
static int first_core(void) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0)
    for (int core = 0; core < CPU_SETSIZE; core++)
      if (CPU_ISSET(core, &cores))
        return core;
  return 0;
}

RankFacts resources_survey(void) {
  int64_t memory = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  memory = min64(memory, resources_group_memory(GROUPS, GROUP_ROOT));
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return (RankFacts){
      .cores = (int)min64(omp_get_num_procs(), group_limit(GROUPS, GROUP_ROOT, "", "cpu.max")),
      .first_core = first_core(),
      .threads = getenv("OMP_NUM_THREADS") ? omp_get_max_threads() : 0,
      .memory = memory,
      .token =
          random_mix(random_mix((uint64_t)getpid(), (uint64_t)now.tv_sec), (uint64_t)now.tv_nsec),
  };
}

Hardware resources_hardware(void) {
  Hardware hardware = {0};
  hwloc_topology_t topology = NULL;
  if (hwloc_topology_init(&topology) != 0)
    return hardware;
  // Without this flag hwloc would move the calling thread from core to core to ask each.
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (hwloc_topology_load(topology) == 0) {
    hardware.cores = (int)max64(0, hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE));
    hardware.hardware_threads =
        hardware.cores > 0 ? hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU) : 0;
    hwloc_obj_t package = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PACKAGE, 0);
    const char *model = package ? hwloc_obj_get_info_by_name(package, "CPUModel") : NULL;
    snprintf(hardware.processor, sizeof hardware.processor, "%s", model ? model : "");
  }
  hwloc_topology_destroy(topology);
  return hardware;
}
