#include "ir/task/statement.h"

// Scales and bounds are the user's numbers, so index arithmetic is done in 128 bits.
typedef __int128 Wide;

static Wide wide_clamp(Wide value, Wide limit) {
  if (value > limit)
    return limit;
  return value < -limit ? -limit : value;
}

static int64_t saturate(Wide value) {
  return (int64_t)wide_clamp(value, INT64_MAX);
}

// Small enough that STAG_MAX_RANK of them can be summed.
static Wide product(int64_t a, int64_t b) {
  return wide_clamp((Wide)a * b, (Wide)1 << 120);
}

static Range wide_index_range(const IndexMap *index, const Range *box) {
  Wide lo = index->low;
  Wide hi = index->high;
  for (int t = 0; t < index->term_count; t++) {
    Term term = index->terms[t];
    Wide first = product(term.scale, box[term.axis].lo);
    Wide last = product(term.scale, box[term.axis].hi - 1);
    lo += term.scale > 0 ? first : last;
    hi += term.scale > 0 ? last : first;
  }
  return (Range){saturate(lo), saturate(hi + 1)};
}

// Nearly every index is a constant, or an axis plus one, and far from overflowing.
static inline Range find_index_range(const IndexMap *index, const Range *box) {
  if (index->term_count == 0 && index->high < INT64_MAX && index->low > INT64_MIN)
    return (Range){index->low, index->high + 1};
  Range range;
  if (index->term_count == 1 && index->terms[0].scale == 1 &&
      !__builtin_add_overflow(index->low, box[index->terms[0].axis].lo, &range.lo) &&
      !__builtin_add_overflow(index->high, box[index->terms[0].axis].hi, &range.hi) &&
      range.lo > INT64_MIN && range.hi > INT64_MIN)
    return range;
  return wide_index_range(index, box);
}

Range index_range(const IndexMap *index, const Range *box) {
  return find_index_range(index, box);
}

bool operand_region(const Operand *operand, const Range *box, Range *region) {
  bool touches = true;
  for (int m = 0; m < operand->rank; m++) {
    Range range = find_index_range(&operand->indices[m], box);
    if (!box_intersect(1, &range, &operand->bounds[m], &region[m])) {
      region[m] = (Range){0, 0};
      touches = false;
    }
  }
  return touches;
}

double operand_bytes(const Operand *operand, const Range *box) {
  Range region[STAG_MAX_RANK];
  operand_region(operand, box, region);
  return (double)version_bytes(operand->tensor, region);
}

double statement_points(const Statement *statement, const Range *box) {
  double points = box_measure(statement->axis_count, box);
  double united = -1;
  for (int o = 0; o < statement->operand_count; o++) {
    const Operand *operand = &statement->operands[o];
    Range region[STAG_MAX_RANK];
    if (!(operand->drives || operand->unites) || !operand_region(operand, box, region))
      continue;
    double density = version_entries(operand->tensor, region) / box_measure(operand->rank, region);
    if (operand->unites)
      united = (united > 0 ? united : 0) + density;
    else
      points *= density;
  }
  return united >= 0 && united < 1 ? points * united : points;
}

static Wide term_reach(Term term, const Range *domain) {
  Wide reach = product(term.scale, range_length(domain[term.axis]) - 1);
  return reach < 0 ? -reach : reach;
}

const Term *index_leading_term(const IndexMap *index, const Range *domain) {
  if (index->term_count == 1 && index->low == index->high)
    return range_length(domain[index->terms[0].axis]) > 1 ? index->terms : NULL;
  Wide reach = (Wide)index->high - index->low;
  for (int t = 0; t < index->term_count; t++)
    reach += term_reach(index->terms[t], domain);
  for (int t = 0; t < index->term_count; t++) {
    const Term *term = &index->terms[t];
    Wide own = term_reach(*term, domain);
    Wide step = term->scale < 0 ? -(Wide)term->scale : term->scale;
    if (own > 0 && step > reach - own)
      return term;
  }
  return NULL;
}

