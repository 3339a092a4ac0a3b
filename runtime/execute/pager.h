// Mappings of a file, of which only so much stays resident. The system would count every page that
// a job has touched as the process's own, so a thread watches and hands them back to its cache.
// That changes nothing that a job can see. Any thread may call these.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct Pager Pager;

/// The thread starts with the first mapping.
Pager *pager_new(size_t resident_bytes);
void pager_free(Pager *pager);

/// Returns NULL and sets errno on failure.
void *pager_map(Pager *pager, int fd, int64_t offset, size_t bytes);
void pager_unmap(Pager *pager, void *memory);
