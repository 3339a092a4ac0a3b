#include "runtime/exchange/exchange.h"

#include "passes/schedule/offload.h"
#include "runtime/exchange/driven.h"
#include "runtime/exchange/grid.h"
#include "runtime/exchange/inspect.h"
#include "runtime/exchange/rows.h"
#include "runtime/plan/task.h"

// Fewer ranks have no grid that cuts both modes.
enum { FEWEST_GRID_RANKS = 4 };

/// How a statement fits the method. The matrix is its first operand.
typedef struct {
  int axes[SIDE_COUNT];
  Side *sides; ///< For each operand; SIDE_COUNT if it goes with neither.
  int *modes;  ///< The mode that its side's axis indexes.
  Layout layout;
} Form;

// Rows and columns will be renumbered, so the kernel must use them only to address its operands.
static bool match_matrix(const Statement *statement, Form *form) {
  const Operand *matrix = statement->operands;
  int axes[STAG_MAX_RANK];
  if (!driven_axes(statement, axes) || matrix->rank != 2 || matrix->format->level_count != 2 ||
      matrix->tensor->format->level_count != 2)
    return false;
  for (int side = 0; side < SIDE_COUNT; side++) {
    int mode = matrix->format->levels[side].mode;
    form->axes[side] = axes[mode];
    if (!axes_have(statement->anonymous, axes[mode]) || matrix->bounds[mode].hi < 2)
      return false;
  }
  return true;
}

static bool match_operand(const Statement *statement, int o, Form *form) {
  const Operand *operand = &statement->operands[o];
  form->sides[o] = SIDE_COUNT;
  for (int m = 0; m < operand->rank; m++)
    for (int t = 0; t < operand->indices[m].term_count; t++)
      for (int side = 0; side < SIDE_COUNT; side++) {
        if (operand->indices[m].terms[t].axis != form->axes[side])
          continue;
        if (form->sides[o] != SIDE_COUNT || driven_axis(statement, operand, m) < 0)
          return false;
        form->sides[o] = (Side)side;
        form->modes[o] = m;
      }
  Range region[STAG_MAX_RANK];
  if (operand->format || !operand_region(operand, statement->domain, region))
    return false;
  return operand->use == STAG_READ ||
         (operand->use == STAG_REDUCE && form->sides[o] != SIDE_COUNT &&
          !operand->tensor->replicated);
}

// The side along which the matrix's blocks are not cut. A square one's goes as the other does,
// since its result is often its next operand.
static Division divide_uncut(stag_context *context, const Statement *statement, const Form *form,
                             Side side, Side cut) {
  Range whole = statement->domain[form->axes[side]];
  if (whole.hi == statement->domain[form->axes[cut]].hi)
    return form->layout.sides[cut];
  Division division;
  for (int o = 1; o < statement->operand_count; o++)
    if (form->sides[o] == side && driven_division(context, statement->operands[o].tensor,
                                                  form->modes[o], whole.hi, &division))
      return division;
  int64_t *starts = ARENA_ARRAY(&context->arena, int64_t, context->ranks + 1);
  for (int rank = 0; rank < context->ranks; rank++)
    starts[rank + 1] = range_part(whole, rank, context->ranks).hi;
  return (Division){context->ranks, starts};
}

// The baseline sends only rows of operands that are read: each entry is computed with its result.
static SplitRule choose_rule(const stag_context *context, const Statement *statement,
                             const Form *form) {
  if (context->options->exchange != EXCHANGE_ROWS)
    return SPLIT_COVER;
  for (int o = 1; o < statement->operand_count; o++)
    if (statement->operands[o].use == STAG_REDUCE && form->sides[o] == SIDE_ROWS)
      return SPLIT_AT_HOME;
  return SPLIT_AWAY;
}

static bool match(stag_context *context, const Statement *statement, Form *form) {
  ExchangeChoice choice = context->options->exchange;
  if (context->ranks == 1 || choice == EXCHANGE_FULL || choice == EXCHANGE_GRID ||
      !match_matrix(statement, form))
    return false;
  form->sides = ARENA_ARRAY(&context->arena, Side, statement->operand_count);
  form->modes = ARENA_ARRAY(&context->arena, int, statement->operand_count);
  bool used[SIDE_COUNT + 1] = {0};
  for (int o = 1; o < statement->operand_count; o++) {
    if (!match_operand(statement, o, form))
      return false;
    used[form->sides[o]] = true;
  }
  if (!used[SIDE_ROWS] || !used[SIDE_COLUMNS])
    return false;
  const Operand *matrix = statement->operands;
  int outer = matrix->tensor->format->levels[0].mode;
  Side cut = outer == matrix->format->levels[SIDE_ROWS].mode ? SIDE_ROWS : SIDE_COLUMNS;
  Side uncut = cut == SIDE_ROWS ? SIDE_COLUMNS : SIDE_ROWS;
  if (!driven_division(context, matrix->tensor, outer, matrix->bounds[outer].hi,
                       &form->layout.sides[cut]))
    return false;
  form->layout.format = matrix->format;
  form->layout.sides[uncut] = divide_uncut(context, statement, form, uncut, cut);
  form->layout.rule = choose_rule(context, statement, form);
  return true;
}

static double bytes_around(const Statement *statement, const Form *form) {
  double bytes = 0;
  for (int o = 1; o < statement->operand_count; o++)
    if (form->sides[o] == SIDE_COLUMNS)
      bytes += operand_bytes(&statement->operands[o], statement->domain);
  return bytes;
}

bool exchange_applies(stag_context *context, const Statement *statement) {
  Form form;
  return match(context, statement, &form) || grid_applies(context, statement);
}