// The lowest index when the term's axis is 0.
static Wide index_base(const IndexMap *index, const Term *term, const Range *domain) {
  Wide base = index->low;
  for (int t = 0; t < index->term_count; t++) {
    const Term *other = &index->terms[t];
    Range range = domain[other->axis];
    if (other != term)
      base += product(other->scale, other->scale > 0 ? range.lo : range.hi - 1);
  }
  return base;
}

int64_t index_cut_to_mode(const IndexMap *index, const Term *term, const Range *domain,
                          int64_t point) {
  int64_t upper_side = term->scale > 0 ? point : point - 1;
  return saturate(index_base(index, term, domain) + product(term->scale, upper_side));
}

static Wide floor_divide(Wide a, Wide b) {
  return (a / b) - (a % b != 0 && (a < 0) != (b < 0));
}

bool operand_narrow(const Operand *operand, const Range *region, uint64_t axes, Range *box) {
  for (int m = 0; m < operand->rank; m++) {
    const IndexMap *index = &operand->indices[m];
    Range reach = index_range(index, box);
    if (!box_intersect(1, &reach, &region[m], &reach))
      return false;
    for (const Term *term = index->terms; term < index->terms + index->term_count; term++) {
      Wide rest = (Wide)index->high - index->low;
      for (const Term *other = index->terms; other < index->terms + index->term_count; other++)
        rest += other == term ? 0 : term_reach(*other, box);
      // The term must lie between these two.
      Wide least = reach.lo - index_base(index, term, box) - rest;
      Wide most = reach.hi - 1 - index_base(index, term, box);
      bool rises = term->scale > 0;
      Range points = {saturate(-floor_divide(rises ? -least : -most, term->scale)),
                      saturate(floor_divide(rises ? most : least, term->scale) + 1)};
      if (axes_have(axes, term->axis) &&
          !box_intersect(1, &box[term->axis], &points, &box[term->axis]))
        return false;
    }
  }
  return true;
}

void index_cuts_to_axis(const IndexMap *index, const Term *term, const Range *domain,
                        Cuts mode_cuts, CutList *axis_cuts) {
  if (mode_cuts.count == 1)
    return;
  Wide base = index_base(index, term, domain);
  Range span = cuts_span(mode_cuts, index_range(index, domain));
  for (int64_t k = span.lo + 1; k < span.hi; k++) {
    Wide distance = mode_cuts.points[k] - base;
    Wide point = term->scale > 0 ? -floor_divide(-distance, term->scale)
                                 : floor_divide(distance, term->scale) + 1;
    cut_list_add(axis_cuts, saturate(point));
  }
}

static uint64_t inner_axes(const Operand *operand) {
  uint64_t axes = 0;
  for (int m = 0; (operand->drives || operand->unites) && m < operand->rank; m++)
    for (int t = 0; m != operand->format->levels[0].mode && t < operand->indices[m].term_count; t++)
      axes |= UINT64_C(1) << operand->indices[m].terms[t].axis;
  return axes;
}

void statement_analyse(Statement *statement) {
  statement->inner = 0;
  statement->cuttable = 0;
  for (int a = 0; a < statement->axis_count; a++)
    if (range_length(statement->domain[a]) > 1)
      statement->cuttable |= UINT64_C(1) << a;
  for (int o = 0; o < statement->operand_count; o++) {
    Operand *operand = &statement->operands[o];
    operand->separated = 0;
    for (int m = 0; m < operand->rank; m++) {
      const Term *term = index_leading_term(&operand->indices[m], statement->domain);
      if (term)
        operand->separated |= UINT64_C(1) << term->axis;
    }
    if (operand->use == STAG_WRITE || operand->use == STAG_UPDATE)
      statement->cuttable &= operand->separated;
    statement->inner |= inner_axes(operand);
  }
  statement->cuttable &= ~statement->inner;
}

bool statement_only_checks(const Statement *statement) {
  for (int o = 0; o < statement->operand_count; o++)
    if (statement->operands[o].use != STAG_READ)
      return false;
  return true;
}

void reduction_apply(const Reduction *reduction, stag_element type, void *into, const void *from,
                     int64_t count) {
  if (reduction->monoid == STAG_CUSTOM)
    reduction->combine(into, from, count, reduction->arguments);
  else
    monoid_combine(reduction->monoid, type, into, from, count);
}
