#include "runtime/recover/replay.h"

#include "runtime/plan/offload.h"
#include "runtime/recover/patchwork.h"

static stag_status submit(stag_context *context, const Deed *deed, const DeedNeed *need) {
  const stag_group *group = deed->submit.group;
  if (!group && !need->points->any)
    return STAG_OK;
  Arena arena = {0};
  const Range **domains = ARENA_ARRAY(&arena, const Range *, deed->submit.count);
  static const Range NOWHERE[STAG_MAX_RANK];
  for (int s = 0; s < deed->submit.count; s++)
    domains[s] = need->points[s].any ? need->points[s].box : NOWHERE;
  Narrowing narrowing = {deed->submit.count, deed->submit.statements, domains};
  context->narrowing = &narrowing;
  stag_status status =
      group ? stag_submit_group(context, group, deed->submit.arguments)
            : stag_submit(context, deed->submit.statements[0], deed->submit.arguments[0]);
  context->narrowing = NULL;
  arena_free(&arena);
  return status;
}

static stag_status read_again(stag_context *context, const Deed *deed) {
  const Outcome *outcome = deed->outcomes;
  if (deed->input.network)
    return stag_input_network(context, deed->input.port, outcome->slot, deed->input.network);
  int64_t shape[STAG_MAX_RANK];
  for (int m = 0; m < outcome->rank; m++)
    shape[m] = outcome->box[m].hi;
  return stag_input(context, deed->input.port, outcome->slot, shape);
}

static stag_status redo(stag_context *context, const Deed *deed, const DeedNeed *need) {
  if (deed->kind == DEED_COPY)
    stag_copy(context, deed->move.to, deed->move.from);
  if (deed->kind == DEED_DROP)
    stag_drop(context, deed->move.to);
  if (deed->kind == DEED_SUBMIT)
    return submit(context, deed, need);
  if (deed->kind == DEED_INPUT && needs_computing(deed, need))
    return read_again(context, deed);
  if (deed->kind == DEED_FACTORISE && needs_computing(deed, need))
    return stag_factorise(context, deed->line, deed->factorise.routine, deed->factorise.inputs,
                          deed->factorise.results);
  for (int o = 0; o < deed->outcome_count; o++) {
    needs_stand_in(context, &deed->outcomes[o],
                   deed->kind == DEED_FILL ? deed->fill : (stag_scalar){0});
    offload_make_room(context, context->slots[deed->outcomes[o].slot]);
  }
  return STAG_OK;
}

static bool has_survivors(const Outcome *outcome, const OutcomeNeed *need) {
  return need->wanted.any &&
         !(need->computed.any && box_contains(outcome->rank, need->computed.box, need->wanted.box));
}

stag_status replay_deeds(stag_context *context, const Lineage *lineage, const Census *census,
                         const Needs *needs, int64_t *recomputed) {
  stag_status status = STAG_OK;
  for (int64_t d = 0; status == STAG_OK && d < needs->resume; d++) {
    const Deed *deed = &lineage->deeds[d];
    const DeedNeed *need = &needs->deeds[d];
    int64_t before = context_task_count(context);
    status = redo(context, deed, need);
    if (d < census->started)
      *recomputed += context_task_count(context) - before;
    for (int o = 0; status == STAG_OK && o < deed->outcome_count; o++)
      if (has_survivors(&deed->outcomes[o], &need->outcomes[o]))
        status = patchwork_sew(context, deed->line, &deed->outcomes[o], census->sightings[d][o],
                               &need->outcomes[o]);
  }
  return status;
}
