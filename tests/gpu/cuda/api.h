// The part of the CUDA driver API that the stand-in libcuda.so.1 has, declared here so that it
// builds without the CUDA Toolkit. tests/e2e/test_gpu_driver.py compares it with cuda.h.
#pragma once

#include <stddef.h>

typedef struct CUctx_st Context;
typedef struct CUstream_st Stream;
typedef struct CUevent_st Event;
typedef struct CUmod_st Module;
typedef struct CUfunc_st Entry;
typedef unsigned long long DevicePointer;

// Compatible with CUresult and the other enumerations, which compilers make unsigned.
typedef unsigned Status;

// Each is named as in cuda.h, with SIM for CUDA or CU.
enum {
  SIM_SUCCESS = 0,
  SIM_ERROR_INVALID_VALUE = 1,
  SIM_ERROR_OUT_OF_MEMORY = 2,
  SIM_ERROR_NOT_INITIALIZED = 3,
  SIM_ERROR_NO_DEVICE = 100,
  SIM_ERROR_INVALID_DEVICE = 101,
  SIM_ERROR_INVALID_CONTEXT = 201,
  SIM_ERROR_INVALID_PTX = 218,
  SIM_ERROR_INVALID_HANDLE = 400,
  SIM_ERROR_NOT_FOUND = 500,
  SIM_ERROR_ILLEGAL_ADDRESS = 700,
  SIM_ERROR_LAUNCH_FAILED = 719,
  SIM_ERROR_UNKNOWN = 999,

  SIM_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
  SIM_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
  SIM_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
  SIM_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
  SIM_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
  SIM_MEMORYTYPE_DEVICE = 2,
  SIM_STREAM_NON_BLOCKING = 1,
};

#ifdef CUDA_VERSION
typedef CUDA_MEMCPY2D RowsArgument;
#else
typedef struct Rows RowsArgument;
#endif

/// CUDA_MEMCPY2D, which has the same members for its source and its destination.
typedef struct Rows {
  struct RowsEnd {
    size_t x, y;
    unsigned memory;
    void *host;
    DevicePointer device;
    void *array;
    size_t pitch;
  } from, to;
  size_t width, height;
} Rows;

#pragma GCC visibility push(default)

Status cuInit(unsigned flags);
Status cuGetErrorString(Status status, const char **text);
Status cuDeviceGetCount(int *count);
Status cuDeviceGet(int *device, int ordinal);
Status cuDeviceGetName(char *name, int room, int device);
Status cuDeviceGetAttribute(int *value, unsigned attribute, int device);
Status cuDevicePrimaryCtxRetain(Context **context, int device);
Status cuDevicePrimaryCtxRelease_v2(int device);
Status cuCtxGetCurrent(Context **context);
Status cuCtxSetCurrent(Context *context);

Status cuMemGetInfo_v2(size_t *spare, size_t *total);
Status cuMemAlloc_v2(DevicePointer *address, size_t bytes);
Status cuMemFree_v2(DevicePointer address);
Status cuMemHostAlloc(void **memory, size_t bytes, unsigned flags);
Status cuMemFreeHost(void *memory);
Status cuMemcpyHtoDAsync_v2(DevicePointer to, const void *from, size_t bytes, Stream *stream);
Status cuMemcpyDtoHAsync_v2(void *to, DevicePointer from, size_t bytes, Stream *stream);
Status cuMemcpyDtoDAsync_v2(DevicePointer to, DevicePointer from, size_t bytes, Stream *stream);
Status cuMemcpy2DAsync_v2(const RowsArgument *description, Stream *stream);
Status cuMemsetD8Async(DevicePointer to, unsigned char value, size_t count, Stream *stream);
Status cuMemsetD32Async(DevicePointer to, unsigned value, size_t count, Stream *stream);

Status cuStreamCreate(Stream **stream, unsigned flags);
Status cuStreamDestroy_v2(Stream *stream);
Status cuStreamSynchronize(Stream *stream);
Status cuStreamWaitEvent(Stream *stream, Event *event, unsigned flags);
Status cuEventCreate(Event **event, unsigned flags);
Status cuEventDestroy_v2(Event *event);
Status cuEventRecord(Event *event, Stream *stream);
Status cuEventSynchronize(Event *event);

Status cuModuleLoadData(Module **module, const void *image);
Status cuModuleUnload(Module *module);
Status cuModuleGetFunction(Entry **entry, Module *module, const char *name);
Status cuFuncSetAttribute(Entry *entry, unsigned attribute, int value);
Status cuLaunchKernel(Entry *entry, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                      Stream *stream, void **parameters, void **extra);

/// Not CUDA's. Returns the first finding since the last call, or "", and forgives it: a process
/// that ends with a finding has the exit status SIMULATOR_EXIT_STATUS, whatever it made of the
/// error.
const char *gpu_sim_take_finding(void);
enum { SIMULATOR_EXIT_STATUS = 86 };

#pragma GCC visibility pop
