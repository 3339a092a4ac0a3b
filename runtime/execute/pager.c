#include "runtime/execute/pager.h"

#include "support/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NAP_NANOSECONDS = 200000, SLICE_NANOSECONDS = 100000 };

// Pages can be mapped at tens of gigabytes a second, so trimming starts well below the allowance.
static const size_t LARGEST_MARGIN = (size_t)512 << 20;

typedef struct Mapping Mapping;
struct Mapping {
  Mapping *next;
  void *memory;
  size_t bytes;
  int fd;
  int64_t offset;
};

struct Pager {
  size_t threshold;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  pthread_t thread;
  bool started, stopping;
  int figures;         ///< /proc/self/statm, or -1.
  size_t other_bytes;  ///< Resident pages of other files, such as libraries.
  size_t mapped_bytes; ///< In all the mappings.
  Mapping *mappings;
};

Pager *pager_new(size_t resident_bytes) {
  Pager *pager = must_allocate(1, sizeof *pager);
  size_t margin = resident_bytes / 3 * 2;
  pager->threshold = resident_bytes - (margin < LARGEST_MARGIN ? margin : LARGEST_MARGIN);
  pager->figures = -1;
  pthread_mutex_init(&pager->lock, NULL);
  pthread_cond_init(&pager->changed, NULL);
  return pager;
}

void pager_free(Pager *pager) {
  pthread_mutex_lock(&pager->lock);
  pager->stopping = true;
  pthread_cond_signal(&pager->changed);
  pthread_mutex_unlock(&pager->lock);
  if (pager->started)
    pthread_join(pager->thread, NULL);
  if (pager->figures >= 0)
    close(pager->figures);
  pthread_cond_destroy(&pager->changed);
  pthread_mutex_destroy(&pager->lock);
  free(pager);
}

// The third of the figures. Without them nothing is trimmed, and the system reclaims what it must.
static size_t resident_file_bytes(const Pager *pager) {
  char text[128] = "";
  char *next = text;
  size_t pages = 0;
  if (pread(pager->figures, text, sizeof text - 1, 0) > 0)
    for (int field = 0; field < 3; field++)
      pages = strtoull(next, &next, 10);
  return pages * (size_t)sysconf(_SC_PAGESIZE);
}

// From Linux 6.12 on, a thread that asks for short turns gets them sooner when every core is busy.
static void ask_for_short_turns(void) {
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
  } attributes = {.size = sizeof attributes,
                  .policy = SCHED_OTHER,
                  .nice = getpriority(PRIO_PROCESS, 0),
                  .runtime = SLICE_NANOSECONDS};
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

// Over the old mapping, if there is one. That drops its pages in one step, during which other
// threads wait. Under madvise() they would go on mapping pages as fast as it dropped them.
static void *map_afresh(const Pager *pager, const Mapping *mapping) {
  void *memory = mmap(mapping->memory, mapping->bytes, PROT_READ | PROT_WRITE,
                      MAP_SHARED | (mapping->memory ? MAP_FIXED : 0), mapping->fd, mapping->offset);
  if (memory == MAP_FAILED)
    return NULL;
  madvise(memory, mapping->bytes, MADV_NOHUGEPAGE);
  if (pager->threshold < LARGEST_MARGIN / 2) // Reading ahead makes runs that one fault maps whole.
    madvise(memory, mapping->bytes, MADV_RANDOM);
  return memory;
}

static void *keep_trimming(void *state) {
  Pager *pager = state;
  ask_for_short_turns();
  pthread_mutex_lock(&pager->lock);
  while (!pager->stopping) {
    if (pager->mapped_bytes <= pager->threshold) {
      pthread_cond_wait(&pager->changed, &pager->lock);
      continue;
    }
    if (resident_file_bytes(pager) > pager->other_bytes + pager->threshold)
      for (const Mapping *mapping = pager->mappings; mapping; mapping = mapping->next)
        map_afresh(pager, mapping);
    pthread_mutex_unlock(&pager->lock);
    nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    pthread_mutex_lock(&pager->lock);
  }
  pthread_mutex_unlock(&pager->lock);
  return NULL;
}

static bool start_thread(Pager *pager) {
  if (pager->started)
    return true;
  if (pager->figures < 0)
    pager->figures = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  errno = pthread_create(&pager->thread, NULL, keep_trimming, pager);
  pager->started = errno == 0;
  return pager->started;
}

void *pager_map(Pager *pager, int fd, int64_t offset, size_t bytes) {
  pthread_mutex_lock(&pager->lock);
  Mapping made = {pager->mappings, NULL, bytes, fd, offset};
  made.memory = start_thread(pager) ? map_afresh(pager, &made) : NULL;
  if (made.memory) {
    if (!pager->mappings)
      pager->other_bytes = resident_file_bytes(pager);
    Mapping *mapping = must_allocate(1, sizeof *mapping);
    *mapping = made;
    pager->mappings = mapping;
    pager->mapped_bytes += bytes;
    pthread_cond_signal(&pager->changed);
  }
  pthread_mutex_unlock(&pager->lock);
  return made.memory;
}

void pager_unmap(Pager *pager, void *memory) {
  pthread_mutex_lock(&pager->lock);
  Mapping **link = &pager->mappings;
  while ((*link)->memory != memory)
    link = &(*link)->next;
  Mapping *mapping = *link;
  *link = mapping->next;
  pager->mapped_bytes -= mapping->bytes;
  munmap(memory, mapping->bytes);
  pthread_mutex_unlock(&pager->lock);
  free(mapping);
}
