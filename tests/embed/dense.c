// Dense tensors in every layout, in and out.
#include "host.h"

#include "affine.h"
#include "kinds.h"
#include "product.h"

#include <dlpack/dlpack.h>
#include <stdlib.h>
#include <string.h>

enum { N = 131, M = 97, ROOM = 4 * (N + 8) * (M + 8) };

static int64_t count_of(const Host *host, const char *name) {
  return stag_context_count(host->context, name);
}

static void test_rows(Host *host) {
  stag_context *context = host->context;
  stag_tensor *a = wrap_rows(host, N, M);
  stag_tensor *b = NULL;
  stag_tensor *c = NULL;
  double total = 0;
  OK(affine_run(context, 5, NULL, a, &b, NULL, NULL, host->rank == 0 ? &total : NULL));
  int64_t rows = share_start(host, host->rank + 1, N) - share_start(host, host->rank, N);
  EXPECT(count_of(host, "borrowed_bytes") == rows * M * 8 && count_of(host, "copied_bytes") == 0);
  EXPECT(host->rank > 0 || total == N * M * (entry(0, 0) + entry(N - 1, M - 1) + 5));
  EXPECT(stag_tensor_type(b) == STAG_F64 && stag_tensor_modes(b) == 2 && !stag_tensor_is_sparse(b));
  OK(affine_run(context, 1, &(double){0.5}, b, &c, NULL, NULL, NULL));
  expect_affine(host, c, 1, 3.5);
  expect_affine(host, b, 2, 5);
  stag_tensor_release(a);
  stag_tensor_release(b);
  stag_tensor_release(c);
}

/// This rank's part of the test matrix, in memory of the test's.
typedef struct {
  stag_layout *layout;
  int64_t rows[N], columns[M]; ///< The tensor's indices of the local ones.
  int64_t strides[2];
  double *data;
} Part;

static double *part_at(const Part *part, int64_t i, int64_t j) {
  return part->data + (i * part->strides[0]) + (j * part->strides[1]);
}

/// Visits the local indices i and j.
#define EACH_ENTRY(part)                                                                           \
  for (int64_t i = 0; i < stag_layout_local_length((part)->layout, 0); i++)                        \
    for (int64_t j = 0; j < stag_layout_local_length((part)->layout, 1); j++)

// Results must not change with the memory that they came from, and the next call must see it.
static void round_trip(Host *host, Part *part, bool own_strides) {
  stag_context *context = host->context;
  const int64_t *strides = own_strides ? part->strides : NULL;
  EACH_ENTRY(part) {
    *part_at(part, i, j) = entry(part->rows[i], part->columns[j]);
  }
  stag_tensor *t[6] = {0};
  OK(stag_tensor_wrap(context, part->layout, STAG_F64, part->data, strides, &t[0]));
  OK(affine_run(context, 1, NULL, t[0], &t[1], &t[2], &t[3], NULL));
  OK(stag_tensor_keep(context, t[0], &t[4]));
  OK(stag_tensor_read(context, t[1], part->layout, STAG_F64, part->data, strides));
  EACH_ENTRY(part) {
    EXPECT(*part_at(part, i, j) == (2 * entry(part->rows[i], part->columns[j])) + 1);
  }
  expect_affine(host, t[2], 1, 0);
  expect_affine(host, t[4], 1, 0);
  expect_affine(host, t[0], 2, 1);
  OK(affine_run(context, 0, NULL, t[0], &t[5], NULL, NULL, NULL));
  expect_affine(host, t[5], 4, 2);
  OK(stag_tensor_read(context, t[3], part->layout, STAG_F64, part->data, strides));
  EACH_ENTRY(part) {
    double old = entry(part->rows[i], part->columns[j]);
    EXPECT(*part_at(part, i, j) == (old == entry(0, 0) ? -1 : old));
  }
  for (int k = 0; k < 6; k++)
    stag_tensor_release(t[k]);
}

static void make_box(Host *host, Part *part, const int64_t *origin, const int64_t *shape) {
  OK(stag_layout_boxes(host->context, 2, (int64_t[]){N, M}, origin, shape, &part->layout));
  for (int64_t k = 0; k < N; k++)
    part->rows[k] = origin[0] + k;
  for (int64_t k = 0; k < M; k++)
    part->columns[k] = origin[1] + k;
}

