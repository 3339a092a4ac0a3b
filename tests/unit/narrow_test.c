#include "ir/task/statement.h"
#include "support/random.h"
#include "tests/unit/suite.h"

enum { AXES = 3, MODES = 2, EXTENT = 24, TRIALS = 3000 };

static int64_t draw(uint64_t *state, int64_t lo, int64_t hi) {
  *state = random_mix(*state, 1);
  return lo + (int64_t)(*state % (uint64_t)(hi - lo + 1));
}

static Range draw_range(uint64_t *state, int64_t lo, int64_t hi, int64_t longest) {
  int64_t start = draw(state, lo, hi);
  return (Range){start, start + draw(state, 1, longest)};
}

static IndexMap draw_index(uint64_t *state, Term *terms) {
  IndexMap index = {.terms = terms, .low = draw(state, -3, EXTENT)};
  index.high = index.low + draw(state, 0, 2);
  for (int axis = 0; axis < AXES; axis++) {
    int64_t scale = draw(state, 0, 1) * draw(state, -3, 3);
    if (scale != 0)
      terms[index.term_count++] = (Term){axis, scale};
  }
  return index;
}

static bool touches(const Operand *operand, const int64_t *at, const Range *region, Range *point) {
  Range touched[MODES];
  for (int axis = 0; axis < AXES; axis++)
    point[axis] = (Range){at[axis], at[axis] + 1};
  return operand_region(operand, point, touched) && box_intersect(MODES, touched, region, touched);
}

START_TEST(no_point_that_touches_the_region_is_lost) {
  uint64_t state = 1;
  int narrowed_count = 0;
  for (int trial = 0; trial < TRIALS; trial++) {
    Term terms[MODES][AXES];
    IndexMap indices[] = {draw_index(&state, terms[0]), draw_index(&state, terms[1])};
    Operand operand = {
        .rank = MODES, .bounds = (Range[]){{0, EXTENT}, {0, EXTENT}}, .indices = indices};
    Range region[] = {draw_range(&state, 0, 15, 8), draw_range(&state, 0, 15, 8)};
    Range domain[AXES];
    Range box[AXES];
    for (int axis = 0; axis < AXES; axis++)
      box[axis] = domain[axis] = draw_range(&state, -4, 4, 7);
    uint64_t axes = (uint64_t)draw(&state, 0, 7);
    bool any = operand_narrow(&operand, region, axes, box);
    narrowed_count += any && !box_equal(AXES, box, domain);
    for (int axis = 0; any && axis < AXES; axis++)
      ck_assert(axes_have(axes, axis) || box_equal(1, &box[axis], &domain[axis]));
    Odometer place;
    Range point[AXES];
    for (odometer_start(&place, AXES, domain); place.live; odometer_next(&place))
      if (touches(&operand, place.at, region, point) && !(any && box_contains(AXES, box, point)))
        ck_abort_msg("trial %d loses a point", trial);
  }
  ck_assert_int_gt(narrowed_count, TRIALS / 20);
}
END_TEST

// The indices 20 - 2i lie in [5, 11) for i = 5, 6 and 7.
START_TEST(one_term_is_narrowed_exactly) {
  IndexMap index = {1, &(Term){0, -2}, 20, 20};
  Operand operand = {.rank = 1, .bounds = &(Range){0, EXTENT}, .indices = &index};
  Range box = {0, 10};
  ck_assert(operand_narrow(&operand, &(Range){5, 11}, 1, &box));
  ck_assert_int_eq(box.lo, 5);
  ck_assert_int_eq(box.hi, 8);
  ck_assert(!operand_narrow(&operand, &(Range){7, 8}, 1, &box));
}
END_TEST

Suite *test_suite(void) {
  Suite *suite = suite_create("narrow");
  TCase *cases = tcase_create("points");
  tcase_add_test(cases, no_point_that_touches_the_region_is_lost);
  tcase_add_test(cases, one_term_is_narrowed_exactly);
  suite_add_tcase(suite, cases);
  return suite;
}
