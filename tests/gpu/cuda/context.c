// Devices and contexts, findings, and the settings and log that tests use. See docs/simulator.md.
#include "tests/gpu/cuda/state.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Far fewer than a GPU has, so that kernels that size their grid by it loop on small inputs too.
enum { DEFAULT_MULTIPROCESSORS = 2 };
enum { DEFAULT_CAPABILITY = 80 };
static const int64_t DEFAULT_MEMORY_BYTES = INT64_C(4) << 30;

// A driver is its process's global state.
static struct {
  pthread_mutex_t lock;
  const char *call; ///< The entry point that holds the lock.
  bool initialised;
  int device_count;
  Context contexts[MOST_DEVICES];
  long matching_calls; ///< Of the entry point that GPU_SIM_FAIL names.
  bool has_finding;
  Problem finding;
} driver = {.lock = PTHREAD_MUTEX_INITIALIZER};

static _Thread_local Context *current;

static int64_t setting(const char *name, int64_t otherwise) {
  const char *text = getenv(name);
  if (!text || !*text)
    return otherwise;
  char *end = NULL;
  int64_t value = strtoll(text, &end, 10);
  if (*end != '\0' || value < 0) {
    fprintf(stderr, "gpu-sim: %s must be a number, not '%s'\n", name, text);
    _exit(SIMULATOR_EXIT_STATUS);
  }
  return value;
}

size_t device_memory_bytes(void) {
  return (size_t)setting("GPU_SIM_MEMORY", DEFAULT_MEMORY_BYTES);
}

int device_capability(void) {
  return (int)setting("GPU_SIM_CAPABILITY", DEFAULT_CAPABILITY);
}

static void report(const char *call, const char *format, va_list arguments) {
  char what[sizeof(Problem)];
  vsnprintf(what, sizeof what, format, arguments);
  Problem finding;
  problem_set(&finding, "%s%s%s", call, *call ? ": " : "", what);
  fprintf(stderr, "gpu-sim: %s\n", finding.message);
  if (!driver.has_finding)
    driver.finding = finding;
  driver.has_finding = true;
}

Status call_refuse(Status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  report(driver.call, format, arguments);
  va_end(arguments);
  return status;
}

void context_fail(Context *context, const char *format, ...) {
  if (context->failure)
    return;
  va_list arguments;
  va_start(arguments, format);
  report("", format, arguments);
  va_end(arguments);
  context->failure = SIM_ERROR_ILLEGAL_ADDRESS;
}

const char *gpu_sim_take_finding(void) {
  bool had = driver.has_finding;
  driver.has_finding = false;
  return had ? driver.finding.message : "";
}

// GPU_SIM_FAIL is NAME[:N[:STATUS]]: call number N of that entry point fails.
static Status injected_failure(const char *name) {
  const char *wish = getenv("GPU_SIM_FAIL");
  if (!wish || strcspn(wish, ":") != strlen(name) || strncmp(wish, name, strlen(name)) != 0)
    return SIM_SUCCESS;
  char *rest = (char *)wish + strlen(name);
  long number = *rest ? strtol(rest + 1, &rest, 10) : 1;
  Status status = *rest ? (Status)strtol(rest + 1, NULL, 10) : SIM_ERROR_UNKNOWN;
  return ++driver.matching_calls == number ? status : SIM_SUCCESS;
}

static Status lock_for(const char *name) {
  pthread_mutex_lock(&driver.lock);
  driver.call = name;
  return injected_failure(name);
}