typedef struct {
  stag_context *context;
  Launch *launch;
  Exchange *exchange;
  const Form *form;
  Tiling tilings[SIDE_COUNT]; ///< A tile for each rank that owns any of the side.
  Carriage *carriages;        ///< For each operand. Those of neither side have only an owned store.
  Result **results;
} Run;

// The same kernel over one piece, as if that were the matrix. `numbered` is its side that is not
// this rank's own, or SIDE_COUNT.
static void add_piece(const Run *run, PieceKind kind, Side numbered) {
  stag_context *context = run->context;
  Buffer *matrix = run->exchange->pieces[kind];
  if (!matrix)
    return;
  size_t count = (size_t)run->launch->statement.operand_count;
  Buffer **buffers = ARENA_ARRAY(&context->arena, Buffer *, count);
  buffers[0] = matrix;
  for (size_t o = 1; o < count; o++)
    buffers[o] =
        run->carriages[o]
            .stores[numbered != SIDE_COUNT && run->form->sides[o] == numbered ? STORE_WANTED
                                                                              : STORE_OWNED];
  driven_add_task(context, run->launch, matrix->box, run->exchange->entries[kind], buffers);
}

static void return_side(const Run *run, Side side) {
  for (int o = 1; o < run->launch->statement.operand_count; o++)
    if (run->results[o] && run->form->sides[o] == side)
      rows_return(run->context, &run->carriages[o]);
}

static void start_carriage(Run *run, int o) {
  const Statement *statement = &run->launch->statement;
  Carriage *carriage = &run->carriages[o];
  Side side = run->form->sides[o];
  carriage->launch = run->launch;
  carriage->passage = side == SIDE_COUNT ? NULL : run->exchange->passages[side];
  carriage->operand = &statement->operands[o];
  carriage->mode = run->form->modes[o];
  operand_region(carriage->operand, statement->domain, carriage->region);
  for (int place = 0; place < SIDE_COUNT; place++)
    if (side == (Side)place || side == SIDE_COUNT) {
      Buffer *placed = driven_place(run->context, run->launch, carriage->operand,
                                    &run->tilings[place], &run->results[o]);
      carriage->stores[STORE_OWNED] = placed ? placed : carriage->stores[STORE_OWNED];
    }
  if (run->results[o])
    rows_clear(run->context, carriage);
  else if (side != SIDE_COUNT)
    rows_fetch(run->context, carriage);
}

// Work for other ranks comes first and the local piece next, so that it hides the transfers.
static void run_exchange(Run *run) {
  stag_context *context = run->context;
  const Statement *statement = &run->launch->statement;
  for (int side = 0; side < SIDE_COUNT; side++)
    run->tilings[side] =
        driven_tiling(context, statement, run->form->axes[side],
                      division_ranges(&context->arena, run->form->layout.sides[side]));
  bool returns_columns = false;
  for (int o = 1; o < statement->operand_count; o++) {
    start_carriage(run, o);
    returns_columns |= run->results[o] && run->form->sides[o] == SIDE_COLUMNS;
  }
  Side first = returns_columns ? SIDE_COLUMNS : SIDE_ROWS;
  Side second = returns_columns ? SIDE_ROWS : SIDE_COLUMNS;
  add_piece(run, first == SIDE_ROWS ? PIECE_GUEST : PIECE_HOME, first);
  return_side(run, first);
  add_piece(run, PIECE_LOCAL, SIDE_COUNT);
  add_piece(run, second == SIDE_ROWS ? PIECE_GUEST : PIECE_HOME, second);
  return_side(run, second);
  const Tiling *rows = &run->tilings[SIDE_ROWS];
  for (const Tile *tile = rows->tiles; tile < rows->tiles + rows->tile_count; tile++)
    task_count(context, statement, &(Task){tile, tile->box, 1});
  for (int o = 1; o < statement->operand_count; o++)
    rows_finish(context, &run->carriages[o]);
  offload_note(statement);
  for (int o = 1; o < statement->operand_count; o++)
    if (run->results[o])
      result_finish(context, run->results[o]);
}

// A cover may send far more than a grid that cuts both modes, or leave the ranks less even. Finding
// out is worth it for a matrix that stays.
static bool grid_takes_over(stag_context *context, Launch *launch, const Exchange *exchange) {
  return context->options->exchange == EXCHANGE_AUTO && context->ranks >= FEWEST_GRID_RANKS &&
         context->scheduler.machine.block == 0 && launch->statement.operands[0].tensor->from_file &&
         grid_plan_if_faster(context, launch, exchange->rows, exchange->fullest);
}

bool exchange_plan(stag_context *context, Launch *launch) {
  const Statement *statement = &launch->statement;
  Form form;
  if (!match(context, statement, &form))
    return grid_plan(context, launch);
  Version *matrix = statement->operands[0].tensor;
  Exchange *exchange = inspect_find(matrix, &form.layout);
  if (!exchange) {
    if (context->options->exchange == EXCHANGE_AUTO && grid_is_made(statement))
      return grid_plan(context, launch);
    if (!driven_is_worth_inspecting(context, matrix, bytes_around(statement, &form)))
      return false;
    exchange = inspect_matrix(context, matrix, &form.layout);
    if (exchange && grid_takes_over(context, launch, exchange)) {
      inspect_forget(matrix);
      return true;
    }
  }
  if (exchange)
    run_exchange(
        &(Run){.context = context,
               .launch = launch,
               .exchange = exchange,
               .form = &form,
               .carriages = ARENA_ARRAY(&context->arena, Carriage, statement->operand_count),
               .results = ARENA_ARRAY(&context->arena, Result *, statement->operand_count)});
  return true;
}
