#include "runtime/execute/vigil.h"

#include "runtime/execute/executor.h"
#include "support/random.h"

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { TAG_BEAT, TICK_MILLISECONDS = 20, BEATS_PER_PATIENCE = 20, EXIT_CONDEMNED = 3 };

// A longer pause is this rank's own, such as a job that was suspended, and is held against no one.
static const double LONGEST_TICK_SECONDS = 0.25;
static const double LONGEST_PARTING_SECONDS = 2;

/// All that a rank knows. Each part only grows.
typedef struct {
  int64_t lines;
  int ending; ///< The job's status, plus 1.
  bool dead[];
} Beat;

typedef struct {
  uint64_t space; ///< Equal for processes that can name each other by number.
  int64_t number;
} Process;

typedef struct {
  int process;    ///< A descriptor if it is on this machine, or -1.
  bool neighbour; ///< Beats pass between it and this rank.
  bool ended;     ///< It knows that the job is over.
  double silence, last_sent;
  Beat *heard, *said;
  MPI_Request sending;
} Peer;

struct Vigil {
  MPI_Comm comm;
  int rank, size;
  double patience;
  pthread_mutex_t *lock;
  pthread_t thread;
  int alarm; ///< Wakes the thread.

  Beat *known;
  size_t beat_bytes;
  Process *processes;
  Peer *peers;
  MPI_Request *receives; ///< One for each peer.
  int *ended;
  MPI_Status *statuses;

  atomic_int deaths, ending, parting;
  _Atomic int64_t lines;
};

static Process this_process(void) {
  Process process = {.number = getpid()};
  struct stat space;
  FILE *boot = stat("/proc/self/ns/pid", &space) == 0
                   ? fopen("/proc/sys/kernel/random/boot_id", "re")
                   : NULL;
  if (!boot)
    return process;
  process.space = random_mix(space.st_dev, space.st_ino);
  for (int c = fgetc(boot); c != EOF; c = fgetc(boot))
    process.space = random_mix(process.space, (uint64_t)c);
  fclose(boot);
  return process;
}

// A descriptor, unlike a number, can never come to mean another process.
static int open_process(const Vigil *vigil, int rank) {
  Process process = vigil->processes[rank];
  if (process.space == 0 || process.space != vigil->processes[vigil->rank].space)
    return -1;
  return (int)syscall(SYS_pidfd_open, (pid_t)process.number, 0);
}

// Neighbours are a power of two apart in the ring of living ranks, so news takes few hops.
static void choose_neighbours(Vigil *vigil) {
  int living = vigil->size - vigil->deaths;
  for (int step = 1, ahead = 0; step < vigil->size; step++) {
    int rank = (vigil->rank + step) % vigil->size;
    Peer *peer = &vigil->peers[rank];
    ahead += !vigil->known->dead[rank];
    int behind = living - ahead;
    bool neighbour =
        !vigil->known->dead[rank] && ((ahead & (ahead - 1)) == 0 || (behind & (behind - 1)) == 0);
    if (neighbour && !peer->neighbour)
      peer->silence = 0;
    peer->neighbour = neighbour;
  }
}

static void wake(const Vigil *vigil) {
  eventfd_write(vigil->alarm, 1);
}

// In case a frozen rank wakes. Its last beat may still be under way, so this one has other memory.
static void send_obituary(Vigil *vigil, int rank) {
  Peer *peer = &vigil->peers[rank];
  char *beat = (char *)peer->said + vigil->beat_bytes;
  memcpy(beat, vigil->known, vigil->beat_bytes);
  MPI_Issend(beat, (int)vigil->beat_bytes, MPI_BYTE, rank, TAG_BEAT, vigil->comm, &peer->sending);
}

void vigil_condemn(Vigil *vigil, int rank) {
  if (vigil->known->dead[rank] || vigil->ending > 0)
    return;
  if (rank == vigil->rank)
    _exit(EXIT_CONDEMNED); // The others have gone on without it, so it must write nothing more.
  vigil->known->dead[rank] = true;
  if (vigil->peers[rank].process >= 0)
    syscall(SYS_pidfd_send_signal, vigil->peers[rank].process, SIGKILL, NULL, 0);
  vigil->deaths++;
  choose_neighbours(vigil);
  wake(vigil);
}

