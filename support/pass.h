// A pass, as --list-passes shows it.
#pragma once

typedef struct {
  const char *name;
  const char *summary;
} PassInfo;
