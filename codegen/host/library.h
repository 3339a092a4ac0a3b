// The one function of a program's library, and the header that declares it.
#pragma once

#include "ir/loop/ir.h"

#include <stdio.h>

/// The function's name for a library with any `name`: a C identifier that ends in "_run".
const char *library_function(Arena *arena, const char *name);

/// For a module whose `library` is set.
void library_write_header(const IrModule *module, FILE *out);
