#include "io/scratch.h"

#include "io/box.h"
#include "io/disk.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

const char *scratch_default_folder(void) {
  const char *folders[] = {getenv("TMPDIR"), "/var/tmp", "/tmp", "."};
  const char *writable = NULL;
  for (size_t k = 0; k < sizeof folders / sizeof *folders; k++) {
    struct statfs system;
    if (!folders[k] || access(folders[k], W_OK | X_OK) != 0 || statfs(folders[k], &system) != 0)
      continue;
    if (system.f_type != TMPFS_MAGIC && system.f_type != RAMFS_MAGIC)
      return folders[k];
    writable = writable ? writable : folders[k];
  }
  return writable ? writable : ".";
}

int64_t scratch_room(const char *folder) {
  struct statfs system;
  return statfs(folder, &system) == 0 ? saturated_product((int64_t)system.f_bavail, system.f_bsize)
                                      : 0;
}

// For file systems without O_TMPFILE, such as NFS.
static int open_and_unlink(const char *folder) {
  char path[PATH_MAX];
  if (snprintf(path, sizeof path, "%s/.stag-spill-XXXXXX", folder) >= (int)sizeof path) {
    errno = ENAMETOOLONG;
    return -1;
  }
  int fd = mkostemp(path, O_CLOEXEC);
  if (fd >= 0)
    unlink(path);
  return fd;
}

int scratch_open(const char *folder, Problem *problem) {
  int fd = open(folder, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
  if (fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR))
    fd = open_and_unlink(folder);
  if (fd < 0)
    disk_fail(folder, "make a file for spilling (--spill chooses the folder)", problem);
  return fd;
}

bool scratch_fail(const char *folder, int64_t bytes, int error, Problem *problem) {
  char buffer[256];
  const char *cause = strerror_r(error, buffer, sizeof buffer);
  return problem_set(problem,
                     "out of memory, and cannot spill %" PRId64
                     " more bytes to %s: %c%s (raise --memory, or choose a folder with --spill)",
                     bytes, folder, tolower((unsigned char)*cause), cause + 1);
}

bool scratch_write(const char *folder, int fd, const void *from, int64_t bytes, int64_t offset,
                   Problem *problem) {
  for (int64_t done = 0; done < bytes;) {
    ssize_t put = pwrite(fd, (const char *)from + done, bytes - done, offset + done);
    if (put < 0 && errno != EINTR)
      return scratch_fail(folder, bytes - done, errno, problem);
    done += put > 0 ? put : 0;
  }
  return true;
}
