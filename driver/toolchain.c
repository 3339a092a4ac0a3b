#include "driver/toolchain.h"

#include "driver/config.h"
#include "driver/workspace.h"
#include "io/disk.h"

#include <errno.h>
#include <libgen.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Each list ends with NULL.
static const char *const archive_names[] = {STAG_ARCHIVES NULL};
static const char *const link_flags[] = {STAG_LINK_FLAGS NULL};
static const char *const host_flags[] = {
    "-std=c11", "-O1", "-fno-math-errno", "-ffp-contract=off", "-pipe", "-w", NULL};
static const char *const openacc_flags[] = {"-O2", "-fopenacc", "-foffload-options=-lm", NULL};

static bool find_under(Toolchain *toolchain, const char *prefix) {
  Arena *arena = &toolchain->arena;
  toolchain->archives = NULL;
  toolchain->archive_count = 0;
  for (const char *const *name = archive_names; *name; name++) {
    const char *archive = arena_format(arena, "%s/lib/%s", prefix, *name);
    if (access(archive, R_OK) != 0)
      return false;
    ARENA_PUSH(arena, toolchain->archives, toolchain->archive_count, archive);
  }
  toolchain->lib = arena_format(arena, "%s/lib", prefix);
  toolchain->include = arena_format(arena, "%s/include/stagc", prefix);
  return access(toolchain->include, X_OK) == 0;
}

bool toolchain_find(Toolchain *toolchain, Problem *problem) {
  const char *compiler = getenv("STAGC_CC");
  *toolchain = (Toolchain){.compiler = compiler && *compiler ? compiler : STAG_C_COMPILER};
  Arena *arena = &toolchain->arena;
  char self[PATH_MAX];
  if (!realpath("/proc/self/exe", self))
    return problem_set(problem, "cannot tell where stagc is installed: %s", strerror(errno));
  toolchain->self = arena_format(arena, "%s", self);
  const char *folder = arena_format(arena, "%s", dirname(self));
  return find_under(toolchain, folder) ||
         find_under(toolchain, dirname(arena_format(arena, "%s", folder))) ||
         problem_set(problem, "the runtime's lib/ and include/ are neither in '%s' nor above it",
                     folder);
}

void toolchain_free(Toolchain *toolchain) {
  arena_free(&toolchain->arena);
}

typedef struct {
  Arena *arena;
  const char **words;
  int count;
} CommandLine;

static void add_word(CommandLine *line, const char *word) {
  ARENA_PUSH(line->arena, line->words, line->count, word);
}

static void add_words(CommandLine *line, const char *const *words) {
  for (; *words; words++)
    add_word(line, *words);
}

static bool start_compiler(Toolchain *toolchain, Workspace *work, bool openacc, Problem *problem) {
  CommandLine line = {.arena = &toolchain->arena};
  add_words(&line, (const char *[]){toolchain->compiler, "-c", work->paths[WORK_HOST_C], "-o",
                                    work->paths[WORK_HOST_OBJECT], "-I", toolchain->include, NULL});
  add_words(&line, host_flags);
  add_word(&line, toolchain->library ? "-fPIC" : "-fPIE");
  if (toolchain->entry)
    add_word(&line, arena_format(line.arena, "-Dstag_main=%s", toolchain->entry));
  if (openacc)
    add_words(&line, openacc_flags);
  add_word(&line, NULL);
  return workspace_start(work, line.words, problem);
}

// -Wl would split a name at its commas.
static void add_linker_option(CommandLine *line, const char *option, const char *value) {
  add_word(line, "-Xlinker");
  add_word(line, arena_format(line->arena, "%s=%s", option, value));
}

// A library finds the runtime beside itself, and then where it is now. The loader needs no help
// with the system's folder, and would misread a name that has one of its own signs.
static void add_shared_runtime(CommandLine *line, const Toolchain *toolchain,
                               const Workspace *work) {
  add_words(line, (const char *[]){"-shared", "-Wl,-z,defs", "-Wl,--as-needed", NULL});
  add_linker_option(line, "--soname", toolchain->library->soname);
  add_linker_option(line, "--version-script", work->paths[WORK_EXPORTS]);
  add_linker_option(line, "-rpath", "$ORIGIN");
  if (strcmp(toolchain->lib, "/usr/lib") != 0 && !strpbrk(toolchain->lib, ":$"))
    add_linker_option(line, "-rpath", toolchain->lib);
  add_word(line, arena_format(line->arena, "%s/libstag.so", toolchain->lib));
  add_word(line, "-lm");
}

static bool start_linker(Toolchain *toolchain, Workspace *work, bool openacc, Problem *problem) {
  CommandLine line = {.arena = &toolchain->arena};
  add_words(&line, (const char *[]){toolchain->compiler, "-o", work->paths[WORK_PROGRAM],
                                    work->paths[WORK_HOST_OBJECT], NULL});
  if (openacc)
    add_words(&line, openacc_flags);
  else
    add_word(&line, work->paths[WORK_KERNELS]);
  if (toolchain->library) {
    add_shared_runtime(&line, toolchain, work);
  } else {
    for (int k = 0; k < toolchain->archive_count; k++)
      add_word(&line, toolchain->archives[k]);
    add_words(&line, link_flags);
  }
  if (!openacc && strcmp(toolchain->compiler, STAG_C_COMPILER) == 0 && access(STAG_GOLD, X_OK) == 0)
    add_word(&line, "-fuse-ld=gold");
  add_word(&line, NULL);
  return workspace_start(work, line.words, problem);
}

static bool generate(Generator *generator, const void *state, const char *path, Problem *problem) {
  FILE *file = fopen(path, "wbe");
  if (!file)
    return disk_fail(path, "write", problem);
  bool generated = generator(state, file, problem);
  bool written = !ferror(file);
  if (fclose(file) != 0 || !written)
    return disk_fail(path, "write", problem);
  return generated;
}

// Kernels have the same names in every program, and so must stay inside their library.
static bool write_exports(const void *state, FILE *out, Problem *problem) {
  (void)problem;
  fprintf(out, "{ global: %s; local: *; };\n", ((const Library *)state)->function);
  return true;
}

bool toolchain_build(Toolchain *toolchain, const Generators *generators, const char *output,
                     Problem *problem) {
  Workspace work;
  if (!workspace_open(&work, problem))
    return false;
  Bytes program = {0};
  const void *state = generators->state;
  bool openacc = !generators->object;
  // The C compiler works on the host program while we lower the kernels.
  bool ok = (!toolchain->library ||
             generate(write_exports, toolchain->library, work.paths[WORK_EXPORTS], problem)) &&
            generate(generators->c, state, work.paths[WORK_HOST_C], problem) &&
            start_compiler(toolchain, &work, openacc, problem) &&
            (openacc || generate(generators->object, state, work.paths[WORK_KERNELS], problem)) &&
            workspace_wait(&work, problem) && start_linker(toolchain, &work, openacc, problem) &&
            workspace_wait(&work, problem) &&
            file_read(work.paths[WORK_PROGRAM], SIZE_MAX, &program, problem);
  workspace_close(&work);
  ok = ok && file_publish(output, program, true, problem);
  free(program.data);
  return ok;
}
