#include "driver/file.h"

#include "driver/signals.h"
#include "io/disk.h"
#include "io/draft.h"
#include "support/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIRST_READ_BYTES = 1 << 16 };

/// Reads to the end, or to just beyond `limit`. A pipe does not tell its size beforehand.
static bool read_all(int file, size_t limit, Bytes *bytes) {
  size_t capacity = 0;
  while (bytes->size <= limit) {
    if (bytes->size == capacity) {
      capacity = capacity ? 2 * capacity : FIRST_READ_BYTES;
      bytes->data = must_resize(bytes->data, capacity + 1, 1);
    }
    ssize_t count = read(file, bytes->data + bytes->size, capacity - bytes->size);
    if (count < 0 && errno != EINTR)
      return false;
    if (count == 0)
      break;
    if (count > 0)
      bytes->size += (size_t)count;
  }
  bytes->data[bytes->size] = '\0';
  return true;
}

bool file_read(const char *path, size_t limit, Bytes *bytes, Problem *problem) {
  *bytes = (Bytes){0};
  int file = open(path, O_RDONLY | O_CLOEXEC);
  bool ok = file >= 0 && read_all(file, limit, bytes);
  if (!ok)
    disk_fail(path, "read", problem);
  else if (bytes->size > limit)
    ok = problem_set(problem, "%s: is larger than the limit of %zu MiB", path, limit >> 20);
  if (file >= 0)
    close(file);
  if (!ok) {
    free(bytes->data);
    *bytes = (Bytes){0};
  }
  return ok;
}

static bool write_through_draft(const char *path, Bytes bytes, Problem *problem) {
  uint64_t token; // Process numbers repeat across the nodes that share a folder.
  if (getentropy(&token, sizeof token) != 0)
    token = (uint64_t)getpid();
  Draft draft;
  if (draft_open(&draft, path, token, true, problem) &&
      disk_write(path, draft.fd, bytes.data, (int64_t)bytes.size, 0, problem))
    return draft_finish(&draft, problem);
  draft_discard(&draft);
  return false;
}

static bool make_executable(const char *path, Problem *problem) {
  mode_t mask = umask(0);
  umask(mask);
  // Some file systems have no modes, and let every file be executed.
  return chmod(path, ACCESSPERMS & ~mask) == 0 || access(path, X_OK) == 0 ||
         disk_fail(path, "make it executable", problem);
}

bool file_publish(const char *path, Bytes bytes, bool executable, Problem *problem) {
  if (strcmp(path, "-") == 0)
    return disk_write("standard output", STDOUT_FILENO, bytes.data, (int64_t)bytes.size, -1,
                      problem);
  if (!draft_check(path, problem))
    return false;
  if (draft_target_kind(path) != TARGET_FILE) // A pipe may block for ever: let signals in.
    return write_through_draft(path, bytes, problem);
  sigset_t before = signals_hold();
  bool ok =
      write_through_draft(path, bytes, problem) && (!executable || make_executable(path, problem));
  signals_release(&before);
  return ok;
}

bool file_generate(const char *path, Generator *generate, const void *state, Problem *problem) {
  Bytes text = {0};
  FILE *out = open_memstream(&text.data, &text.size);
  if (!out)
    return problem_set(problem, "out of memory");
  bool ok = generate(state, out, problem);
  ok = (fclose(out) == 0 || problem_set(problem, "out of memory")) && ok &&
       file_publish(path, text, false, problem);
  free(text.data);
  return ok;
}

bool file_make_folders(const char *path, mode_t mode) {
  Arena arena = {0};
  for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/'))
    mkdir(arena_format(&arena, "%.*s", (int)(slash - path), path), mode);
  arena_free(&arena);
  struct stat status;
  if (mkdir(path, mode) == 0)
    return true;
  return errno == EEXIST && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool file_same(const char *a, const char *b) {
  struct stat first, second;
  return stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

const char *file_temporary_folder(void) {
  const char *folder = getenv("TMPDIR");
  return folder && folder[0] == '/' && access(folder, W_OK | X_OK) == 0 ? folder : "/tmp";
}
