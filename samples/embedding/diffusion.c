// An MPI application that owns its data and its time loop, and calls solver.tsl at each step.
// Heat spreads along a rod whose ends are kept at zero: (I + r L) next = u + source, by rows.
//
//   mpirun -n 2 ./diffusion
#include "solver.h"

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { POINTS = 5000, STEPS = 10 };
static const double PI = 3.141592653589793;
static const double R = 40.0, SOURCE = 0.01;
static const int WAVES = 25;

// All ranks get the same status, so they can all leave together.
static void check(stag_status status) {
  if (status == STAG_OK)
    return;
  fprintf(stderr, "diffusion: %s\n", stag_last_error());
  MPI_Finalize();
  exit(EXIT_FAILURE);
}

static double wave(int point) {
  return sin(WAVES * PI * (point + 1) / (POINTS + 1));
}

// The matrix never changes, so the runtime keeps it and our arrays need not outlive this.
static stag_tensor *make_matrix(stag_context *context, int first, int count) {
  static int32_t starts[POINTS + 1];
  static int32_t columns[3 * POINTS];
  static double values[3 * POINTS];
  int entries = 0;
  for (int row = first; row < first + count; row++) {
    for (int column = row - 1; column <= row + 1; column++)
      if (column >= 0 && column < POINTS) {
        columns[entries] = column;
        values[entries++] = column == row ? 1 + (2 * R) : -R;
      }
    starts[row - first + 1] = entries;
  }
  stag_layout *layout = NULL;
  stag_tensor *wrapped = NULL;
  stag_tensor *kept = NULL;
  check(stag_layout_rows(context, 2, (int64_t[]){count, POINTS}, &layout));
  check(stag_tensor_wrap_csr(context, layout, STAG_F64, STAG_INDEX_32, starts, columns, values,
                             &wrapped));
  check(stag_tensor_keep(context, wrapped, &kept));
  stag_tensor_release(wrapped);
  stag_layout_release(layout);
  return kept;
}

int main(int argc, char **argv) {
  int provided = 0;
  int rank = 0;
  int ranks = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int first = POINTS * rank / ranks;
  int count = (POINTS * (rank + 1) / ranks) - first;
  static double u[POINTS];
  for (int k = 0; k < count; k++)
    u[k] = wave(first + k);

  stag_context *context = NULL;
  stag_layout *rows = NULL;
  stag_tensor *b = NULL; // The solver reads u through this, where it lies.
  stag_tensor *x = NULL; // The last solution, which stays in the runtime.
  check(stag_context_create(MPI_COMM_WORLD, NULL, &context));
  check(stag_layout_rows(context, 1, (int64_t[]){count}, &rows));
  check(stag_tensor_wrap(context, rows, STAG_F64, u, NULL, &b));
  stag_tensor *matrix = make_matrix(context, first, count);

  double amplitude = 1; // The exact solution is this multiple of the wave.
  for (int step = 1; step <= STEPS; step++) {
    for (int k = 0; k < count; k++)
      u[k] += SOURCE * wave(first + k);
    stag_tensor *next = NULL;
    int64_t iterations = 0;
    check(solver_run(context, NULL, NULL, matrix, b, x ? x : b, &next, &iterations));
    stag_tensor_release(x);
    x = next;
    check(stag_tensor_read(context, x, rows, STAG_F64, u, NULL));
    amplitude = (amplitude + SOURCE) / (1 + (2 * R * (1 - cos(WAVES * PI / (POINTS + 1)))));
    if (rank == 0)
      printf("step %d: %d iterations\n", step, (int)iterations);
  }

  double error = 0;
  for (int k = 0; k < count; k++)
    error = fmax(error, fabs(u[k] - (amplitude * wave(first + k))));
  MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  if (rank == 0)
    printf("amplitude %.6f, error %.1e\n", amplitude, error);

  stag_tensor_release(matrix);
  stag_tensor_release(x);
  stag_tensor_release(b);
  stag_layout_release(rows);
  stag_context_destroy(context);
  MPI_Finalize();
  return error < 1e-9 ? EXIT_SUCCESS : EXIT_FAILURE;
}
