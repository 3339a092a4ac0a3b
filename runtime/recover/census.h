// After a death, the ranks that are left tell each other how far they had come and what they hold.
#pragma once

#include "runtime/recover/frontier.h"

/// A block of an outcome, as all ranks now know it.
typedef struct {
  bool available; ///< It is constant, or some rank holds it.
  bool done;
  int holder; ///< NO_RANK if it is constant.
  Buffer *buffer;
  stag_scalar fill;
  double entries;
} Sighting;

typedef struct {
  Arena arena;
  int64_t lines;    ///< Known to have been printed.
  int64_t recorded; ///< Deeds that every rank has recorded.
  int64_t agreed;   ///< Deeds that have succeeded on every rank, the dead too.
  int64_t started;  ///< Deeds that some rank has started to run.
  /// For each of the recorded deeds and each of its outcomes, one for each block.
  Sighting ***sightings;
} Census;

/// Collective, and the first traffic of an epoch. Settles which frontier counts. Free the census's
/// arena whatever the status.
stag_status census_take(stag_context *context, Frontiers *frontiers, Census *census);
