// CSR arrays in and out, conversions between formats, and a failure in the middle of a call.
#include "host.h"

#include "affine.h"
#include "sparse.h"

#include <stdlib.h>

enum { N = 300, M = 211, ROOM = (2 * N * M) + 1 };

static double sparse_entry(int64_t i, int64_t j) {
  return i % 11 != 4 && (i + (j * j)) % 7 == 0 ? entry(i, j) : 0;
}

typedef struct {
  stag_layout *layout;
  int64_t first, rows;
  int indexing;
  void *starts, *columns;
  double *values;
} Arrays;

static void set_index(const Arrays *a, void *array, int64_t k, int64_t index) {
  index += (a->indexing & STAG_INDEX_FROM_ONE) != 0;
  if (a->indexing & (array == a->starts ? STAG_INDEX_STARTS_64 : STAG_INDEX_COORDINATES_64))
    ((int64_t *)array)[k] = index;
  else
    ((int32_t *)array)[k] = (int32_t)index;
}

static int64_t get_index(const Arrays *a, const void *array, int64_t k) {
  bool wide = a->indexing & (array == a->starts ? STAG_INDEX_STARTS_64 : STAG_INDEX_COORDINATES_64);
  return (wide ? ((const int64_t *)array)[k] : ((const int32_t *)array)[k]) -
         ((a->indexing & STAG_INDEX_FROM_ONE) != 0);
}

// Untidy rows run backwards, have each entry in two halves, and store some zeros.
static int64_t fill(const Arrays *a, bool tidy) {
  int64_t count = 0;
  set_index(a, a->starts, 0, 0);
  for (int64_t i = 0; i < a->rows; set_index(a, a->starts, ++i, count))
    for (int64_t k = 0; k < (tidy ? M : 2 * M); k++) {
      int64_t j = tidy ? k : M - 1 - (k % M);
      double value = sparse_entry(a->first + i, j);
      if (value == 0 && (tidy || j != 5))
        continue;
      set_index(a, a->columns, count, j);
      a->values[count++] = tidy ? value : value / 2;
    }
  return count;
}

static void expect_sparse(const Host *host, const Arrays *a, const stag_tensor *t, double factor) {
  int64_t count = -1;
  OK(stag_tensor_count(host->context, t, a->layout, &count));
  OK(stag_tensor_read_csr(host->context, t, a->layout, STAG_F64, a->indexing, a->starts, a->columns,
                          a->values));
  int64_t at = 0;
  for (int64_t i = 0; i < a->rows; i++) {
    EXPECT(get_index(a, a->starts, i) == at);
    for (int64_t j = 0; j < M; j++)
      if (sparse_entry(a->first + i, j) != 0) {
        EXPECT(get_index(a, a->columns, at) == j);
        EXPECT(a->values[at++] == factor * sparse_entry(a->first + i, j));
      }
  }
  EXPECT(count == at && get_index(a, a->starts, a->rows) == at);
}

static stag_tensor *wrap_vector(const Host *host) {
  double x[M];
  for (int j = 0; j < M; j++)
    x[j] = j + 1;
  stag_layout *layout = NULL;
  stag_tensor *tensor = NULL;
  int64_t first = share_start(host, host->rank, M);
  int64_t count = share_start(host, host->rank + 1, M) - first;
  OK(stag_layout_rows(host->context, 1, &count, &layout));
  OK(stag_tensor_wrap(host->context, layout, STAG_F64, guarded(x + first, 8 * (size_t)count), NULL,
                      &tensor));
  stag_layout_release(layout);
  return tensor;
}

// Both matrices hold the sparse test matrix, in whatever format.
static void expect_run(const Host *host, const Arrays *a, stag_tensor *s, stag_tensor *t) {
  stag_tensor *made[4] = {wrap_vector(host)};
  OK(sparse_run(host->context, NULL, s, t, made[0], &made[1], &made[2], &made[3]));
  double y[N];
  stag_layout *whole = NULL;
  OK(stag_layout_whole(host->context, 1, (int64_t[]){N}, &whole));
  OK(stag_tensor_read(host->context, made[1], whole, STAG_F64, y, NULL));
  for (int64_t i = 0; i < N; i++) {
    double sum = 1;
    for (int j = 0; j < M; j++)
      sum += 2 * sparse_entry(i, j) * (j + 1);
    EXPECT(y[i] == sum);
  }
  EXPECT(stag_tensor_is_sparse(made[2]));
  expect_sparse(host, a, made[2], 2);
  expect_sparse(host, a, made[3], 1);
  for (int k = 0; k < 4; k++)
    stag_tensor_release(made[k]);
  stag_layout_release(whole);
}

