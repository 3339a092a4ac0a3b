#include "driver/library.h"

#include "codegen/host/library.h"
#include "driver/file.h"

#include <string.h>

// Without "lib", and without ".so" and any version after that.
static const char *stem_of(Arena *arena, const char *file) {
  size_t length = strlen(file);
  for (const char *dot = strstr(file, ".so"); dot; dot = strstr(dot + 1, ".so"))
    if (dot > file && (!dot[3] || (dot[3] == '.' && !dot[3 + strspn(dot + 3, ".0123456789")])))
      length = (size_t)(dot - file);
  size_t skipped = length > 3 && strncmp(file, "lib", 3) == 0 ? 3 : 0;
  return arena_format(arena, "%.*s", (int)(length - skipped), file + skipped);
}

bool library_name(Arena *arena, const char *output, const char *source, Library *library,
                  Problem *problem) {
  const char *file = basename(output);
  if (!*file || strcmp(output, "-") == 0)
    return problem_set(problem, "--library needs a file's name, such as -o libprog.so");
  const char *stem = stem_of(arena, file);
  if (strcmp(stem, "stag") == 0)
    return problem_set(problem, "libstag.so and stag.h are the runtime's: choose another -o");
  *library = (Library){
      .soname = file,
      .header = arena_format(arena, "%.*s%s.h", (int)(file - output), output, stem),
      .function = library_function(arena, stem),
  };
  return !file_same(library->header, source) ||
         problem_set(problem, "writing '%s' would overwrite the program", library->header);
}