static Status begin_without_context(const char *name) {
  Status status = lock_for(name);
  if (!status && !driver.initialised)
    return call_refuse(SIM_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
  return status;
}

static Status begin_on_device(const char *name, int device) {
  Status status = begin_without_context(name);
  if (!status && (device < 0 || device >= driver.device_count))
    return call_refuse(SIM_ERROR_INVALID_DEVICE, "there is no device %d", device);
  return status;
}

Status call_begin(const char *name, Context **context) {
  *context = current;
  Status status = begin_without_context(name);
  if (!current || current->references == 0)
    return status ? status : call_refuse(SIM_ERROR_INVALID_CONTEXT, "the thread has no context");
  if (status == SIM_ERROR_ILLEGAL_ADDRESS || status == SIM_ERROR_LAUNCH_FAILED)
    current->failure = status;
  return current->failure ? current->failure : status;
}

Status call_end(Status status) {
  pthread_mutex_unlock(&driver.lock);
  return status;
}

static const char *const HANDLE_NAMES[] = {"a stream", "an event", "a module", "a function",
                                           "page-locked memory"};

void *resource_new(Context *context, HandleKind kind, size_t size) {
  Resource *resource = must_allocate(1, size);
  *resource = (Resource){.kind = kind, .alive = true, .next = context->resources};
  context->resources = resource;
  return resource;
}

Status resource_check(const Context *context, const void *handle, HandleKind kind) {
  const Resource *resource = context->resources;
  while (resource && resource != handle)
    resource = resource->next;
  if (resource && resource->kind == kind && resource->alive)
    return SIM_SUCCESS;
  return call_refuse(SIM_ERROR_INVALID_HANDLE, "%p is not %s of this context%s", handle,
                     HANDLE_NAMES[kind], resource && !resource->alive ? " any more" : "");
}

Status call_begin_on(const char *name, Context **context, const void *handle, HandleKind kind) {
  Status status = call_begin(name, context);
  return status ? status : resource_check(*context, handle, kind);
}

Status cuInit(unsigned flags) {
  Status status = lock_for(__func__);
  if (status || driver.initialised)
    return call_end(status);
  int64_t count = setting("GPU_SIM_DEVICES", 1);
  if (flags != 0 || count > MOST_DEVICES)
    return call_end(call_refuse(SIM_ERROR_INVALID_VALUE, "flags, or too many devices"));
  driver.device_count = (int)count;
  driver.initialised = count > 0;
  return call_end(count > 0 ? SIM_SUCCESS : SIM_ERROR_NO_DEVICE);
}

Status cuGetErrorString(Status status, const char **text) {
  static const struct {
    Status status;
    const char *text;
  } TEXTS[] = {
      {SIM_SUCCESS, "no error"},
      {SIM_ERROR_INVALID_VALUE, "invalid argument"},
      {SIM_ERROR_OUT_OF_MEMORY, "out of memory"},
      {SIM_ERROR_NOT_INITIALIZED, "not initialised"},
      {SIM_ERROR_NO_DEVICE, "no device"},
      {SIM_ERROR_INVALID_DEVICE, "invalid device"},
      {SIM_ERROR_INVALID_CONTEXT, "invalid context"},
      {SIM_ERROR_INVALID_PTX, "invalid PTX"},
      {SIM_ERROR_INVALID_HANDLE, "invalid handle"},
      {SIM_ERROR_NOT_FOUND, "symbol not found"},
      {SIM_ERROR_ILLEGAL_ADDRESS, "illegal memory access"},
      {SIM_ERROR_LAUNCH_FAILED, "launch failed"},
      {SIM_ERROR_UNKNOWN, "unknown error"},
  };
  *text = NULL;
  for (size_t t = 0; t < sizeof TEXTS / sizeof *TEXTS; t++)
    if (TEXTS[t].status == status)
      *text = TEXTS[t].text;
  return *text ? SIM_SUCCESS : SIM_ERROR_INVALID_VALUE;
}

Status cuDeviceGetCount(int *count) {
  Status status = begin_without_context(__func__);
  if (!status)
    *count = driver.device_count;
  return call_end(status);
}

Status cuDeviceGet(int *device, int ordinal) {
  Status status = begin_on_device(__func__, ordinal);
  if (!status)
    *device = ordinal;
  return call_end(status);
}

Status cuDeviceGetName(char *name, int room, int device) {
  Status status = begin_on_device(__func__, device);
  if (!status)
    snprintf(name, (size_t)room, "Simulated sm_%d GPU", device_capability());
  return call_end(status);
}

Status cuDeviceGetAttribute(int *value, unsigned attribute, int device) {
  Status status = begin_on_device(__func__, device);
  if (status)
    return call_end(status);
  if (attribute == SIM_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    *value = (int)setting("GPU_SIM_MULTIPROCESSORS", DEFAULT_MULTIPROCESSORS);
  else if (attribute == SIM_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
    *value = device_capability() / 10;
  else if (attribute == SIM_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
    *value = device_capability() % 10;
  else if (attribute == SIM_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)
    *value = MOST_SHARED_BYTES;
  else
    status = call_refuse(SIM_ERROR_INVALID_VALUE, "attribute %u is not simulated", attribute);
  return call_end(status);
}

Status cuDevicePrimaryCtxRetain(Context **context, int device) {
  Status status = begin_on_device(__func__, device);
  if (status)
    return call_end(status);
  *context = &driver.contexts[device];
  (*context)->heap.device = device;
  (*context)->counters.contexts += (*context)->references++ == 0;
  return call_end(SIM_SUCCESS);
}

// A failed context refuses to free anything, and a failed call may be the one that would have.
static void destroy_context(Context *context) {
  streams_finish_all(context);
  bool excused = context->failure || getenv("GPU_SIM_FAIL");
  if (context->used_bytes > 0 && !excused)
    call_refuse(0, "leak of %zu bytes of device memory", context->used_bytes);
  for (Resource *resource = context->resources; resource; resource = resource->next) {
    if (resource->alive && resource->kind != HANDLE_ENTRY && !excused)
      call_refuse(0, "leak of %s", HANDLE_NAMES[resource->kind]);
    if (resource->alive && resource->kind == HANDLE_PINNED)
      pinned_dispose(resource);
    if (resource->alive && resource->kind == HANDLE_MODULE)
      module_dispose(resource);
  }
  for (Resource *resource = context->resources, *next = NULL; resource; resource = next) {
    next = resource->next;
    free(resource);
  }
  heap_clear(&context->heap);
  *context = (Context){.counters = context->counters};
}

Status cuDevicePrimaryCtxRelease_v2(int device) {
  Status status = begin_on_device(__func__, device);
  if (status)
    return call_end(status);
  Context *context = &driver.contexts[device];
  if (context->references == 0)
    return call_end(call_refuse(SIM_ERROR_INVALID_CONTEXT, "the context is not retained"));
  if (--context->references == 0)
    destroy_context(context);
  return call_end(SIM_SUCCESS);
}

Status cuCtxGetCurrent(Context **context) {
  Status status = begin_without_context(__func__);
  if (!status)
    *context = current;
  return call_end(status);
}

Status cuCtxSetCurrent(Context *context) {
  Status status = begin_without_context(__func__);
  bool known = !context;
  for (int d = 0; d < driver.device_count; d++)
    known |= context == &driver.contexts[d] && context->references > 0;
  if (!status && !known)
    status = call_refuse(SIM_ERROR_INVALID_CONTEXT, "%p is not a live context", (void *)context);
  if (!status)
    current = context;
  return call_end(status);
}

// Each line is one write to a file opened for appending, so processes can share it.
static void log_counters(const char *path, int device, const Counters *counters) {
  FILE *log = fopen(path, "ae");
  if (!log) {
    perror(path);
    return;
  }
  fprintf(log,
          "{\"process\": %d, \"device\": %d, \"launches\": %" PRId64
          ", \"host_to_device_bytes\": %" PRId64 ", \"device_to_host_bytes\": %" PRId64
          ", \"device_to_device_bytes\": %" PRId64 ", \"pageable_bytes\": %" PRId64
          ", \"allocations\": %" PRId64 ", \"peak_bytes\": %" PRId64 ", \"waits\": %" PRId64 "}\n",
          (int)getpid(), device, counters->launches, counters->host_to_device_bytes,
          counters->device_to_host_bytes, counters->device_to_device_bytes,
          counters->pageable_bytes, counters->allocations, counters->peak_bytes, counters->waits);
  fclose(log);
}

__attribute__((destructor)) static void end_process(void) {
  const char *path = getenv("GPU_SIM_LOG");
  for (int d = 0; path && *path && d < driver.device_count; d++)
    if (driver.contexts[d].counters.contexts > 0)
      log_counters(path, d, &driver.contexts[d].counters);
  if (driver.has_finding) {
    fflush(NULL);
    _exit(SIMULATOR_EXIT_STATUS);
  }
}
