#include "codegen/host/writer.h"

#include <complex.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static const struct {
  const char *type, *member, *element;
} ELEMENTS[] = {
    [STAG_BOOLEAN] = {"bool", "b", "STAG_BOOLEAN"},
    [STAG_INT] = {"int64_t", "i", "STAG_INT"},
    [STAG_FLOAT] = {"float", "f", "STAG_FLOAT"},
    [STAG_DOUBLE] = {"double", "d", "STAG_DOUBLE"},
    [STAG_COMPLEX_FLOAT] = {"float _Complex", "cf", "STAG_COMPLEX_FLOAT"},
    [STAG_COMPLEX] = {"double _Complex", "cd", "STAG_COMPLEX"},
};

const char *c_type(stag_element type) {
  return ELEMENTS[type].type;
}

const char *c_member(stag_element type) {
  return ELEMENTS[type].member;
}

const char *c_element(stag_element type) {
  return ELEMENTS[type].element;
}

void write_line(Writer *w, const char *format, ...) {
  w->depth -= format[0] == '}';
  fprintf(w->out, "%*s", 2 * w->depth, "");
  va_list arguments;
  va_start(arguments, format);
  vfprintf(w->out, format, arguments);
  va_end(arguments);
  fputc('\n', w->out);
  w->depth += format[strlen(format) - 1] == '{';
}

void write_blank(Writer *w) {
  fputc('\n', w->out);
}

const char *c_list(Writer *w, const char *list, const char *item) {
  return list ? TEXT(w, "%s, %s", list, item) : item;
}

const char *c_string(Writer *w, const char *text) {
  enum { LONGEST_ESCAPE = 4 };
  if (!text)
    return "NULL";
  char *literal = arena_allocate(&w->arena, strlen(text) + 1, LONGEST_ESCAPE);
  char *end = literal;
  *end++ = '"';
  for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
    if (*c < ' ' || *c > '~') {
      end += sprintf(end, "\\%03o", *c);
      continue;
    }
    if (*c == '"' || *c == '\\' || *c == '?') // The last could start a trigraph.
      *end++ = '\\';
    *end++ = (char)*c;
  }
  *end = '"';
  return literal;
}

/// A double literal that reads back exactly.
static const char *real_literal(Writer *w, double value) {
  if (isnan(value))
    return "(double)NAN";
  if (isinf(value))
    return value > 0 ? "HUGE_VAL" : "(-HUGE_VAL)";
  const char *digits = TEXT(w, "%.*g", DBL_DIG, value);
  if (strtod(digits, NULL) != value)
    digits = TEXT(w, "%.*g", DBL_DECIMAL_DIG, value);
  if (!strpbrk(digits, ".e"))
    digits = TEXT(w, "%s.0", digits);
  return signbit(value) ? TEXT(w, "(%s)", digits) : digits;
}

static const char *complex_literal(Writer *w, double complex value) {
  return TEXT(w, "complex_of(%s, %s)", real_literal(w, creal(value)),
              real_literal(w, cimag(value)));
}

const char *c_constant(Writer *w, stag_element type, stag_scalar value) {
  switch (type) {
  case STAG_BOOLEAN:
    return value.b ? "true" : "false";
  case STAG_INT:
    return value.i == INT64_MIN ? "INT64_MIN" : TEXT(w, "%" PRId64, value.i);
  case STAG_FLOAT:
    return TEXT(w, "(float)%s", real_literal(w, value.f));
  case STAG_DOUBLE:
    return real_literal(w, value.d);
  case STAG_COMPLEX_FLOAT:
    return TEXT(w, "(float _Complex)%s", complex_literal(w, value.cf));
  case STAG_COMPLEX:
    return complex_literal(w, value.cd);
  }
  abort();
}

const char *c_identifier(Writer *w, const IrVar *var) {
  enum { LONGEST_NAME = 32 };
  static const char PLAIN[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  char name[LONGEST_NAME + 1] = {0};
  for (int k = 0; k < LONGEST_NAME && var->name[k]; k++)
    name[k] = (char)(strchr(PLAIN, var->name[k]) ? var->name[k] : '_');
  if (var->is_tensor)
    return TEXT(w, "T%d_%s", plan_slot(w->plan, var), name);
  return TEXT(w, "v%d_%s", var->id, name);
}

const char *c_name(Writer *w, const IrVar *var) {
  const char *name = c_identifier(w, var);
  if (var->is_tensor)
    return name;
  w->mentioned[var->id] = true;
  return w->state->is_local[var->id] ? name : TEXT(w, "s.%s", name);
}

const char *c_temporary(Writer *w) {
  return TEXT(w, "t%d", w->temporaries++);
}