// Row-major, column-major, padded, and backwards with gaps.
static void try_strides(Host *host, Part *part, double *memory) {
  int64_t n = stag_layout_local_length(part->layout, 0);
  int64_t m = stag_layout_local_length(part->layout, 1);
  const int64_t strides[][2] = {{m, 1}, {1, n}, {m + 3, 1}, {-2 * m, -2}};
  for (int k = 0; k < 4; k++) {
    memcpy(part->strides, strides[k], sizeof part->strides);
    part->data = k < 3 ? memory : memory + ROOM - 1;
    round_trip(host, part, k > 0);
  }
  stag_layout_release(part->layout);
}

static void test_boxes(Host *host, double *memory) {
  Part part;
  make_box(host, &part, (int64_t[]){0, 0}, (int64_t[]){N, M});
  try_strides(host, &part, memory);
  // The last rank has the top rows, and the others share the columns of the rest.
  Host others = {.ranks = host->ranks - 1};
  if (host->rank == others.ranks) {
    make_box(host, &part, (int64_t[]){0, 0}, (int64_t[]){others.ranks > 0 ? 50 : N, M});
  } else {
    int64_t first = share_start(&others, host->rank, M);
    make_box(host, &part, (int64_t[]){50, first},
             (int64_t[]){N - 50, share_start(&others, host->rank + 1, M) - first});
  }
  try_strides(host, &part, memory);
}

static void test_halos(Host *host, double *memory) {
  Part part = {.strides = {9, 1}, .data = memory};
  make_box(host, &part, (int64_t[]){host->rank, 3}, (int64_t[]){100, 9});
  stag_tensor *a = wrap_rows(host, N, M);
  OK(stag_tensor_read(host->context, a, part.layout, STAG_F64, memory, NULL));
  EACH_ENTRY(&part) {
    EXPECT(*part_at(&part, i, j) == entry(part.rows[i], part.columns[j]));
  }
  stag_tensor_release(a);
  REFUSED(stag_tensor_wrap(host->context, part.layout, STAG_F64, memory, NULL, &a), STAG_USAGE,
          host->ranks > 1 ? "ranks 0 and 1 both have the entry at (1, 3)" : "no rank has");
  stag_layout_release(part.layout);
}

static int64_t deal(int total, int block, int source, int grid, int place, int64_t *indices) {
  int64_t count = 0;
  for (int index = 0; place >= 0 && index < total; index++)
    if (((index / block) + source) % grid == place)
      indices[count++] = index;
  return count;
}

static void test_block_cyclic(Host *host, double *memory, int grid_rows, int grid_columns) {
  bool inside = host->rank < grid_rows * grid_columns;
  int row = inside ? host->rank % grid_rows : -1;
  int column = inside ? host->rank / grid_rows : -1;
  Part part = {.data = memory};
  int64_t rows = deal(N, 8, grid_rows - 1, grid_rows, row, part.rows);
  int64_t columns = deal(M, 5, 0, grid_columns, column, part.columns);
  part.strides[0] = 1;
  part.strides[1] = rows + 2;
  int descriptor[] = {1, 0, N, M, 8, 5, grid_rows - 1, 0, (int)rows + 2};
  OK(stag_layout_block_cyclic(host->context, inside ? descriptor : NULL, grid_rows, grid_columns,
                              row, column, &part.layout));
  EXPECT(stag_layout_local_length(part.layout, 0) == rows);
  EXPECT(stag_layout_local_length(part.layout, 1) == columns);
  round_trip(host, &part, false);
  stag_layout_release(part.layout);
}

static void count_deletion(DLManagedTensor *tensor) {
  ++*(int *)tensor->manager_ctx;
}

