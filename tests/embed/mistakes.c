// Wrong arguments, mostly on the last rank alone. Every rank hears of each, and carries on.
#include "host.h"

#include "affine.h"
#include "product.h"

#define USAGE(call, text) REFUSED(call, STAG_USAGE, text)

static void test_layouts(const Host *host, bool last) {
  stag_context *context = host->context;
  stag_layout *layout = NULL;
  const int64_t shape[] = {4, 4};
  USAGE(stag_layout_whole(NULL, 2, shape, &layout), "the context is NULL");
  USAGE(stag_layout_whole(context, 2, shape, last ? NULL : &layout), "place for the result");
  USAGE(stag_layout_whole(context, last ? 65 : 2, shape, &layout), "0 to 64 modes, not 65");
  USAGE(stag_layout_rows(context, 2, last ? NULL : shape, &layout), "local shape is NULL");
  USAGE(stag_layout_rows(context, 1, (int64_t[]){last ? -1 : 1}, &layout), "is -1");
  USAGE(stag_layout_boxes(context, 2, shape, (int64_t[]){0, last}, shape, &layout), "ends at 5");
  int descriptor[] = {1, 0, 40, 4, 2, 2, 0, 0, last ? 1 : 40};
  USAGE(stag_layout_block_cyclic(context, descriptor, host->ranks, 1, host->rank, 0, &layout),
        "leading dimension is 1");
  descriptor[8] = 40;
  USAGE(stag_layout_block_cyclic(context, descriptor, host->ranks, 2, host->rank, 0, &layout),
        "are in a grid of");
  if (host->ranks == 1)
    return;
  USAGE(stag_layout_block_cyclic(context, descriptor, host->ranks, 1, 0, 0, &layout), "two ranks");
  descriptor[4] += last;
  USAGE(stag_layout_block_cyclic(context, descriptor, host->ranks, 1, host->rank, 0, &layout),
        "disagree on the descriptor");
  USAGE(stag_layout_rows(context, 2, (int64_t[]){1, 3 + last}, &layout), "shape of a row");
  USAGE((last ? stag_layout_rows : stag_layout_whole)(context, 2, shape, &layout), "function");
  EXPECT(!layout);
}

static void test_tensors(const Host *host, bool last, const stag_tensor *a) {
  stag_context *context = host->context;
  double data[16] = {0};
  stag_layout *layout = NULL;
  stag_tensor *t = NULL;
  OK(stag_layout_whole(context, 2, (int64_t[]){4, 4}, &layout));
  USAGE(stag_tensor_wrap(context, layout, STAG_F64, last ? NULL : data, NULL, &t), "data is NULL");
  USAGE(stag_tensor_wrap(context, last ? NULL : layout, STAG_F64, data, NULL, &t),
        "layout is NULL");
  USAGE(stag_tensor_wrap(context, layout, STAG_F64, data, (int64_t[]){last ? INT64_MIN : 4, 1}, &t),
        "beyond any memory");
  USAGE(stag_tensor_wrap_csr(context, layout, STAG_F64, last ? 8 : 0, data, data, data, &t),
        "8 is no combination");
  USAGE(stag_tensor_read(context, a, layout, STAG_F64, data, NULL),
        "(9, 8), and the layout (4, 4)");
  OK(stag_tensor_wrap(context, layout, STAG_F32, data, NULL, &t));
  USAGE(stag_tensor_read(context, t, layout, STAG_F64, data, NULL), "Float, not Double");
  USAGE(stag_tensor_read(context, t, layout, STAG_F32, data, (int64_t[]){last ? 3 : 4, 1}),
        "overlap");
  USAGE(product_run(context, a, last ? t : a, NULL), "B has elements of type Float");
  stag_tensor_release(t);
  data[15] = last;
  OK(stag_tensor_wrap(context, layout, STAG_F64, data, NULL, &t));
  if (host->ranks > 1) {
    USAGE(product_run(context, t, t, NULL), "the ranks disagree on the entries of A");
    USAGE(product_run(context, a, last ? t : a, NULL), "tensor given as B");
  }
  stag_tensor_release(t);
  stag_layout_release(layout);
}

static void test_calls(const Host *host, bool last, const stag_tensor *a) {
  stag_context *context = host->context;
  USAGE(product_run(context, a, last ? NULL : a, NULL), "B is NULL");
  REFUSED(product_run(context, a, a, NULL), STAG_FAILED,
          "product.tsl:2: mode 0 of B has length 9, and the program wants 8");
  if (host->ranks == 1)
    return;
  USAGE(affine_run(context, last, NULL, a, NULL, NULL, NULL, NULL), "parameter shift");
  USAGE(last ? product_run(context, a, a, NULL)
             : affine_run(context, 0, NULL, a, NULL, NULL, NULL, NULL),
        "function that is called");
  stag_context_set_seed(context, last);
  USAGE(affine_run(context, 0, NULL, a, NULL, NULL, NULL, NULL), "seed");
  stag_context_set_seed(context, 0);
}

static void test_options(const Host *host, bool last) {
  Host wrong = *host;
  stag_context *context = NULL;
  wrong.options.threads = last ? -1 : 1;
  USAGE(open_context(&wrong, &context), "threads must be from 0");
  wrong.options = (stag_options){.size = last ? 0 : sizeof(stag_options)};
  USAGE(open_context(&wrong, &context), "STAG_OPTIONS_INIT");
  wrong.options = (stag_options){.size = sizeof(stag_options), .machine = "missing.json"};
  REFUSED(open_context(&wrong, &context), STAG_FAILED, "missing.json");
  wrong.options = (stag_options){.size = sizeof(stag_options), .block = 1 + last};
  if (host->ranks > 1)
    USAGE(open_context(&wrong, &context), "option block");
  EXPECT(!context);
  struct {
    stag_options known;
    int64_t later;
  } grown = {{.size = sizeof grown}, 1};
  USAGE(stag_context_create_local(&grown.known, &context), "does not have");
  grown.later = 0;
  OK(stag_context_create_local(&grown.known, &context));
  stag_context_destroy(context);
}

// Ranks release at different times, as they would under a garbage collector.
static void test_releasing(const Host *host, bool last, const stag_tensor *a) {
  stag_tensor *t[2] = {0};
  OK(affine_run(host->context, 0, NULL, a, &t[0], &t[1], NULL, NULL));
  stag_tensor_release(t[last]);
  expect_affine(host, a, 1, 0);
  stag_tensor_release(t[!last]);
  expect_affine(host, a, 1, 0);
}

void test_mistakes(Host *host) {
  bool last = host->rank == host->ranks - 1;
  stag_tensor *a = wrap_rows(host, 9, 8);
  test_layouts(host, last);
  test_tensors(host, last, a);
  test_calls(host, last, a);
  test_options(host, last);
  test_releasing(host, last, a);
  stag_tensor_release(a);
}
