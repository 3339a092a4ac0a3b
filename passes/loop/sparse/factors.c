// Gathers a sparse tensor's contraction with several dense factors into one nest of one sum, which
// its kernel can factor (codegen/sparse/factor.h). What the program would store on the way is then
// never made: the Khatri-Rao product of the factors, or the steps of a chain of products.
#include "passes/loop/explain.h"
#include "passes/loop/outline/shorthand.h"
#include "passes/loop/sparse/sparse.h"
#include "passes/loop/sparse/sum.h"

enum { FEWEST_FACTORS = 3, LONGEST_CHAIN = 16 };

static bool gathers(const IrExpr *expr) {
  for (int k = 0; k < expr->arg_count; k++)
    if (expr->op == IR_LOAD ? ir_expr_has_load(expr->args[k]) : gathers(expr->args[k]))
      return true;
  return false;
}

static bool is_flat(const IrBlock *body) {
  const IrStmt *first = body->items[0];
  return body->count == 1 &&
         (first->kind == IR_IF ? is_flat(&first->branch.then) : first->kind == IR_ASSIGN);
}

/// Comprehensions and loops may have left names in the body, and a loop under the test for an
/// entry.
static void flatten_step(Sequence *sequence, int k) {
  Sum sum;
  if (!sum_at(sequence, k, &sum) || !sum.entry || is_flat(&sequence->steps[k].stmt->nest.body) ||
      gathers(sum.entry) || gathers(sum.target))
    return;
  IrNest domain = sum_domain(&sum);
  int varying = 0;
  for (int f = 0; f < sum.factors.count; f++) {
    if (gathers(sum.factors.items[f]))
      return;
    varying += nest_axes_in(&domain, sum.factors.items[f]) != 0;
  }
  if (varying >= FEWEST_FACTORS)
    sequence_set(sequence, k, sum_build(sequence->module, sequence->steps[k].stmt->span, &sum));
}

/// The only step that uses the tensor that step k makes, if it is a sum with that as the factor at
/// `place`. Otherwise -1.
static int consuming_sum(const Sequence *sequence, int k, const IrVar *tensor, Sum *sum,
                         int *place) {
  int users[SEQUENCE_MAX_USERS];
  if (sequence_users(sequence, k, tensor, users) != 1 || !sum_at(sequence, users[0], sum))
    return -1;
  *place = sum_factor_of(sum, tensor);
  return *place < 0 ? -1 : users[0];
}

/// Puts factors of another nest, at `point`, in the place of one.
static bool replace_factor(IrModule *module, Sum *sum, int place, const IrNest *nest,
                           const IrFactors *factors, const IrExpr *const *point) {
  if (sum->factors.count + factors->count > IR_MAX_FACTORS)
    return false;
  for (int k = 0; k < factors->count; k++)
    sum->factors.items[k == 0 ? place : sum->factors.count++] =
        nest_substitute(module, nest, factors->items[k], point);
  return true;
}

/// An outer product, which is larger than each of its factors.
static void unform_step(Sequence *sequence, int k) {
  IrModule *module = sequence->module;
  Formula formula;
  IrFactors factors = {0};
  if (!formula_at(sequence, k, &formula) || formula_whole_alloc(sequence, k, &formula) < 0 ||
      !ir_factors_add(module, &factors, formula.value, NULL) || factors.count < 2)
    return;
  for (int f = 0; f < factors.count; f++)
    if (bit_count(nest_axes_in(formula.nest, factors.items[f])) == formula.nest->axis_count ||
        (factors.items[f]->op != IR_LOAD && nest_axes_in(formula.nest, factors.items[f])))
      return;
  Sum sum;
  int place = 0;
  const IrVar *tensor = formula.target->var;
  int user = consuming_sum(sequence, k, tensor, &sum, &place);
  if (user < 0 || !sum.entry ||
      !sequence_keeps(sequence, k, user + 1, &sequence->steps[k].footprint))
    return;
  const IrExpr *point[STAG_MAX_RANK];
  for (int mode = 0; mode < tensor->rank; mode++)
    point[nest_axis_of(formula.nest, formula.target->args[mode])] =
        sum.factors.items[place]->args[mode];
  if (!replace_factor(module, &sum, place, formula.nest, &factors, point))
    return;
  ir_remark(module, sequence->steps[k].stmt->span,
            "fused: %s is never formed; its factors meet the entries of %s one by one",
            explain_name(module, tensor), explain_name(module, sum.entry->var));
  sequence_set(sequence, user, sum_build(module, sequence->steps[user].stmt->span, &sum));
  sequence_set(sequence, k, NULL);
}