static stag_tensor *wrap_arrays(const Host *host, const Arrays *a) {
  stag_tensor *tensor = NULL;
  OK(stag_tensor_wrap_csr(host->context, a->layout, STAG_F64, a->indexing, a->starts, a->columns,
                          a->values, &tensor));
  return tensor;
}

static void test_borrowing(const Host *host, Arrays *a) {
  stag_context *context = host->context;
  a->indexing = STAG_INDEX_32;
  size_t count = (size_t)fill(a, true);
  Arrays fixed = *a;
  fixed.starts = (void *)guarded(a->starts, 4 * (size_t)(a->rows + 1));
  fixed.columns = (void *)guarded(a->columns, 4 * count);
  fixed.values = (double *)guarded(a->values, 8 * count);
  stag_tensor *s = wrap_arrays(host, &fixed);
  int64_t copied = stag_context_count(context, "copied_bytes");
  expect_run(host, a, s, s);
  EXPECT(host->options.device == STAG_DEVICE_GPU ||
         stag_context_count(context, "copied_bytes") == copied);
  stag_tensor_release(s);
}

// What the failed call was to bring to other ranks, or convert, must not be trusted afterwards.
static void test_residents(const Host *host, Arrays *a) {
  stag_context *context = host->context;
  fill(a, true);
  stag_tensor *t[5] = {wrap_arrays(host, a), wrap_vector(host)};
  OK(stag_tensor_keep(context, t[0], &t[2]));
  OK(affine_run(context, 0, &(double){1}, t[0], &t[3], NULL, NULL, NULL));
  for (int64_t row = 0; row < N; row += N - 1) {
    t[4] = t[0];
    REFUSED(sparse_run(context, &row, t[2], t[3], t[1], &t[4], NULL, NULL), STAG_FAILED,
            "sparse.tsl:7: index 211");
    EXPECT(t[4] == t[0]);
    expect_run(host, a, t[2], t[3]);
    expect_run(host, a, t[3], t[2]);
  }
  expect_sparse(host, a, t[3], 1);
  for (int k = 0; k < 4; k++)
    stag_tensor_release(t[k]);
}

static void test_bad_arrays(const Host *host, Arrays *a) {
  stag_tensor *s = wrap_arrays(host, a);
  stag_tensor *kept = NULL;
  bool last = host->rank == host->ranks - 1;
  int64_t count = fill(a, true);
  if (last)
    set_index(a, a->columns, count - 1, M);
  REFUSED(stag_tensor_keep(host->context, s, &kept), STAG_USAGE, "has column 211, outside 0..210");
  fill(a, true);
  if (last)
    set_index(a, a->starts, 2, -1);
  REFUSED(stag_tensor_keep(host->context, s, &kept), STAG_USAGE, "start 2 of the tensor is -1");
  fill(a, true);
  if (a->rows == N && host->ranks > 1) {
    a->values[9] += last;
    REFUSED(stag_tensor_keep(host->context, s, &kept), STAG_USAGE, "disagree on the entries");
  }
  stag_tensor_release(s);
}

void test_sparse(Host *host) {
  Arrays a = {.starts = calloc(N + 1, 8), .columns = calloc(ROOM, 8), .values = calloc(ROOM, 8)};
  for (int whole = 0; whole < (host->ranks > 1 ? 2 : 1); whole++) {
    a.first = whole ? 0 : share_start(host, host->rank, N);
    a.rows = whole ? N : share_start(host, host->rank + 1, N) - a.first;
    OK((whole ? stag_layout_whole : stag_layout_rows)(host->context, 2, (int64_t[]){a.rows, M},
                                                      &a.layout));
    for (a.indexing = whole ? STAG_INDEX_64 : 0; a.indexing < (whole ? 5 : 8); a.indexing++) {
      fill(&a, a.indexing % 3 != 0);
      stag_tensor *s = wrap_arrays(host, &a);
      expect_run(host, &a, s, s); // It overwrites the arrays, which no result may notice.
      stag_tensor_release(s);
    }
    test_borrowing(host, &a);
    test_residents(host, &a);
    test_bad_arrays(host, &a);
    stag_layout_release(a.layout);
  }
  free(a.starts);
  free(a.columns);
  free(a.values);
}
