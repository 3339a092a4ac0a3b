// A sparse tensor of three modes, as lists of entries.
#include "host.h"

#include "cube.h"

enum { N = 40, M = 30, DEPTH = 50, EACH = 3, ROOM = N * M * EACH };

// Each fibre has EACH entries, whose sum is that of the test matrix.
static int64_t fill(const int64_t *origin, const int64_t *shape, int32_t *coordinates,
                    double *values) {
  int64_t count = shape[0] * shape[1] * EACH;
  for (int64_t e = 0; e < count; e++) {
    int64_t i = origin[0] + (e / EACH / shape[1]);
    int64_t j = origin[1] + (e / EACH % shape[1]);
    coordinates[e] = (int32_t)i + 1;
    coordinates[count + e] = (int32_t)j + 1;
    coordinates[(2 * count) + e] = (int32_t)(((i + j) % 9) + (20 * (e % EACH)) + 1);
    values[e] = entry(i, j) / (e % EACH == 0 ? 2 : 4);
  }
  return count;
}

static void try_boxes(const Host *host, const int64_t *origin, const int64_t *shape) {
  static int32_t coordinates[2][3 * ROOM];
  static double values[2][ROOM];
  stag_context *context = host->context;
  int64_t count = fill(origin, shape, coordinates[0], values[0]);
  stag_layout *layout = NULL;
  stag_tensor *t[4] = {0};
  OK(stag_layout_boxes(context, 3, (int64_t[]){N, M, DEPTH}, origin, shape, &layout));
  OK(stag_tensor_wrap_coo(context, layout, STAG_F64, STAG_INDEX_FROM_ONE, count, coordinates[0],
                          values[0], &t[0]));
  OK(stag_tensor_keep(context, t[0], &t[1]));
  for (int kept = 0; kept < 2; kept++) {
    OK(cube_run(context, t[kept], &t[2], &t[3]));
    expect_affine(host, t[2], 1, 0);
    int64_t found = -1;
    OK(stag_tensor_count(context, t[3], layout, &found));
    EXPECT(found == count);
    OK(stag_tensor_read_coo(context, t[3], layout, STAG_F64, STAG_INDEX_FROM_ONE, coordinates[1],
                            values[1]));
    for (int64_t k = 0; k < 3 * count; k++)
      EXPECT(coordinates[1][k] == coordinates[0][k] && values[1][k / 3] == 2 * values[0][k / 3]);
    stag_tensor_release(t[2]);
    stag_tensor_release(t[3]);
  }
  if (host->rank == host->ranks - 1)
    coordinates[0][2 * count] = 0;
  REFUSED(cube_run(context, t[0], NULL, NULL), STAG_USAGE,
          "entry 1 of X has index 0 in mode 2, outside 1..50");
  stag_tensor_release(t[0]);
  stag_tensor_release(t[1]);
  stag_layout_release(layout);
}

void test_lists(Host *host) {
  try_boxes(host, (int64_t[]){0, 0, 0}, (int64_t[]){N, M, DEPTH});
  int64_t first = share_start(host, host->rank, M);
  try_boxes(host, (int64_t[]){0, first, 0},
            (int64_t[]){N, share_start(host, host->rank + 1, M) - first, DEPTH});
}
