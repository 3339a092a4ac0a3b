// usage: host [mpi [split]] [gpu] [block] [small] [rounds=N]
#include "host.h"

#include "affine.h"
#include "product.h"
#include "sparse.h"

#include <malloc.h>
#include <omp.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

void fail(const char *file, int line, const char *what) {
  fprintf(stderr, "%s:%d: expected %s\nlast error: %s\n", file, line, what, stag_last_error());
  _exit(EXIT_FAILURE);
}

bool last_error_has(const char *text) {
  return strstr(stag_last_error(), text) != NULL;
}

stag_status open_context(const Host *host, stag_context **out) {
  return stag_mpi_is_running() ? stag_context_create_fortran(host->comm, &host->options, out)
                               : stag_context_create_local(&host->options, out);
}

const void *guarded(const void *data, size_t bytes) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  size_t room = (bytes + page) / page * page;
  char *memory = mmap(NULL, room + page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(memory != MAP_FAILED);
  memcpy(memory + room - bytes, data, bytes);
  EXPECT(mprotect(memory, room, PROT_READ) == 0 && mprotect(memory + room, page, PROT_NONE) == 0);
  return memory + room - bytes;
}

int64_t share_start(const Host *host, int rank, int64_t total) {
  int64_t turn = rank == 2 && host->ranks > 2 ? 1 : rank;
  return total * turn * (turn + 1) / ((int64_t)host->ranks * (host->ranks + 1));
}

stag_tensor *wrap_rows(const Host *host, int64_t n, int64_t m) {
  int64_t first = share_start(host, host->rank, n);
  int64_t count = share_start(host, host->rank + 1, n) - first;
  double *data = calloc((size_t)(count * m) + 1, sizeof *data);
  for (int64_t k = 0; k < count * m; k++)
    data[k] = entry(first + (k / m), k % m);
  stag_layout *layout = NULL;
  stag_tensor *tensor = NULL;
  OK(stag_layout_rows(host->context, 2, (int64_t[]){count, m}, &layout));
  OK(stag_tensor_wrap(host->context, layout, STAG_F64,
                      guarded(data, (size_t)(count * m) * sizeof *data), NULL, &tensor));
  stag_layout_release(layout);
  free(data);
  return tensor;
}

void expect_affine(const Host *host, const stag_tensor *tensor, double factor, double shift) {
  int64_t n = stag_tensor_length(tensor, 0);
  int64_t m = stag_tensor_length(tensor, 1);
  double *data = calloc((size_t)(n * m) + 1, sizeof *data);
  stag_layout *whole = NULL;
  OK(stag_layout_whole(host->context, 2, (int64_t[]){n, m}, &whole));
  OK(stag_tensor_read(host->context, tensor, whole, STAG_F64, data, NULL));
  for (int64_t k = 0; k < n * m; k++)
    EXPECT(data[k] == (factor * entry(k / m, k % m)) + shift);
  stag_layout_release(whole);
  free(data);
}

typedef struct {
  pthread_t caller;
  int count;
} Lines;

static void take_line(void *user, const char *line) {
  Lines *lines = user;
  EXPECT(strcmp(line, "rows 70") == 0 && pthread_equal(lines->caller, pthread_self()));
  lines->count++;
}

static void test_printing(Host *host) {
  Lines lines = {pthread_self(), 0};
  stag_tensor *a = wrap_rows(host, 70, 900);
  stag_context_set_printer(host->context, take_line, &lines);
  for (int call = 1; call <= 3; call++) {
    OK(affine_run(host->context, 0, NULL, a, NULL, NULL, NULL, NULL));
    EXPECT(lines.count == (host->rank == 0 ? call : 0));
  }
  stag_context_set_printer(host->context, NULL, NULL);
  stag_tensor_release(a);
}

static void *use_own_context(void *state) {
  Host host = {.ranks = 1, .options = ((const Host *)state)->options};
  OK(stag_context_create_local(&host.options, &host.context));
  stag_tensor *a = wrap_rows(&host, 40, 30);
  for (int shift = 0; shift < 5; shift++) {
    stag_tensor *b = NULL;
    OK(affine_run(host.context, shift, NULL, a, &b, NULL, NULL, NULL));
    expect_affine(&host, b, 2, shift);
    stag_tensor_release(b);
  }
  stag_context_destroy(host.context);
  stag_tensor_release(a);
  return NULL;
}

static void test_contexts(Host *host) {
#pragma omp parallel num_threads(2)
  use_own_context(host);
  Host other = *host;
  OK(open_context(host, &other.context));
  stag_tensor *foreign = wrap_rows(&other, 5, 5);
  stag_tensor *orphan = NULL;
  OK(affine_run(other.context, 1, NULL, foreign, &orphan, NULL, NULL, NULL));
  REFUSED(affine_run(host->context, 0, NULL, orphan, NULL, NULL, NULL, NULL), STAG_USAGE,
          "A belongs to another context");
  expect_affine(&other, orphan, 2, 1);
  stag_context_destroy(other.context);
  REFUSED(affine_run(host->context, 0, NULL, orphan, NULL, NULL, NULL, NULL), STAG_USAGE,
          "another context");
  stag_tensor_release(orphan);
  stag_tensor_release(foreign);
}