typedef struct {
  Sequence *sequence;
  Sum whole;
  int last;                                        ///< The step that `whole` stands for.
  int allocs[LONGEST_CHAIN], nests[LONGEST_CHAIN]; ///< Of the tensors on the way there.
  int length;
  const IrExpr *poison; ///< An entry that the probes leave at zero if the later factors are finite.
  IrBlock probes;
} Chain;

/// The step that allocates the zeros into which the chain's last nest sums, or -1.
static int zeros_of_last(const Chain *chain) {
  const Sequence *sequence = chain->sequence;
  Sum last;
  if (!sum_at(sequence, chain->last, &last))
    return -1;
  IrNest domain = sum_domain(&last);
  int at = formula_covering_alloc(
      sequence, chain->last,
      &(Formula){.nest = &domain, .target = last.target, .monoid = ir_monoid(STAG_SUM)});
  const IrExpr *zero = ir_number(sequence->module, last.target->type, 0);
  return at >= 0 && ir_expr_equal(sequence->steps[at].stmt->alloc.fill, zero) ? at : -1;
}

static bool can_wait_for(const Chain *chain, int user) {
  const Sequence *sequence = chain->sequence;
  bool keeps = true;
  for (int k = 0; keeps && k <= chain->length; k++) {
    int nest = chain->nests[k];
    keeps = sequence_keeps(sequence, nest, user + 1, &sequence->steps[nest].footprint) &&
            sequence_keeps(sequence, nest, user + 1, &sequence->steps[chain->allocs[k]].footprint);
  }
  return keeps;
}

/// Rewrites `next` to take the product of `whole` for its factor at `place`. It pays if that tensor
/// is dense in two or more of the sparse one's modes, and `next` sums over one of them.
static bool absorb(IrModule *module, const Sum *whole, Sum *next, int place) {
  IrNest inner = sum_domain(whole);
  IrNest outer = sum_domain(next);
  const IrExpr *load = next->factors.items[place];
  const IrExpr *point[STAG_MAX_RANK] = {0};
  Bits seen = 0;
  Bits sparse = 0;
  for (int mode = 0; mode < load->arg_count; mode++) {
    int from = nest_axis_of(&inner, whole->target->args[mode]);
    int to = nest_axis_of(&outer, load->args[mode]);
    if (to < 0 || (seen & bit_at(to)))
      return false;
    seen |= bit_at(to);
    sparse |= (nest_axes_in(&inner, whole->entry) & bit_at(from)) ? bit_at(to) : 0;
    point[from] = load->args[mode];
  }
  if (bit_count(sparse) < 2 || !(sparse & ~nest_axes_in(&outer, next->target)) ||
      next->axis_count + whole->axis_count - load->arg_count > STAG_MAX_RANK)
    return false;
  for (int axis = 0; axis < whole->axis_count; axis++)
    if (!point[axis]) {
      IrAxis own = whole->axes[axis];
      own.var = ir_scalar_new(module, own.var->span, own.var->name, STAG_INT);
      next->axes[next->axis_count++] = own;
      point[axis] = ir_read(module, own.var);
    }
  next->entry = nest_substitute(module, &inner, whole->entry, point);
  return replace_factor(module, next, place, &inner, &whole->factors, point);
}

