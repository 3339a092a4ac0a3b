#include "runtime/recover/census.h"

#include "runtime/exchange/parcel.h"
#include "runtime/plan/agree.h"
#include "support/random.h"

#include <unistd.h>

enum { NAP_MICROSECONDS = 1000 };

static bool everywhere(const void *state, int from, int to) {
  (void)state;
  (void)from;
  (void)to;
  return true;
}

typedef struct {
  uint64_t members; ///< A hash of who is left.
  int64_t generation, lines;
} Greeting;

typedef struct {
  Greeting mine, most;
  bool members_differ;
} RollCall;

static Parcel pack_greeting(void *state, int from, int to) {
  (void)from;
  (void)to;
  return (Parcel){{&((const RollCall *)state)->mine}, {sizeof(Greeting)}};
}

static void unpack_greeting(void *state, int from, int to, const Parcel *parcel) {
  (void)from;
  (void)to;
  RollCall *call = state;
  const Greeting *theirs = parcel->data[0];
  call->members_differ |= theirs->members != call->mine.members;
  call->most.generation = max64(call->most.generation, theirs->generation);
  call->most.lines = max64(call->most.lines, theirs->lines);
}

static stag_status call_roll(stag_context *context, Frontiers *frontiers, Census *census) {
  static const Delivery GREETINGS = {everywhere, pack_greeting, unpack_greeting};
  RollCall call = {.mine = {.generation = frontiers->current ? frontiers->current->generation : 0,
                            .lines = transport_lines(context->transport)}};
  for (int r = 0; r < context->ranks; r++)
    call.mine.members =
        random_mix(call.mine.members, (uint64_t)transport_origin(context->transport, r));
  call.most = call.mine;
  parcels_deliver(context, &GREETINGS, &call);
  // Two ranks have heard of different deaths. Each is about to hear of the other's.
  while (call.members_differ && !transport_is_broken(context->transport))
    usleep(NAP_MICROSECONDS);
  stag_status status = agree_now(context, &(Verdict){0});
  if (status == STAG_OK)
    frontier_settle(frontiers, call.most.generation > call.mine.generation);
  census->lines = call.most.lines;
  return status;
}

typedef struct {
  int64_t recorded, agreed, started;
} Progress;

typedef struct {
  int64_t deed, block;
  double entries;
  int outcome;
  bool held;
} Claim;

typedef struct {
  Census *census;
  Progress progress;
  Claim *claims;
  size_t claim_count;
} Tally;

static Parcel pack_claims(void *state, int from, int to) {
  (void)from;
  (void)to;
  const Tally *tally = state;
  return (Parcel){{&tally->progress, tally->claims},
                  {sizeof(Progress), tally->claim_count * sizeof(Claim)}};
}

// Of two holders of a frontier's block, every rank chooses the lower.
static void unpack_claims(void *state, int from, int to, const Parcel *parcel) {
  (void)to;
  Census *census = ((Tally *)state)->census;
  const Progress *progress = parcel->data[0];
  census->recorded = min64(census->recorded, progress->recorded);
  census->agreed = max64(census->agreed, progress->agreed);
  census->started = max64(census->started, progress->started);
  for (size_t k = 0; k < parcel->bytes[1] / sizeof(Claim); k++) {
    const Claim *claim = (const Claim *)parcel->data[1] + k;
    if (claim->deed >= census->recorded)
      continue;
    Sighting *sighting = &census->sightings[claim->deed][claim->outcome][claim->block];
    sighting->done = true;
    if (claim->held && (!sighting->available || from < sighting->holder)) {
      sighting->available = true;
      sighting->holder = from;
      sighting->entries = claim->entries;
    }
  }
}

static Sighting *sight_outcome(Tally *tally, const Lineage *lineage, int64_t deed, int number) {
  Arena *arena = &tally->census->arena;
  const Outcome *outcome = &lineage->deeds[deed].outcomes[number];
  Sighting *sightings = ARENA_ARRAY(arena, Sighting, outcome->block_count);
  for (int64_t c = 0; c < outcome->constant_count; c++)
    sightings[outcome->constants[c].number] = (Sighting){
        .available = true, .done = true, .holder = NO_RANK, .fill = outcome->constants[c].fill};
  for (int64_t p = 0; p < outcome->piece_count; p++) {
    const Piece *piece = &outcome->pieces[p];
    sightings[piece->number].buffer = piece->held ? piece->buffer : NULL;
    if (piece->held || (piece->done && deed >= lineage->agreed))
      ARENA_PUSH(arena, tally->claims, tally->claim_count,
                 (Claim){deed, piece->number, piece->entries, number, piece->held});
  }
  return sightings;
}

static stag_status count_blocks(stag_context *context, const Lineage *lineage, Census *census) {
  static const Delivery CLAIMS = {everywhere, pack_claims, unpack_claims};
  Tally tally = {census, {lineage->count, lineage->agreed, lineage->started}, NULL, 0};
  census->recorded = lineage->count;
  census->sightings = ARENA_ARRAY(&census->arena, Sighting **, lineage->count);
  for (int64_t d = 0; d < lineage->count; d++) {
    census->sightings[d] = ARENA_ARRAY(&census->arena, Sighting *, lineage->deeds[d].outcome_count);
    for (int o = 0; o < lineage->deeds[d].outcome_count; o++)
      census->sightings[d][o] = sight_outcome(&tally, lineage, d, o);
  }
  Parcel own = pack_claims(&tally, context->rank, context->rank);
  unpack_claims(&tally, context->rank, context->rank, &own);
  parcels_deliver(context, &CLAIMS, &tally);
  return agree_now(context, &(Verdict){0});
}

stag_status census_take(stag_context *context, Frontiers *frontiers, Census *census) {
  *census = (Census){0};
  context_begin(context, 0);
  if (call_roll(context, frontiers, census) == STAG_OK && frontiers->current)
    count_blocks(context, frontiers->current, census);
  return context_end(context);
}
