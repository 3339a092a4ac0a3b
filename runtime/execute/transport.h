// Point-to-point messages between ranks. One thread, the one that opened the transport, uses it.
#pragma once

#include "support/problem.h"

#include <stddef.h>
#include <stdint.h>

typedef struct Transport Transport;

/// What each rank tells the others at the start.
typedef struct {
  int node;              ///< The lowest rank that shares memory with it.
  int cores, first_core; ///< Those that it may run on.
  int threads;           ///< As its environment asks, or 0.
  int64_t memory;        ///< Of its node.
  uint64_t token;        ///< Unlikely to recur in another run.
} RankFacts;

/// Whether this build can talk to other ranks at all.
bool transport_is_available(void);

/// Whether an open transport can send from, and receive into, the memory of an NVIDIA GPU.
bool transport_takes_device_memory(void);

/// Joins the ranks that a launcher started. Returns NULL on failure.
Transport *transport_open(Problem *problem);

/// Joins the ranks of an application's communicator, given as its Fortran handle. MPI's lifetime
/// stays the application's. Returns NULL on failure.
Transport *transport_open_on(int communicator, Problem *problem);

/// Whether MPI has been started and not yet ended.
bool transport_is_running(void);

/// Accepts NULL.
void transport_close(Transport *transport);

int transport_rank(const Transport *transport);
int transport_size(const Transport *transport);

/// Collective. Fills in each rank's facts from `mine`, whose `node` is ignored.
void transport_introduce(Transport *transport, RankFacts mine, RankFacts *all);

/// The tag for the next message to or from `peer`. Both ends plan their messages in one order, so
/// they count alike.
int transport_next_tag(Transport *transport, int peer, bool sending);

/// With `data` NULL, tells the receiver that what it waits for will not come.
void transport_send(Transport *transport, int peer, int tag, const void *data, size_t bytes,
                    void *ticket);

/// With `data` NULL, discards the message.
void transport_receive(Transport *transport, int peer, int tag, void *data, size_t bytes,
                       void *ticket);

/// `whole` is false for a receive that brought nothing.
typedef void TransportVisitor(void *ticket, bool whole, void *state);

/// Makes progress, and reports each message that has ended. Returns how many are still under way.
int transport_poll(Transport *transport, TransportVisitor *visit, void *state);
