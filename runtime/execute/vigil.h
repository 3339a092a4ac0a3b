// Notices ranks that have died or frozen, by point-to-point messages alone. A thread of its own
// sends heartbeats, so a rank whose host computes for an hour is not taken for dead. Ranks are
// numbered as the launcher numbered them.
#pragma once

#include <mpi.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct Vigil Vigil;

/// Collective. Every call of MPI must hold `lock` from now on. A rank that is silent for `patience`
/// seconds counts as dead.
Vigil *vigil_start(MPI_Comm comm, pthread_mutex_t *lock, double patience);

/// Tells the others that the job is over, and waits briefly until the neighbours know.
void vigil_stop(Vigil *vigil, int status);

// Any thread may call these four, without the lock.

int vigil_deaths(const Vigil *vigil);

/// The status that the job has ended with, or -1.
int vigil_ending(const Vigil *vigil);

/// The most lines that any rank is known to have printed.
int64_t vigil_lines(const Vigil *vigil);
void vigil_tell_lines(Vigil *vigil, int64_t lines);

// These need the lock.

bool vigil_is_dead(const Vigil *vigil, int rank);
void vigil_condemn(Vigil *vigil, int rank);
