// An application that tests the embedding, on any number of ranks or without MPI.
#pragma once

#include <stag.h>

#include <stdio.h>

typedef struct {
  stag_context *context;
  int rank, ranks;
  int comm; ///< A Fortran handle, if there are several ranks.
  stag_options options;
} Host;

/// Stops the test on every rank.
_Noreturn void fail(const char *file, int line, const char *what);

#define EXPECT(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) EXPECT((call) == STAG_OK)
#define REFUSED(call, status, text) EXPECT((call) == (status) && last_error_has(text))

bool last_error_has(const char *text);

/// With the host's options, on its ranks.
stag_status open_context(const Host *host, stag_context **out);

/// A read-only copy that ends where unreadable memory begins. It lasts for ever.
const void *guarded(const void *data, size_t bytes);

/// Uneven shares of `total`, of which the second is empty if there are more than two.
int64_t share_start(const Host *host, int rank, int64_t total);

/// The test matrix.
static inline double entry(int64_t i, int64_t j) {
  return (double)((i * 1009) + (j * 3) + 1);
}

/// Wraps this rank's share of the rows of the test matrix.
stag_tensor *wrap_rows(const Host *host, int64_t n, int64_t m);

/// Expects factor * entry + shift everywhere, on every rank.
void expect_affine(const Host *host, const stag_tensor *tensor, double factor, double shift);

void test_dense(Host *host);
void test_sparse(Host *host);
void test_lists(Host *host);
void test_mistakes(Host *host);
