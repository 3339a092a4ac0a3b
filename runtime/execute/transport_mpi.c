#include "runtime/execute/transport.h"

#include "support/arena.h"

#include <mpi.h>
#include <stdlib.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

// MPI counts are ints, so a long message goes in pieces. They share a tag, which keeps their order.
static const size_t PIECE_BYTES = (size_t)1 << 30;

// The low bits of a tag hold the epoch, so that a later attempt at a run never matches the messages
// of an earlier one.
enum { EPOCHS = 8, LEAST_TAG_BOUND = 32767 };

typedef struct {
  void *ticket;
  int pieces; ///< Still under way.
  bool receiving, whole;
} Message;

struct Transport {
  MPI_Comm comm;
  bool started_mpi; ///< False inside an application, whose MPI it is.
  int rank, size;
  int epoch, sequences;
  int *next_sequence; ///< For each peer: receiving, then sending.
  int count, capacity;
  MPI_Request *requests;
  Message **messages; ///< For each request.
  int *ended;
  MPI_Status *statuses;
};

bool transport_is_available(void) {
  return true;
}

bool transport_takes_device_memory(void) {
#if defined(MPIX_CUDA_AWARE_SUPPORT) && MPIX_CUDA_AWARE_SUPPORT
  return MPIX_Query_cuda_support() == 1;
#else
  return false;
#endif
}

static Transport *open_on(MPI_Comm comm) {
  Transport *transport = must_allocate(1, sizeof *transport);
  MPI_Comm_dup(comm, &transport->comm);
  MPI_Comm_rank(transport->comm, &transport->rank);
  MPI_Comm_size(transport->comm, &transport->size);
  int *bound = NULL;
  int known = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, (void *)&bound, &known);
  transport->sequences = (known ? *bound : LEAST_TAG_BOUND) / EPOCHS;
  transport->next_sequence = must_allocate(2 * (size_t)transport->size, sizeof(int));
  return transport;
}

Transport *transport_open(Problem *problem) {
  int provided = 0;
  if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided) != MPI_SUCCESS ||
      provided < MPI_THREAD_FUNNELED) {
    problem_set(problem, "MPI cannot be started in a program with threads");
    return NULL;
  }
  Transport *transport = open_on(MPI_COMM_WORLD);
  transport->started_mpi = true;
  return transport;
}

bool transport_is_running(void) {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  return started && !ended;
}

Transport *transport_open_on(int communicator, Problem *problem) {
  if (!transport_is_running()) {
    problem_set(problem, "MPI is not running: call MPI_Init_thread first");
    return NULL;
  }
  MPI_Comm comm = MPI_Comm_f2c((MPI_Fint)communicator);
  // Open MPI turns a handle that it does not know into a null pointer.
  int inter = comm == MPI_COMM_NULL || !comm;
  if (!inter)
    MPI_Comm_test_inter(comm, &inter);
  if (inter) {
    problem_set(problem, "the communicator is null, unknown or an inter-communicator");
    return NULL;
  }
  return open_on(comm);
}

void transport_close(Transport *transport) {
  if (!transport)
    return;
  if (transport_is_running())
    MPI_Comm_free(&transport->comm);
  if (transport->started_mpi)
    MPI_Finalize();
  free(transport->next_sequence);
  free((void *)transport->requests);
  free((void *)transport->messages);
  free(transport->ended);
  free(transport->statuses);
  free(transport);
}

int transport_rank(const Transport *transport) {
  return transport->rank;
}

int transport_size(const Transport *transport) {
  return transport->size;
}

void transport_introduce(Transport *transport, RankFacts mine, RankFacts *all) {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(transport->comm, MPI_COMM_TYPE_SHARED, transport->rank, MPI_INFO_NULL, &node);
  mine.node = transport->rank;
  MPI_Bcast(&mine.node, 1, MPI_INT, 0, node);
  MPI_Comm_free(&node);
  MPI_Allgather(&mine, sizeof mine, MPI_BYTE, all, sizeof mine, MPI_BYTE, transport->comm);
}

int transport_next_tag(Transport *transport, int peer, bool sending) {
  int *sequence = &transport->next_sequence[(2 * peer) + sending];
  *sequence = (*sequence + 1) % transport->sequences;
  return (*sequence * EPOCHS) + transport->epoch;
}

static MPI_Request *add_request(Transport *transport, Message *message) {
  if (transport->count == transport->capacity) {
    size_t capacity = (2 * (size_t)transport->capacity) + 16;
    transport->capacity = (int)capacity;
    transport->requests =
        (MPI_Request *)must_resize((void *)transport->requests, capacity, sizeof(MPI_Request));
    transport->messages =
        (Message **)must_resize((void *)transport->messages, capacity, sizeof(Message *));
    transport->ended = must_resize(transport->ended, capacity, sizeof(int));
    transport->statuses = must_resize(transport->statuses, capacity, sizeof(MPI_Status));
  }
  message->pieces++;
  transport->messages[transport->count] = message;
  return &transport->requests[transport->count++];
}

static void post(Transport *transport, int peer, int tag, char *data, size_t bytes, Message start) {
  Message *message = must_allocate(1, sizeof *message);
  *message = start;
  for (size_t done = 0; done < bytes; done += PIECE_BYTES) {
    size_t piece = bytes - done < PIECE_BYTES ? bytes - done : PIECE_BYTES;
    char *at = data ? data + done : NULL;
    int count = data ? (int)piece : 0;
    MPI_Request *request = add_request(transport, message);
    if (message->receiving)
      MPI_Irecv(at, count, MPI_BYTE, peer, tag, transport->comm, request);
    else
      MPI_Isend(at, count, MPI_BYTE, peer, tag, transport->comm, request);
  }
  if (message->pieces == 0)
    free(message);
}

void transport_send(Transport *transport, int peer, int tag, const void *data, size_t bytes,
                    void *ticket) {
  post(transport, peer, tag, (char *)data, bytes, (Message){.ticket = ticket, .whole = true});
}

void transport_receive(Transport *transport, int peer, int tag, void *data, size_t bytes,
                       void *ticket) {
  // Discarding truncates the message, which is fatal unless errors are returned.
  if (!data)
    MPI_Comm_set_errhandler(transport->comm, MPI_ERRORS_RETURN);
  post(transport, peer, tag, data, bytes,
       (Message){.ticket = ticket, .receiving = true, .whole = data != NULL});
}

int transport_poll(Transport *transport, TransportVisitor *visit, void *state) {
  int ended = 0;
  if (transport->count > 0)
    MPI_Testsome(transport->count, transport->requests, &ended, transport->ended,
                 transport->statuses);
  if (ended <= 0)
    return transport->count;
  for (int e = 0; e < ended; e++) {
    Message *message = transport->messages[transport->ended[e]];
    transport->messages[transport->ended[e]] = NULL;
    int bytes = 0;
    if (message->receiving && message->whole) {
      MPI_Get_count(&transport->statuses[e], MPI_BYTE, &bytes);
      message->whole = bytes > 0;
    }
    if (--message->pieces == 0) {
      visit(message->ticket, message->whole, state);
      free(message);
    }
  }
  int kept = 0;
  for (int r = 0; r < transport->count; r++)
    if (transport->messages[r]) {
      transport->requests[kept] = transport->requests[r];
      transport->messages[kept++] = transport->messages[r];
    }
  transport->count = kept;
  return kept;
}