/// Where the sparse tensor has no entry, a dense step of the chain holds an ordinary zero, which an
/// infinite factor turns into NaN. So the steps can be joined only if those factors are finite.
static void add_probes(Chain *chain, SourceSpan span, const Sum *step, int place) {
  IrModule *module = chain->sequence->module;
  stag_element type = step->target->type;
  IrNest domain = sum_domain(step);
  IrBlock probes = {0};
  for (int f = 0; f < step->factors.count && type != STAG_INT; f++) {
    const IrExpr *factor = step->factors.items[f];
    if (f == place)
      continue;
    if (!chain->poison) {
      const IrVar *poison = ir_tensor_new(module, span, "poison", type, 0);
      ir_alloc(module, &chain->probes, span, poison, NULL, ir_number(module, type, 0));
      chain->poison = make_entry(module, span, poison, NULL);
    }
    IrAxis axes[STAG_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < step->axis_count; axis++)
      if (nest_axes_in(&domain, factor) & bit_at(axis))
        axes[count++] = step->axes[axis];
    nest_append(module, &probes, span, count, axes,
                (Formula){.target = chain->poison,
                          .value = make(module, IR_SUB, factor, factor),
                          .monoid = ir_monoid(STAG_SUM)});
  }
  const IrExpr *runs = ir_bool(module, probes.count > 0);
  for (int axis = 0; axis < step->axis_count; axis++)
    runs = make_and(module, runs, make(module, IR_LT, step->axes[axis].lo, step->axes[axis].hi));
  make_if(module, &chain->probes, span, runs, probes, (IrBlock){0});
}

static bool extend(Chain *chain) {
  const Sequence *sequence = chain->sequence;
  Sum step;
  int place = 0;
  int user = consuming_sum(sequence, chain->last, chain->whole.target->var, &step, &place);
  if (user < 0 || step.entry || chain->length == LONGEST_CHAIN)
    return false;
  chain->nests[chain->length] = chain->last;
  chain->allocs[chain->length] = zeros_of_last(chain);
  Sum whole = step;
  if (chain->allocs[chain->length] < 0 || !can_wait_for(chain, user) ||
      !absorb(sequence->module, &chain->whole, &whole, place))
    return false;
  add_probes(chain, sequence->steps[user].stmt->span, &step, place);
  chain->whole = whole;
  chain->last = user;
  chain->length++;
  return true;
}

static void chain_step(Sequence *sequence, int k) {
  IrModule *module = sequence->module;
  Chain chain = {.sequence = sequence, .last = k};
  if (!sum_at(sequence, k, &chain.whole) || !chain.whole.entry)
    return;
  while (extend(&chain))
    continue;
  if (chain.length == 0)
    return;
  IrBlock as_written = {0};
  for (int n = 0; n < chain.length; n++) {
    const IrStmt *alloc = sequence->steps[chain.allocs[n]].stmt;
    ir_remark(module, alloc->span, "fused: %s is never formed%s",
              explain_name(module, alloc->alloc.tensor),
              chain.poison ? ", unless a later factor holds NaN or an infinity" : "");
    ir_push(module, &as_written, sequence->steps[chain.allocs[n]].stmt);
    ir_push(module, &as_written, sequence->steps[chain.nests[n]].stmt);
    sequence_set(sequence, chain.allocs[n], NULL);
    sequence_set(sequence, chain.nests[n], NULL);
  }
  IrStmt *last = sequence->steps[chain.last].stmt;
  ir_push(module, &as_written, last);
  const IrExpr *finite = ir_bool(module, true);
  if (chain.poison)
    finite =
        make(module, IR_EQ, make_scalar(module, &chain.probes, last->span, "poison", chain.poison),
             ir_number(module, chain.poison->type, 0));
  make_if(module, &chain.probes, last->span, finite,
          block_of(module, sum_build(module, last->span, &chain.whole)), as_written);
  sequence_expand(sequence, chain.last, NULL, chain.probes);
}

void pass_factors(IrModule *module) {
  bool has_sparse = false;
  for (int id = 0; id < module->var_count; id++)
    has_sparse |= module->vars[id]->format != NULL;
  if (!has_sparse)
    return;
  sequences_rewrite_backwards(module, unform_step);
  sequences_rewrite_forwards(module, flatten_step);
  sequences_rewrite_forwards(module, chain_step);
}
