// Reading a module of kernels that the user has written or changed.
#pragma once

#include "codegen/mlir/context.h"
#include "ir/diagnostic.h"

/// The text with blanks in place of its `loc(...)`s, so that each operation is located where it
/// stands in the file. Free the result.
char *edited_without_locations(const Source *source);

/// Parses and verifies `text`, which is the file's with or without its locations, and inlines the
/// functions that kernels call. Null after a diagnostic.
MlirModule edited_parse(MlirContext context, const char *text, Diagnostics *diagnostics);

/// The word at a line and column of the file. A place that it lacks gives its start.
SourceSpan edited_span(const Source *source, int line, int column);

/// Of an operation that was parsed without locations.
SourceSpan edited_span_of(const Source *source, MlirOperation op);
