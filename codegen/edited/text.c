#include "codegen/edited/text.h"

#include "codegen/cpu/cpu.h"
#include "codegen/kernel/kernels.h"
#include "codegen/mlir/builder.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool is_word_character(char c) {
  return isalnum((unsigned char)c) || (c && strchr("_$.%#@^!", c));
}

/// Past a string or a comment that starts at `at`, or else past one character.
static char *skip(char *at) {
  if (at[0] == '/' && at[1] == '/')
    return at + strcspn(at, "\n");
  if (*at++ != '"')
    return at;
  for (; *at && *at != '\n' && *at != '"'; at++)
    at += at[0] == '\\' && at[1];
  return at + (*at == '"');
}

/// Past the parenthesis that closes the first one from `at` on.
static char *skip_group(char *at) {
  for (int depth = 0; *at; at = skip(at)) {
    depth += (*at == '(') - (*at == ')');
    if (*at == ')' && depth == 0)
      return at + 1;
  }
  return at;
}

char *edited_without_locations(const Source *source) {
  char *text = must_allocate(source->length + 1, 1);
  memcpy(text, source->text, source->length);
  char before = ' '; // The last character that is not a space.
  for (char *at = text; *at;) {
    bool is_location =
        strncmp(at, "loc(", strlen("loc(")) == 0 && (at == text || !is_word_character(at[-1]));
    char *next = is_location ? skip_group(at) : skip(at);
    // After '=' it is an alias's or an attribute's value, which something may need.
    for (char *blank = at; is_location && before != '=' && blank < next; blank++)
      *blank = *blank == '\n' ? '\n' : ' ';
    if (!isspace((unsigned char)*at))
      before = *at;
    at = next;
  }
  return text;
}

SourceSpan edited_span(const Source *source, int line, int column) {
  const char *start = source->text;
  int passed = 1;
  for (; passed < line && start[strcspn(start, "\n")]; passed++)
    start += strcspn(start, "\n") + 1;
  if (passed != line || column < 1 || (size_t)column - 1 > strcspn(start, "\n")) {
    start = source->text;
    line = column = 1;
  }
  const char *end = start + column - 1;
  while (is_word_character(*end))
    end++;
  return (SourceSpan){(int)(start - source->text) + column - 1, (int)(end - source->text), line,
                      column};
}

SourceSpan edited_span_of(const Source *source, MlirOperation op) {
  MlirPlace place = mlir_place(mlirOperationGetLocation(op));
  return edited_span(source, place.line, place.column);
}

static MlirWalkResult find_call(MlirOperation op, void *found) {
  if (!mlir_is(op, "func.call") || kernels_is_stop(op))
    return MlirWalkResultAdvance;
  *(MlirOperation *)found = op;
  return MlirWalkResultInterrupt;
}

// The passes take a kernel to be one function. Later stages have functions of their own.
static bool inline_calls(MlirModule module, Diagnostics *diagnostics) {
  MlirOperation whole = mlirModuleGetOperation(module);
  if (mlir_get(whole, CPU_LOWERED_THROUGH).ptr)
    return true;
  MlirOperation call = {NULL};
  mlirOperationWalk(whole, find_call, &call, MlirWalkPreOrder);
  Problem problem;
  if (!mlir_run_passes(module, call.ptr ? "inline{default-pipeline=},symbol-dce" : "symbol-dce",
                       &problem)) {
    diagnose(diagnostics, DIAGNOSTIC_ERROR, edited_span_of(diagnostics->source, whole), "%s",
             problem.message);
    return false;
  }
  call.ptr = NULL;
  mlirOperationWalk(whole, find_call, &call, MlirWalkPreOrder);
  if (call.ptr)
    diagnose(diagnostics, DIAGNOSTIC_ERROR, edited_span_of(diagnostics->source, call),
             "this call cannot be inlined: a kernel may call only functions that this file "
             "defines, and none that calls itself");
  return !call.ptr;
}

// Only this way of parsing can name the file, but it does not supply a module that is left out.
static MlirModule parse_as_named(MlirContext context, const char *path, const char *text) {
  MlirComplaint ignored;
  mlir_listen(context, &ignored);
  MlirOperation op = mlirOperationCreateParse(context, mlir_string(text), mlir_string(path));
  mlir_stop_listening(context, &ignored);
  if (op.ptr && !mlir_is(op, "builtin.module"))
    mlirOperationDestroy(op);
  else if (op.ptr)
    return mlirModuleFromOperation(op);
  return (MlirModule){NULL};
}

MlirModule edited_parse(MlirContext context, const char *text, Diagnostics *diagnostics) {
  MlirModule module = parse_as_named(context, diagnostics->source->path, text);
  MlirComplaint complaint;
  mlir_listen(context, &complaint);
  if (!module.ptr)
    module = mlirModuleCreateParse(context, mlir_string(text));
  mlir_stop_listening(context, &complaint);
  if (!module.ptr) {
    diagnose(diagnostics, DIAGNOSTIC_ERROR,
             edited_span(diagnostics->source, complaint.place.line, complaint.place.column), "%s",
             complaint.heard ? complaint.problem.message : "this is not a module of MLIR");
  } else if (!inline_calls(module, diagnostics)) {
    mlirModuleDestroy(module);
    module.ptr = NULL;
  }
  return module;
}