static void listen_to(Vigil *vigil, int rank) {
  if (MPI_Irecv(vigil->peers[rank].heard, (int)vigil->beat_bytes, MPI_BYTE, rank, TAG_BEAT,
                vigil->comm, &vigil->receives[rank]) != MPI_SUCCESS)
    vigil_condemn(vigil, rank);
}

static void raise_lines(Vigil *vigil, int64_t lines) {
  for (int64_t known = vigil->lines; known < lines;)
    atomic_compare_exchange_weak(&vigil->lines, &known, lines);
}

static void take_beat(Vigil *vigil, int rank) {
  Peer *peer = &vigil->peers[rank];
  peer->silence = 0;
  raise_lines(vigil, peer->heard->lines);
  if (vigil->known->dead[rank])
    return;
  peer->ended = peer->heard->ending > 0;
  if (peer->ended && vigil->ending == 0)
    vigil->ending = peer->heard->ending;
  for (int other = 0; other < vigil->size; other++)
    if (peer->heard->dead[other])
      vigil_condemn(vigil, other);
  listen_to(vigil, rank);
}

// Where MPI itself notices a death, the receive from that rank fails.
static void hear(Vigil *vigil) {
  for (int count = 1; count > 0;) {
    count = 0;
    int code = MPI_Testsome(vigil->size, vigil->receives, &count, vigil->ended, vigil->statuses);
    for (int e = 0; e < count; e++)
      if (code == MPI_SUCCESS || vigil->statuses[e].MPI_ERROR == MPI_SUCCESS) {
        take_beat(vigil, vigil->ended[e]);
      } else {
        vigil->receives[vigil->ended[e]] = MPI_REQUEST_NULL;
        vigil_condemn(vigil, vigil->ended[e]);
      }
  }
}

static bool has_exited(const Peer *peer) {
  return peer->process >= 0 && poll(&(struct pollfd){peer->process, POLLIN, 0}, 1, 0) > 0;
}

static void judge(Vigil *vigil, double seconds) {
  for (int rank = 0; rank < vigil->size; rank++) {
    Peer *peer = &vigil->peers[rank];
    peer->silence += seconds;
    bool exited = peer->neighbour && has_exited(peer);
    if (!exited && !(peer->neighbour && peer->silence > vigil->patience))
      continue;
    hear(vigil); // It may have left because the job is over.
    peer->ended |= exited;
    if (vigil->known->dead[rank] || (!exited && peer->silence <= vigil->patience))
      continue;
    vigil_condemn(vigil, rank);
    if (peer->process < 0 && vigil->known->dead[rank])
      send_obituary(vigil, rank);
  }
}

