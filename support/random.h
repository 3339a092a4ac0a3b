// Counter-based random numbers. A draw is a pure function of a key, and a key is the seed mixed
// with the call site and each enclosing loop's counter. Kernels compute the same functions.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define RANDOM_STEP UINT64_C(0x9e3779b97f4a7c15)
#define RANDOM_FIRST_FACTOR UINT64_C(0xbf58476d1ce4e5b9)
#define RANDOM_SECOND_FACTOR UINT64_C(0x94d049bb133111eb)

/// Output number `counter` of the SplitMix64 stream that starts at `key`.
static inline uint64_t random_mix(uint64_t key, uint64_t counter) {
  uint64_t z = key + ((counter + 1) * RANDOM_STEP);
  z = (z ^ (z >> 30)) * RANDOM_FIRST_FACTOR;
  z = (z ^ (z >> 27)) * RANDOM_SECOND_FACTOR;
  return z ^ (z >> 31);
}

/// The key after mixing in some text, as a hash of it.
static inline uint64_t random_mix_text(uint64_t key, const char *text, size_t length) {
  for (size_t k = 0; k < length; k++)
    key = random_mix(key, (unsigned char)text[k]);
  return random_mix(key, length);
}

/// Uniform in [0, 1), from the top 53 bits.
static inline double random_uniform(uint64_t key) {
  return (double)(int64_t)(key >> 11) * 0x1p-53;
}
