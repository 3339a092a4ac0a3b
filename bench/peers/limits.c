// This machine's limits on all threads: Double operations, and bytes to and from memory, a second.
#include "native.h"

#include <math.h>
#include <omp.h>
#include <stdbool.h>
#include <sys/mman.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define VECTOR_BYTES 64
#define MINIMUM _mm512_min_pd
#elif defined(__AVX__)
#include <immintrin.h>
#define VECTOR_BYTES 32
#define MINIMUM _mm256_min_pd
#elif defined(__SSE2__)
#include <emmintrin.h>
#define VECTOR_BYTES 16
#define MINIMUM _mm_min_pd
#else
#include <arm_neon.h>
#define VECTOR_BYTES 16
#define MINIMUM vminq_f64
#endif

typedef double Vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(double))));

enum {
  LANES = VECTOR_BYTES / sizeof(double),
  CHAINS = 12, ///< Enough independent sums to hide the latency of every FMA unit.
  FMA_ROUNDS = 10000000,
  STREAMS = 4,              ///< Read side by side, to keep the prefetchers busy.
  STREAM_BYTES = 256 << 20, ///< Together far beyond any cache.
  STREAM_VECTORS = STREAM_BYTES / VECTOR_BYTES,
  TRIALS = 5,
};

/// Each of these returns the work that it did, and adds to `sink` so that the work is needed.
static double multiply_and_add(double *sink) {
  double total = 0, flops = 0, factor = 1 / (2 + fabs(*sink));
#pragma omp parallel reduction(+ : total, flops)
  {
    Vector sums[CHAINS];
    for (int chain = 0; chain < CHAINS; chain++)
      sums[chain] = (Vector){0} + chain;
    for (long round = 0; round < FMA_ROUNDS; round++)
#pragma GCC unroll 12
      for (int chain = 0; chain < CHAINS; chain++)
        sums[chain] = (sums[chain] * factor) + 1;
    for (int chain = 0; chain < CHAINS; chain++)
      for (int lane = 0; lane < LANES; lane++)
        total += sums[chain][lane];
    flops += 2.0 * LANES * CHAINS * FMA_ROUNDS;
  }
  *sink += total;
  return flops;
}

/// With `fused`, the sums are multiply-adds by one, which some processors run beside the minima.
static inline __attribute__((always_inline)) double add_and_compare(const double *sink,
                                                                    bool fused) {
  double total = 0;
  Vector one = (Vector){0} + (*sink >= 0), bound = one * *sink, values[CHAINS];
  for (int chain = 0; chain < CHAINS; chain++)
    values[chain] = one * chain;
  for (long round = 0; round < FMA_ROUNDS; round++)
#pragma GCC unroll 12
    for (int chain = 0; chain < CHAINS; chain++)
      values[chain] = MINIMUM(fused ? (values[chain] * one) + one : values[chain] + one, bound);
  for (int chain = 0; chain < CHAINS; chain++)
    for (int lane = 0; lane < LANES; lane++)
      total += values[chain][lane];
  return total;
}

static double sums_and_minima(double *sink, bool fused) {
  double total = 0, operations = 0;
#pragma omp parallel reduction(+ : total, operations)
  {
    total += fused ? add_and_compare(sink, true) : add_and_compare(sink, false);
    operations += 2.0 * LANES * CHAINS * FMA_ROUNDS;
  }
  *sink += total;
  return operations;
}

static double read_streams(const Vector *streams, double *sink) {
  double total = 0;
#pragma omp parallel reduction(+ : total)
  {
    Vector sums[STREAMS] = {0};
#pragma omp for schedule(static)
    for (long k = 0; k < STREAM_VECTORS; k++)
      for (long stream = 0; stream < STREAMS; stream++)
        sums[stream] += streams[(stream * STREAM_VECTORS) + k];
    for (int stream = 0; stream < STREAMS; stream++)
      for (int lane = 0; lane < LANES; lane++)
        total += sums[stream][lane];
  }
  *sink += total;
  return (double)STREAMS * STREAM_BYTES;
}

static double update_streams(Vector *streams) {
#pragma omp parallel for schedule(static)
  for (long k = 0; k < STREAM_VECTORS; k++)
    for (long stream = 0; stream < STREAMS; stream++)
      streams[(stream * STREAM_VECTORS) + k] += 1;
  return 2.0 * STREAMS * STREAM_BYTES;
}

int main(void) {
  enum { HUGE_PAGE = 2 << 20 };
  size_t bytes = (size_t)STREAMS * STREAM_BYTES;
  Vector *streams = or_exit(aligned_alloc(HUGE_PAGE, bytes), "aligned_alloc");
  madvise(streams, bytes, MADV_HUGEPAGE); // As for our blocks, and NumPy's arrays.
#pragma omp parallel for schedule(static)
  for (long k = 0; k < (long)STREAMS * STREAM_VECTORS; k++)
    streams[k] = (Vector){0};
  double sink = 0, best[5] = {0};
  for (int trial = 0; trial < TRIALS; trial++) {
    for (int kind = 0; kind < 5; kind++) {
      double start = omp_get_wtime();
      double work = kind == 0   ? update_streams(streams)
                    : kind == 1 ? read_streams(streams, &sink)
                    : kind == 2 ? multiply_and_add(&sink)
                                : sums_and_minima(&sink, kind == 4);
      best[kind] = fmax(best[kind], work / (omp_get_wtime() - start));
    }
  }
  printf("{\"update\": %g, \"read\": %g, \"flops\": %g, \"minima\": %g}\n", best[0], best[1],
         best[2], fmax(best[3], best[4]));
  free(streams);
  return sink > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
