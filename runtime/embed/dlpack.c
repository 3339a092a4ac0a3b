// DLPack's tensors, in the CPU's memory.
#include "runtime/embed/tensor.h"

#include <dlpack/dlpack.h>
#include <stdlib.h>
#include <string.h>

// Later releases of DLPack call this kDLBool.
enum { DLPACK_BOOLEAN = 6, DLPACK_ALIGNMENT = 256 };

static const DLDataType DLPACK_TYPES[] = {
    [STAG_BOOL] = {DLPACK_BOOLEAN, 8, 1}, [STAG_I64] = {kDLInt, 64, 1},
    [STAG_F32] = {kDLFloat, 32, 1},       [STAG_F64] = {kDLFloat, 64, 1},
    [STAG_C64] = {kDLComplex, 64, 1},     [STAG_C128] = {kDLComplex, 128, 1}};

static bool check_part(Request *request, const DLManagedTensor *part, stag_type *type) {
  if (!part)
    return request_object(request, "the DLPack tensor is NULL");
  const DLTensor *tensor = &part->dl_tensor;
  DLDeviceType device = tensor->device.device_type;
  if (device != kDLCPU && device != kDLCUDAHost && device != kDLROCMHost)
    return request_object(request, "the DLPack tensor is on a device of type %d, not the CPU",
                          (int)device);
  for (int known = STAG_BOOL; known <= STAG_C128; known++)
    if (memcmp(&DLPACK_TYPES[known], &tensor->dtype, sizeof tensor->dtype) == 0) {
      *type = (stag_type)known;
      return layout_check_shape(request, tensor->ndim, tensor->shape, "DLPack tensor's shape");
    }
  return request_object(request, "TSL has no elements of DLPack's code %d with %d bits in %d lanes",
                        tensor->dtype.code, tensor->dtype.bits, tensor->dtype.lanes);
}

static void local_shape(const stag_layout *layout, int64_t *shape) {
  for (int m = 0; m < layout->rank; m++)
    shape[m] = layout->mine[m].count;
}

static void check_fit(Request *request, const stag_layout *layout, const DLTensor *tensor) {
  int64_t shape[STAG_MAX_RANK];
  local_shape(layout, shape);
  if (tensor->ndim != layout->rank ||
      (tensor->ndim > 0 && memcmp(shape, tensor->shape, (size_t)tensor->ndim * sizeof *shape) != 0))
    request_object(request, "the DLPack tensor has shape %s, and the layout's part %s",
                   layout_shape_text(request->context, tensor->ndim, tensor->shape),
                   layout_shape_text(request->context, layout->rank, shape));
}

static void call_deleter(void *owner) {
  DLManagedTensor *part = owner;
  if (part->deleter)
    part->deleter(part);
}

static stag_tensor *wrap_part(Request *request, const stag_layout *layout, stag_type type,
                              const DLTensor *part) {
  stag_layout *whole = layout ? NULL : layout_new_whole(request->context, part->ndim, part->shape);
  layout = layout ? layout : whole;
  int64_t strides[STAG_MAX_RANK];
  layout_row_major(layout, strides);
  stag_tensor *tensor = tensor_wrap_dense(
      request, layout, type, part->data ? (char *)part->data + part->byte_offset : NULL,
      part->strides ? part->strides : strides);
  stag_layout_release(whole);
  return tensor;
}

stag_status stag_tensor_from_dlpack(stag_context *context, const stag_layout *layout,
                                    struct DLManagedTensor *part, stag_tensor **out) {
  Request request = {.context = context, .function = __func__};
  if (tensor_begin_making(&request, out) != STAG_OK)
    return STAG_USAGE;
  stag_type type = STAG_F64;
  request_claim(&request, layout != NULL, "layout", NULL);
  if (check_part(&request, part, &type)) {
    if (!layout)
      layout_claim_shape(&request, part->dl_tensor.ndim, part->dl_tensor.shape, "shape");
    else if (layout_check(&request, layout))
      check_fit(&request, layout, &part->dl_tensor);
  }
  stag_tensor *tensor =
      request_agree(&request) ? wrap_part(&request, layout, type, &part->dl_tensor) : NULL;
  if (tensor) {
    tensor->dispose = call_deleter;
    tensor->owner = part;
    *out = tensor;
  }
  return request_end(&request);
}

static void free_part(DLManagedTensor *part) {
  if (part)
    free(part->dl_tensor.data);
  free(part);
}

// Notes a failure, and returns NULL, if there is no room.
static DLManagedTensor *new_part(stag_context *context, const stag_layout *layout, stag_type type) {
  DLManagedTensor *part = must_allocate(1, sizeof *part + (2 * sizeof(int64_t) * layout->rank));
  DLTensor *tensor = &part->dl_tensor;
  *tensor = (DLTensor){.device = {kDLCPU, 0},
                       .ndim = layout->rank,
                       .dtype = DLPACK_TYPES[type],
                       .shape = (int64_t *)(part + 1),
                       .strides = (int64_t *)(part + 1) + layout->rank};
  part->deleter = free_part;
  local_shape(layout, tensor->shape);
  layout_row_major(layout, tensor->strides);
  Range box[STAG_MAX_RANK];
  layout_local_box(layout, box);
  size_t bytes = 0;
  if (!__builtin_mul_overflow(box_size(layout->rank, box), tensor->dtype.bits / 8, &bytes) &&
      posix_memalign(&tensor->data, DLPACK_ALIGNMENT, bytes > 0 ? bytes : 1) == 0)
    return part;
  Problem problem;
  problem_set(&problem, "out of memory: cannot allocate a tensor of shape %s",
              layout_shape_text(context, layout->rank, tensor->shape));
  context_note_failure(context, STAG_FAILED, &problem);
  free(part);
  return NULL;
}

static DLManagedTensor *read_part(Request *request, const Source *source,
                                  const stag_layout *layout) {
  const stag_tensor *tensor = source->tensor;
  stag_layout *whole =
      layout ? NULL : layout_new_whole(request->context, tensor->rank, tensor->shape);
  layout = layout ? layout : whole;
  DLManagedTensor *part = new_part(request->context, layout, stag_tensor_type(tensor));
  bool read = request_succeeds(request) && part &&
              source_read(request, source, layout, part->dl_tensor.data, part->dl_tensor.strides);
  stag_layout_release(whole);
  if (read)
    return part;
  free_part(part);
  return NULL;
}

stag_status stag_tensor_to_dlpack(stag_context *context, const stag_tensor *tensor,
                                  const stag_layout *layout, struct DLManagedTensor **out) {
  Request request = {.context = context, .function = __func__};
  if (out)
    *out = NULL;
  if (request_begin_making(&request, out) != STAG_OK)
    return STAG_USAGE;
  Source source;
  request_claim(&request, layout != NULL, "layout", NULL);
  if (layout)
    source_check_reading(&request, tensor, layout, stag_tensor_type(tensor), &source);
  else
    source_check(&request, tensor, "the tensor", &source);
  if (request_agree(&request) && out)
    *out = read_part(&request, &source, layout);
  return request_end(&request);
}