static void test_dlpack(Host *host) {
  stag_context *context = host->context;
  stag_tensor *a = wrap_rows(host, N, M);
  DLManagedTensor *copy = NULL;
  OK(stag_tensor_to_dlpack(context, a, NULL, &copy));
  int deletions = 0;
  DLManagedTensor turned = {copy->dl_tensor, &deletions, count_deletion};
  turned.dl_tensor.shape = (int64_t[]){M, 2};
  turned.dl_tensor.strides = (int64_t[]){1, M};
  turned.dl_tensor.byte_offset = sizeof(double) * 3 * M;
  stag_tensor *t[3] = {0};
  OK(stag_tensor_from_dlpack(context, NULL, &turned, &t[0]));
  OK(stag_tensor_from_dlpack(context, NULL, copy, &t[1]));
  OK(product_run(context, t[1], t[0], &t[2]));
  stag_layout *root = NULL;
  DLManagedTensor *c = NULL;
  OK(stag_layout_rows(context, 2, (int64_t[]){host->rank == 0 ? N : 0, 2}, &root));
  OK(stag_tensor_to_dlpack(context, t[2], root, &c));
  EXPECT(c->dl_tensor.shape[0] == (host->rank == 0 ? N : 0) && c->dl_tensor.dtype.bits == 64);
  for (int64_t k = 0; k < 2 * c->dl_tensor.shape[0]; k++) {
    double sum = 0;
    for (int j = 0; j < M; j++)
      sum += entry(k / 2, j) * entry(3 + (k % 2), j);
    EXPECT(((double *)c->dl_tensor.data)[k] == sum);
  }
  c->deleter(c);
  for (int k = 0; k < 3; k++)
    stag_tensor_release(t[k]);
  EXPECT(deletions == 1);
  REFUSED(stag_tensor_from_dlpack(context, root, &turned, &t[0]), STAG_USAGE, "has shape (97, 2)");
  turned.dl_tensor.dtype.bits = 16;
  REFUSED(stag_tensor_from_dlpack(context, NULL, &turned, &t[0]), STAG_USAGE, "16 bits");
  turned.dl_tensor.device.device_type = kDLCUDA;
  REFUSED(stag_tensor_from_dlpack(context, NULL, &turned, &t[0]), STAG_USAGE, "not the CPU");
  EXPECT(deletions == 1);
  stag_layout_release(root);
  stag_tensor_release(a);
}

static void test_kinds(Host *host) {
  stag_context *context = host->context;
  stag_layout *layout = NULL;
  stag_tensor *t[4] = {0};
  const unsigned char flags[] = {0, 1, 200};
  char odd[25]; // Misaligned.
  memcpy(odd + 1, (int64_t[]){10, 20, 30}, 24);
  const stag_c64 numbers[] = {{1, 2}, {3, 4}, {0, -5}};
  OK(stag_layout_whole(context, 1, (int64_t[]){3}, &layout));
  OK(stag_tensor_wrap(context, layout, STAG_BOOL, flags, NULL, &t[0]));
  OK(stag_tensor_wrap(context, layout, STAG_I64, odd + 1, NULL, &t[1]));
  OK(stag_tensor_wrap(context, layout, STAG_C64, numbers, NULL, &t[2]));
  stag_c128 sum;
  stag_c128 unit = {0, 1};
  bool any = false;
  double drawn[2];
  const char *word = "-7";
  OK(kinds_run(context, true, unit, NULL, 1, &word, t[0], t[1], t[2], &t[3], &sum, &any, drawn));
  int64_t chosen[3];
  OK(stag_tensor_read(context, t[3], layout, STAG_I64, chosen, NULL));
  EXPECT(chosen[0] == -7 && chosen[1] == 20 && chosen[2] == 30);
  EXPECT(sum.re == -1.5 && sum.im == 6 && any);
  stag_context_set_seed(context, 9);
  OK(kinds_run(context, true, unit, &(float){2}, 1, &word, t[0], t[1], t[2], NULL, &sum, NULL,
               drawn + 1));
  EXPECT(sum.im == 8 && drawn[0] != drawn[1]);
  REFUSED(kinds_run(context, false, unit, NULL, 0, NULL, t[0], t[1], t[2], NULL, NULL, NULL, NULL),
          STAG_USAGE, "args(0) is missing");
  for (int k = 0; k < 4; k++)
    stag_tensor_release(t[k]);
  stag_layout_release(layout);
}

static void test_empty(Host *host) {
  stag_tensor *t[4] = {wrap_rows(host, 3, 0), wrap_rows(host, 0, 4)};
  OK(product_run(host->context, t[0], t[1], &t[2]));
  expect_affine(host, t[2], 0, 0);
  OK(affine_run(host->context, 1, NULL, t[1], &t[3], NULL, NULL, NULL));
  EXPECT(stag_tensor_length(t[3], 0) == 0 && stag_tensor_length(t[3], 1) == 4);
  expect_affine(host, t[3], 2, 1);
  for (int k = 0; k < 4; k++)
    stag_tensor_release(t[k]);
}

void test_dense(Host *host) {
  double *memory = calloc(ROOM, sizeof *memory);
  test_rows(host);
  test_boxes(host, memory);
  test_halos(host, memory);
  test_block_cyclic(host, memory, host->ranks, 1);
  test_block_cyclic(host, memory, (host->ranks + 1) / 2, host->ranks == 4 ? 2 : 1);
  test_block_cyclic(host, memory, 1, host->ranks);
  test_dlpack(host);
  test_kinds(host);
  test_empty(host);
  free(memory);
}
