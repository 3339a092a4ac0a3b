// The transport of a build without MPI. It cannot be opened, so nothing else is ever called.
#include "runtime/execute/transport.h"

#include <stdlib.h>

bool transport_is_available(void) {
  return false;
}

bool transport_takes_device_memory(void) {
  return false;
}

Transport *transport_open(Problem *problem) {
  problem_set(problem, "this program was built without MPI, and runs on one rank only");
  return NULL;
}

Transport *transport_open_on(int communicator, Problem *problem) {
  (void)communicator;
  return transport_open(problem);
}

bool transport_is_running(void) {
  return false;
}

void transport_close(Transport *transport) {
  (void)transport;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

int transport_rank(const Transport *transport) {
  abort();
}

int transport_size(const Transport *transport) {
  abort();
}

void transport_introduce(Transport *transport, RankFacts mine, RankFacts *all) {
  abort();
}

int transport_next_tag(Transport *transport, int peer, bool sending) {
  abort();
}

void transport_send(Transport *transport, int peer, int tag, const void *data, size_t bytes,
                    void *ticket) {
  abort();
}

void transport_receive(Transport *transport, int peer, int tag, void *data, size_t bytes,
                       void *ticket) {
  abort();
}

int transport_poll(Transport *transport, TransportVisitor *visit, void *state) {
  abort();
}

// NOLINTEND(misc-unused-parameters)
