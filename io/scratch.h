// Files for data that does not fit in memory. They have no name, so they end with the process.
#pragma once

#include "support/problem.h"

#include <stdint.h>

/// The first of $TMPDIR, /var/tmp, /tmp and the present folder that can be written and is not
/// itself held in memory; failing that, the first that can be written.
const char *scratch_default_folder(void);

/// Bytes that are free there, or 0.
int64_t scratch_room(const char *folder);

/// Returns a descriptor, or -1.
int scratch_open(const char *folder, Problem *problem);

/// Says why `bytes` more could not be put in `folder`, from an errno value, and returns false.
bool scratch_fail(const char *folder, int64_t bytes, int error, Problem *problem);

bool scratch_write(const char *folder, int fd, const void *from, int64_t bytes, int64_t offset,
                   Problem *problem);