static size_t memory_in_use(void) {
  struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

// Each round has five collective calls: two programs, a failure, a wrapping and a reading.
static void test_many_calls(Host *host, long rounds) {
  stag_context *context = host->context;
  stag_tensor *a = wrap_rows(host, 6, 6);
  stag_layout *layout = NULL;
  OK(stag_layout_whole(context, 1, (int64_t[]){6}, &layout));
  size_t before = 0;
  int64_t peak = 0;
  for (long round = -rounds / 10; round < rounds; round++) {
    if (round == 0) {
      before = memory_in_use();
      peak = stag_context_count(context, "peak_block_bytes");
    }
    double x[6] = {(double)round};
    stag_tensor *made[3] = {0};
    OK(stag_tensor_wrap(context, layout, STAG_F64, x, NULL, &made[0]));
    OK(product_run(context, a, a, &made[1]));
    EXPECT(sparse_run(context, &(int64_t){3}, a, made[1], made[0], NULL, NULL, NULL) != STAG_OK);
    OK(sparse_run(context, NULL, a, made[1], made[0], &made[2], NULL, NULL));
    OK(stag_tensor_read(context, made[2], layout, STAG_F64, x, NULL));
    for (int k = 0; k < 3; k++)
      stag_tensor_release(made[k]);
  }
  // The smallest leak, of one allocation in a round, would take 32 bytes. In a short run, MPI's
  // own lists could grow by more.
  EXPECT(rounds < 1000 || memory_in_use() < before + (16 * (size_t)rounds));
  EXPECT(stag_context_count(context, "peak_block_bytes") <= 2 * peak);
  stag_layout_release(layout);
  stag_tensor_release(a);
}

/// What a library could disturb.
typedef struct {
  void (*handlers[NSIG])(int);
  bool blocked[NSIG];
  int threads, dynamic, levels;
} Surroundings;

static void survey(Surroundings *found) {
  memset(found, 0, sizeof *found);
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, NULL, &mask);
  for (int number = 1; number < SIGSYS; number++) {
    struct sigaction action;
    sigaction(number, NULL, &action);
    found->handlers[number] = action.sa_handler;
    found->blocked[number] = sigismember(&mask, number);
  }
  found->threads = omp_get_max_threads();
  found->dynamic = omp_get_dynamic();
  found->levels = omp_get_max_active_levels();
}

static const char *find_word(char **words, const char *start) {
  for (words++; *words; words++)
    if (strncmp(*words, start, strlen(start)) == 0)
      return *words + strlen(start);
  return NULL;
}

static void run_tests(Host *host, char **words) {
  omp_set_num_threads(5);
  Surroundings before;
  Surroundings after;
  survey(&before);
  OK(open_context(host, &host->context));
  test_dense(host);
  test_sparse(host);
  test_lists(host);
  test_mistakes(host);
  test_printing(host);
  test_contexts(host);
  if (find_word(words, "rounds="))
    test_many_calls(host, strtol(find_word(words, "rounds="), NULL, 10));
  if (host->options.device == STAG_DEVICE_GPU)
    EXPECT(host->rank > 0 || stag_context_count(host->context, "host_to_device_bytes") > 0);
  stag_context_destroy(host->context);
  survey(&after);
  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): survey() clears the padding.
  EXPECT(memcmp(&before, &after, sizeof before) == 0);
}

#ifdef WITH_MPI
// With `split`, the last rank has a communicator of its own, and the rest are in reverse order.
static void run_on_ranks(Host *host, char **words) {
  stag_context *context = NULL;
  REFUSED(stag_context_create(MPI_COMM_WORLD, NULL, &context), STAG_USAGE, "MPI is not running");
  int provided = 0;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
  REFUSED(stag_context_create(MPI_COMM_NULL, NULL, &context), STAG_USAGE, "communicator is null");
  MPI_Comm comm = MPI_COMM_WORLD;
  MPI_Comm_rank(comm, &host->rank);
  MPI_Comm_size(comm, &host->ranks);
  if (find_word(words, "split"))
    MPI_Comm_split(MPI_COMM_WORLD, host->rank == host->ranks - 1, -host->rank, &comm);
  MPI_Comm_rank(comm, &host->rank);
  MPI_Comm_size(comm, &host->ranks);
  host->comm = MPI_Comm_c2f(comm);
  MPI_Request own = MPI_REQUEST_NULL; // It would catch any message on the same communicator.
  int got = 0;
  MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &own);
  run_tests(host, words);
  MPI_Send(&(int){7}, 1, MPI_INT, host->rank, 0, comm);
  MPI_Wait(&own, MPI_STATUS_IGNORE);
  EXPECT(got == 7);
  OK(stag_context_create(comm, NULL, &context));
  MPI_Finalize();
  if (host->ranks > 1)
    REFUSED(stag_layout_whole(context, 0, NULL, &(stag_layout *){0}), STAG_USAGE, "finalized");
  stag_context_destroy(context);
}
#endif

int main(int argc, char **argv) {
  (void)argc;
  Host host = {.ranks = 1, .options = STAG_OPTIONS_INIT};
  host.options.threads = 2;
  host.options.device = find_word(argv, "gpu") ? STAG_DEVICE_GPU : STAG_DEVICE_CPU;
  host.options.block = find_word(argv, "block") ? 37 : 0;
  host.options.memory = find_word(argv, "small") ? 2 << 20 : 0;
#ifdef WITH_MPI
  if (find_word(argv, "mpi")) {
    run_on_ranks(&host, argv);
    return EXIT_SUCCESS;
  }
#endif
  run_tests(&host, argv);
  return EXIT_SUCCESS;
}
