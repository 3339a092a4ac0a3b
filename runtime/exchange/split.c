#include "runtime/exchange/split.h"

#include "runtime/exchange/cover.h"
#include "support/random.h"

#include <stdlib.h>

void split_cache_free(SplitCache *cache) {
  for (int k = 0; k < KEPT_SPLITS; k++)
    free(cache->kept[k].at_home);
}

// Decides for the entries of one off-diagonal block, which `numbers` lists in order.
static void cover_block(const Entries *entries, const int64_t *numbers, int64_t count,
                        bool *at_home) {
  Arena arena = {0};
  Entries block = {.rank = 2, .count = count, .index = ARENA_ARRAY(&arena, uint32_t, 2 * count)};
  for (int64_t k = 0; k < count; k++)
    for (int side = 0; side < SIDE_COUNT; side++)
      keys_at(&block, k)[side] = keys_at(entries, numbers[k])[side];
  Indices columns = indices_of_level(&arena, &block, SIDE_COLUMNS);
  int64_t *starts = ARENA_ARRAY(&arena, int64_t, count + 1);
  uint32_t *targets = ARENA_ARRAY(&arena, uint32_t, count);
  Bipartite graph = {0, columns.count, starts, targets};
  for (int64_t k = 0; k < count; k++) {
    graph.rows += k == 0 || keys_at(&block, k)[SIDE_ROWS] != keys_at(&block, k - 1)[SIDE_ROWS];
    starts[graph.rows] = k + 1;
    targets[k] = (uint32_t)indices_find(columns, keys_at(&block, k)[SIDE_COLUMNS]);
  }
  bool *covered = ARENA_ARRAY(&arena, bool, columns.count);
  cover_columns(&graph, covered);
  for (int64_t k = 0; k < count; k++)
    at_home[numbers[k]] = covered[targets[k]];
  arena_free(&arena);
}

static void cover_blocks(const Entries *entries, const int *owners, int ranks, int rank,
                         bool *at_home) {
  Arena arena = {0};
  int64_t *ends = ARENA_ARRAY(&arena, int64_t, ranks + 1);
  int64_t *numbers = ARENA_ARRAY(&arena, int64_t, entries->count);
  for (int64_t e = 0; e < entries->count; e++)
    ends[owners[e] + 1]++;
  for (int r = 0; r < ranks; r++)
    ends[r + 1] += ends[r];
  for (int64_t e = 0; e < entries->count; e++)
    numbers[ends[owners[e]]++] = e;
  for (int r = 0; r < ranks; r++) {
    int64_t first = r > 0 ? ends[r - 1] : 0;
    if (r != rank && ends[r] > first)
      cover_block(entries, numbers + first, ends[r] - first, at_home);
  }
  arena_free(&arena);
}

// Any decisions give the right result, so two patterns with one hash would only cost time.
static const bool *decide(const Entries *entries, const int *owners, int ranks, int rank,
                          SplitRule rule, SplitCache *cache) {
  uint64_t pattern = random_mix(random_mix(rule, (uint64_t)rank), (uint64_t)entries->count);
  for (int64_t e = 0; e < entries->count; e++) {
    const uint32_t *key = keys_at(entries, e);
    pattern = random_mix(pattern + (uint64_t)owners[e], ((uint64_t)key[0] << 32) + key[1]);
  }
  for (int k = 0; k < KEPT_SPLITS; k++)
    if (cache->kept[k].at_home && cache->kept[k].pattern == pattern &&
        cache->kept[k].count == entries->count)
      return cache->kept[k].at_home;
  bool *at_home = must_allocate((size_t)entries->count, sizeof *at_home);
  for (int64_t e = 0; e < entries->count; e++)
    at_home[e] = rule == SPLIT_AT_HOME;
  if (rule == SPLIT_COVER)
    cover_blocks(entries, owners, ranks, rank, at_home);
  cache->next = (cache->next + 1) % KEPT_SPLITS;
  free(cache->kept[cache->next].at_home);
  cache->kept[cache->next] = (KeptSplit){pattern, entries->count, at_home};
  cache->made++;
  return at_home;
}

bool split_entries(Arena *arena, const Entries *entries, Division columns, int rank, SplitRule rule,
                   SplitCache *cache, Split *split) {
  Entries none = {.type = entries->type, .rank = 2};
  *split = (Split){none, none, ARENA_ARRAY(arena, Entries, columns.ranks), {0}};
  for (int r = 0; r < columns.ranks; r++)
    split->away[r] = none;
  int *owners = must_allocate((size_t)entries->count, sizeof *owners);
  for (int64_t e = 0; e < entries->count; e++)
    owners[e] = division_owner(columns, keys_at(entries, e)[SIDE_COLUMNS]);
  const bool *at_home = decide(entries, owners, columns.ranks, rank, rule, cache);
  size_t size = element_size(entries->type);
  bool fits = true;
  for (int64_t e = 0; e < entries->count && fits; e++) {
    Entries *list = at_home[e] ? &split->home : &split->away[owners[e]];
    list = owners[e] == rank ? &split->local : list;
    fits = keys_grow(list, 1);
    for (int side = 0; fits && side < SIDE_COUNT; side++)
      keys_at(list, list->count)[side] = keys_at(entries, e)[side];
    if (fits)
      copy_small((char *)list->values + ((size_t)list->count++ * size),
                 (const char *)entries->values + ((size_t)e * size), size);
  }
  free(owners);
  split->columns = indices_of_level(arena, &split->home, SIDE_COLUMNS);
  return fits;
}

void split_free(Split *split, int ranks) {
  entries_free(&split->local);
  entries_free(&split->home);
  for (int r = 0; split->away && r < ranks; r++)
    entries_free(&split->away[r]);
}
