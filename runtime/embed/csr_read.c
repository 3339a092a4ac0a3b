// Reading a matrix into an application's CSR arrays.
#include "runtime/embed/csr.h"
#include "runtime/plan/move.h"
#include "runtime/sparse/packed.h"

#include <inttypes.h>
#include <string.h>

static const double READ_ENTRY_SECONDS = 2e-9;

typedef struct {
  int indexing;
  void *starts, *columns, *values; ///< `starts` is NULL to count only.
  int64_t count;
  const Buffer *from;
  Range rows;
} Extraction;

static void put_index(void *array, bool wide, int64_t k, int64_t index) {
  if (wide)
    ((int64_t *)array)[k] = index;
  else
    ((int32_t *)array)[k] = (int32_t)index;
}

// `positions` has one for each row and one more, or is NULL if there are no entries.
static void write_starts(const Extraction *out, const int64_t *positions) {
  int from = (out->indexing & STAG_CSR_FROM_ONE) != 0;
  for (int64_t row = 0; out->starts && row <= range_length(out->rows); row++)
    put_index(out->starts, out->indexing & STAG_CSR_STARTS_INT64, row,
              from + (positions ? positions[row] - positions[0] : 0));
}

static bool extract(const Job *job, int part, Worker *worker, Failure *failure) {
  (void)part;
  (void)worker;
  Extraction *out = *(Extraction **)job->payload;
  if (packed_count(out->from) == 0)
    return true;
  stag_level_data levels[2];
  const char *values = packed_view(out->from, levels).values;
  const int64_t *positions = levels[1].positions + (out->rows.lo - levels[0].first);
  out->count = positions[range_length(out->rows)] - positions[0];
  if (!out->starts || out->count == 0)
    return true;
  int from = (out->indexing & STAG_CSR_FROM_ONE) != 0;
  failure->status = STAG_USAGE;
  if (!out->columns || !out->values)
    return problem_set(&failure->problem, "the columns or the values are NULL");
  if (!(out->indexing & STAG_CSR_STARTS_INT64) && out->count + from > INT32_MAX)
    return problem_set(&failure->problem, "%" PRId64 " entries need starts of 64 bits", out->count);
  write_starts(out, positions);
  for (int64_t e = 0; e < out->count; e++)
    put_index(out->columns, out->indexing & STAG_CSR_COLUMNS_INT64, e,
              (int64_t)levels[1].coordinates[positions[0] + e] + from);
  size_t size = out->from->element_bytes;
  memcpy(out->values, values + ((size_t)positions[0] * size), (size_t)out->count * size);
  return true;
}

// The rows that counting has brought stay for the reading that follows it.
static void add_extraction(stag_context *context, Version *version, const stag_layout *layout,
                           Extraction *out) {
  static const JobType EXTRACT = {.name = "copy", .run = extract};
  context_begin(context, 0);
  context_hold(context, version);
  context->saving = true;
  for (int r = 0; r < context->ranks; r++) {
    Range box[2];
    layout_box(layout, r, box);
    Buffer *from =
        box_is_empty(2, box) ? NULL : move_fetch_as(context, version, box, box, r, &CSR_FORMAT);
    if (!from)
      continue;
    out->from = from;
    Job *job = job_new_work(&EXTRACT, sizeof out);
    *(Extraction **)job->payload = out;
    job->seconds = version_entries(version, box) * READ_ENTRY_SECONDS;
    job_use(job, from, false);
    context_add(context, job);
  }
  context_end(context);
}

static bool run_extraction(Request *request, const Source *source, const stag_layout *layout,
                           Extraction *out) {
  const Version *resident = source->tensor->version;
  Version *version = source_read_version(
      request, source, resident && resident->format ? resident->format : &CSR_FORMAT);
  out->rows = (Range){layout->mine[0].first, layout->mine[0].first + layout->mine[0].count};
  if (version)
    add_extraction(request->context, version, layout, out);
  if (!request_succeeds(request))
    return false;
  if (out->count == 0)
    write_starts(out, NULL);
  return true;
}

stag_status stag_tensor_count(stag_context *context, const stag_tensor *tensor,
                              const stag_layout *layout, int64_t *count) {
  Request request = {.context = context, .function = __func__};
  if (request_begin_making(&request, count) != STAG_OK)
    return STAG_USAGE;
  Source source;
  if (source_check_reading(&request, tensor, layout, stag_tensor_type(tensor), &source))
    csr_check(&request, layout, STAG_CSR_INT64);
  Extraction out = {0};
  if (request_agree(&request) && run_extraction(&request, &source, layout, &out))
    *count = out.count;
  return request_end(&request);
}

stag_status stag_tensor_read_csr(stag_context *context, const stag_tensor *tensor,
                                 const stag_layout *layout, stag_type type, int indexing,
                                 void *starts, void *columns, void *values) {
  Request request = {.context = context, .function = __func__};
  if (request_begin(&request) != STAG_OK)
    return STAG_USAGE;
  Source source;
  if (source_check_reading(&request, tensor, layout, type, &source) &&
      csr_check(&request, layout, indexing)) {
    if (!starts && layout->mine[0].count > 0)
      request_object(&request, "the starts are NULL");
    if (!(indexing & STAG_CSR_COLUMNS_INT64) && layout->shape[1] > INT32_MAX)
      request_object(&request, "%" PRId64 " columns need indices of 64 bits", layout->shape[1]);
  }
  Extraction out = {.indexing = indexing, .starts = starts, .columns = columns, .values = values};
  if (request_agree(&request))
    run_extraction(&request, &source, layout, &out);
  return request_end(&request);
}