static bool is_sent(Peer *peer) {
  int done = 0;
  if (MPI_Test(&peer->sending, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS)
    peer->sending = MPI_REQUEST_NULL;
  return peer->sending == MPI_REQUEST_NULL;
}

// Returns whether every neighbour has been told all that there is, and knows of the end.
static bool speak(Vigil *vigil, double now) {
  bool settled = true;
  vigil->known->lines = vigil->lines;
  vigil->known->ending = vigil->ending;
  for (int rank = 0; rank < vigil->size; rank++) {
    Peer *peer = &vigil->peers[rank];
    if (!peer->neighbour || (vigil->ending > 0 && has_exited(peer)))
      continue;
    bool news = memcmp(peer->said, vigil->known, vigil->beat_bytes) != 0;
    bool due = vigil->ending == 0 && now - peer->last_sent > vigil->patience / BEATS_PER_PATIENCE;
    bool free = is_sent(peer);
    settled &= peer->ended && free && !news;
    if (!free || !(news || due))
      continue;
    memcpy(peer->said, vigil->known, vigil->beat_bytes);
    peer->last_sent = now;
    // The inline path of MPI_Isend can crash on a peer that has just died.
    MPI_Issend(peer->said, (int)vigil->beat_bytes, MPI_BYTE, rank, TAG_BEAT, vigil->comm,
               &peer->sending);
  }
  return settled;
}

static void *keep_vigil(void *state) {
  Vigil *vigil = state;
  pthread_setname_np(pthread_self(), "vigil");
  double last = seconds_now();
  for (double parting = 0; parting < LONGEST_PARTING_SECONDS;) {
    pthread_mutex_lock(vigil->lock);
    double now = seconds_now();
    double passed = fmin(now - last, LONGEST_TICK_SECONDS);
    last = now;
    if (vigil->parting > 0 && vigil->ending == 0)
      vigil->ending = vigil->parting;
    hear(vigil);
    judge(vigil, passed);
    bool settled = speak(vigil, now);
    pthread_mutex_unlock(vigil->lock);
    if (vigil->parting > 0 && settled)
      break;
    parting += vigil->parting > 0 ? passed : 0;
    eventfd_t count = 0;
    if (poll(&(struct pollfd){vigil->alarm, POLLIN, 0}, 1,
             vigil->ending > 0 ? 1 : TICK_MILLISECONDS) > 0)
      eventfd_read(vigil->alarm, &count);
  }
  return NULL;
}

// Opens every connection while all ranks live: some transports abort if they cannot connect.
static void greet(Vigil *vigil) {
  Process mine = this_process();
  for (int step = 0; step < vigil->size; step++) {
    int to = (vigil->rank + step) % vigil->size;
    int from = (vigil->rank + vigil->size - step) % vigil->size;
    MPI_Sendrecv(&mine, sizeof mine, MPI_BYTE, to, TAG_BEAT, &vigil->processes[from], sizeof mine,
                 MPI_BYTE, from, TAG_BEAT, vigil->comm, MPI_STATUS_IGNORE);
  }
}

Vigil *vigil_start(MPI_Comm comm, pthread_mutex_t *lock, double patience) {
  Vigil *vigil = must_allocate(1, sizeof *vigil);
  MPI_Comm_dup(comm, &vigil->comm);
  MPI_Comm_rank(comm, &vigil->rank);
  MPI_Comm_size(comm, &vigil->size);
  size_t size = (size_t)vigil->size;
  vigil->patience = patience;
  vigil->lock = lock;
  vigil->alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  vigil->beat_bytes = (1 + ((size + sizeof(Beat) - 1) / sizeof(Beat))) * sizeof(Beat);
  vigil->known = must_allocate(1, vigil->beat_bytes);
  vigil->processes = must_allocate(size, sizeof(Process));
  vigil->peers = must_allocate(size, sizeof(Peer));
  vigil->receives = (MPI_Request *)must_allocate(size, sizeof(MPI_Request));
  vigil->ended = must_allocate(size, sizeof(int));
  vigil->statuses = must_allocate(size, sizeof(MPI_Status));
  greet(vigil);
  MPI_Comm_set_errhandler(vigil->comm, MPI_ERRORS_RETURN);
  for (int rank = 0; rank < vigil->size; rank++) {
    vigil->peers[rank] = (Peer){.process = rank == vigil->rank ? -1 : open_process(vigil, rank),
                                .heard = must_allocate(1, vigil->beat_bytes),
                                .said = must_allocate(2, vigil->beat_bytes),
                                .sending = MPI_REQUEST_NULL};
    vigil->receives[rank] = MPI_REQUEST_NULL;
  }
  choose_neighbours(vigil);
  for (int rank = 0; rank < vigil->size; rank++)
    if (rank != vigil->rank)
      listen_to(vigil, rank);
  pthread_create(&vigil->thread, NULL, keep_vigil, vigil);
  return vigil;
}

// Its memory is not freed: requests that name a dead rank never end, and may still refer to it.
void vigil_stop(Vigil *vigil, int status) {
  vigil->parting = status + 1;
  wake(vigil);
  pthread_join(vigil->thread, NULL);
  for (int rank = 0; rank < vigil->size; rank++)
    if (vigil->receives[rank] != MPI_REQUEST_NULL) {
      MPI_Cancel(&vigil->receives[rank]);
      MPI_Request_free(&vigil->receives[rank]);
    }
}

int vigil_deaths(const Vigil *vigil) {
  return vigil->deaths;
}

int vigil_ending(const Vigil *vigil) {
  return vigil->ending - 1;
}

int64_t vigil_lines(const Vigil *vigil) {
  return vigil->lines;
}

void vigil_tell_lines(Vigil *vigil, int64_t lines) {
  raise_lines(vigil, lines);
  wake(vigil);
}

bool vigil_is_dead(const Vigil *vigil, int rank) {
  return vigil->known->dead[rank];
}
