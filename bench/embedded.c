// Prints the microseconds that a call of programs/embedded.tsl takes, on vectors of 64 entries:
// with wrapped inputs and a resident result, and then with that result read back too.
#include <stag.h>

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { LENGTH = 64, CALLS = 10000 };

stag_status embedded_run(stag_context *context, double a, const stag_tensor *x,
                         const stag_tensor *y, stag_tensor **z, double *total);

static void check(stag_status status) {
  if (status == STAG_OK)
    return;
  fprintf(stderr, "%s\n", stag_last_error());
  exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
  int provided = 0;
  int rank = 0;
  int ranks = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  stag_options options = STAG_OPTIONS_INIT;
  options.threads = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;
  stag_context *context = NULL;
  stag_layout *rows = NULL;
  stag_tensor *x = NULL;
  double in[LENGTH] = {1};
  double out[LENGTH];
  check(stag_context_create(MPI_COMM_WORLD, &options, &context));
  check(stag_layout_rows(context, 1, (int64_t[]){LENGTH / ranks}, &rows));
  check(stag_tensor_wrap(context, rows, STAG_F64, in, NULL, &x));
  for (int reading = 0; reading < 2; reading++) {
    double start = MPI_Wtime();
    for (int call = 0; call < CALLS; call++) {
      stag_tensor *z = NULL;
      double total = 0;
      check(embedded_run(context, call, x, x, &z, &total));
      if (reading)
        check(stag_tensor_read(context, z, rows, STAG_F64, out, NULL));
      stag_tensor_release(z);
      if (total != (call + 1.0) * ranks)
        return EXIT_FAILURE;
    }
    if (rank == 0)
      printf("%g\n", 1e6 * (MPI_Wtime() - start) / CALLS);
  }
  stag_tensor_release(x);
  stag_layout_release(rows);
  stag_context_destroy(context);
  MPI_Finalize();
}
