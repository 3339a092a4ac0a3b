#include "codegen/kernel/emitter.h"

#include "codegen/kernel/kernels.h"

#include <complex.h>
#include <stdlib.h>

const char *stored_type_name(stag_element type) {
  static const char *const NAMES[] = {[STAG_BOOLEAN] = "i8",
                                      [STAG_INT] = "i64",
                                      [STAG_FLOAT] = "f32",
                                      [STAG_DOUBLE] = "f64",
                                      [STAG_COMPLEX_FLOAT] = "complex<f32>",
                                      [STAG_COMPLEX] = "complex<f64>"};
  return NAMES[type];
}

MlirType emit_type(Builder *b, stag_element type) {
  switch (type) {
  case STAG_BOOLEAN:
    return mlir_integer_type(b, 1);
  case STAG_INT:
    return mlir_integer_type(b, 64);
  case STAG_FLOAT:
    return mlirF32TypeGet(b->context);
  case STAG_DOUBLE:
    return mlirF64TypeGet(b->context);
  case STAG_COMPLEX_FLOAT:
    return mlirComplexTypeGet(mlirF32TypeGet(b->context));
  case STAG_COMPLEX:
    return mlirComplexTypeGet(mlirF64TypeGet(b->context));
  }
  abort();
}

MlirType emit_stored_type(Builder *b, stag_element type) {
  return type == STAG_BOOLEAN ? mlir_integer_type(b, 8) : emit_type(b, type);
}

MlirValue emit_to_stored(Builder *b, stag_element type, MlirValue value) {
  return type == STAG_BOOLEAN ? mlir_cast(b, "arith.extui", value, emit_stored_type(b, type))
                              : value;
}

MlirValue emit_from_stored(Builder *b, stag_element type, MlirValue value) {
  return type == STAG_BOOLEAN ? mlir_cast(b, "arith.trunci", value, emit_type(b, type)) : value;
}

MlirValue emit_constant(Builder *b, stag_element type, stag_scalar value) {
  MlirType result = emit_type(b, type);
  if (element_is_real(type))
    return mlir_real(b, result, type == STAG_FLOAT ? value.f : value.d);
  if (!element_is_complex(type))
    return mlir_integer(b, result, type == STAG_BOOLEAN ? value.b : value.i);
  double complex number = type == STAG_COMPLEX ? value.cd : value.cf;
  MlirType part = mlirComplexTypeGetElementType(result);
  MlirValue real = mlir_real(b, part, creal(number));
  return mlir_value(b, "complex.create", result, VALUES(real, mlir_real(b, part, cimag(number))));
}

MlirValue emit_zero(Builder *b, stag_element type) {
  return emit_constant(b, type, monoid_identity(STAG_SUM, type));
}

MlirValue emit_int(Builder *b, int64_t value) {
  return mlir_integer(b, emit_type(b, STAG_INT), value);
}

MlirValue emit_to_index(Builder *b, MlirValue value) {
  return mlir_cast(b, "arith.index_cast", value, mlir_index_type(b));
}

MlirValue emit_from_index(Builder *b, MlirValue value) {
  return mlir_cast(b, "arith.index_cast", value, emit_type(b, STAG_INT));
}

MlirValue emit_unwrapped(Builder *b, const char *name, MlirValue x, MlirValue y) {
  MlirValue result = mlir_binary(b, name, x, y);
  mlir_set(b, mlir_definition(result), "overflowFlags", "#arith.overflow<nsw>");
  return result;
}

MlirValue emit_memref_load(Builder *b, MlirValue memref, Values indices) {
  return mlir_value(b, "memref.load", mlirShapedTypeGetElementType(mlirValueGetType(memref)),
                    mlir_join(b, VALUES(memref), indices));
}

MlirOperation emit_memref_store(Builder *b, MlirValue value, MlirValue memref, Values indices) {
  return mlir_op(b, "memref.store", NO_TYPES, mlir_join(b, VALUES(value, memref), indices), 0);
}

void emit_locate(Emitter *e, SourceSpan span) {
  if (span.line > 0)
    e->b->location =
        mlirLocationFileLineColGet(e->b->context, mlir_string(e->plan->module->source->path),
                                   (unsigned)span.line, (unsigned)span.column);
}

static MlirType view_type(Builder *b, const IrVar *tensor) {
  const char *sizes = "";
  const char *strides = "";
  for (int mode = 0; mode < tensor->rank; mode++) {
    sizes = arena_format(&b->arena, "%s?x", sizes);
    strides = mode == 0 ? "1" : arena_format(&b->arena, "?, %s", strides);
  }
  const char *element = stored_type_name(tensor->type);
  return tensor->rank < 2 ? mlir_type(b, "memref<%s%s>", sizes, element)
                          : mlir_type(b, "memref<%s%s, strided<[%s]>>", sizes, element, strides);
}

static MlirType parameter_type(Emitter *e, Parameter parameter) {
  switch (parameter.kind) {
  case PARAMETER_VIEW:
    return view_type(e->b, e->nest->accesses[parameter.number].tensor);
  case PARAMETER_ORIGIN:
  case PARAMETER_LO:
  case PARAMETER_HI:
  case PARAMETER_EXTENT:
  case PARAMETER_FIRST:
  case PARAMETER_SIZE:
    return emit_type(e->b, STAG_INT);
  case PARAMETER_SHAPE:
    return mlir_type(e->b, "memref<?xi8>");
  case PARAMETER_POSITIONS:
    return mlir_type(e->b, "memref<?xi64>");
  case PARAMETER_COORDINATES:
    return mlir_type(e->b, "memref<?xi32>");
  case PARAMETER_VALUES:
    return mlir_type(e->b, "memref<?x%s>",
                     stored_type_name(e->nest->accesses[parameter.number].tensor->type));
  case PARAMETER_SCRATCH:
    return mlir_type(e->b, "memref<?x%s>", stored_type_name((stag_element)parameter.number));
  case PARAMETER_SINK:
    return mlir_type(e->b, "!llvm.ptr");
  case PARAMETER_ARGUMENT:
    return emit_type(e->b, e->statement->arguments[parameter.number]->type);
  case PARAMETER_FAULT:
    return mlir_type(e->b, "memref<%zuxi64>", sizeof(stag_fault) / sizeof(int64_t));
  }
  abort();
}

MlirValue emit_parameter(Emitter *e, ParameterKind kind, int number, int mode) {
  Parameter parameter = {kind, number, mode};
  int place = kernel_find(e->kernel, parameter);
  if (place >= 0)
    return mlirBlockGetArgument(e->entry, place);
  ARENA_PUSH(&e->plan->module->arena, e->kernel->parameters, e->kernel->parameter_count, parameter);
  return mlirBlockAddArgument(e->entry, parameter_type(e, parameter),
                              mlirLocationUnknownGet(e->b->context));
}

MlirValue emit_argument(Emitter *e, const IrExpr *expr) {
  return emit_parameter(e, PARAMETER_ARGUMENT, plan_argument(e->plan, e->statement, expr), 0);
}

/// Stores Ints in the fault, from a byte offset on.
static void store_fault(Emitter *e, size_t offset, Values values) {
  MlirValue fault = emit_parameter(e, PARAMETER_FAULT, 0, 0);
  for (int k = 0; k < values.count; k++)
    emit_memref_store(e->b, values.items[k], fault,
                      VALUES(mlir_index(e->b, (int64_t)(offset / sizeof(int64_t)) + k)));
}

/// On the last axis the box's bound orders the failures of different boxes as well as the point
/// would. Using it lets LLVM lift a check that ignores that axis out of its loop, and vectorise.
static Values failing_point(Emitter *e) {
  int last = e->nest->axis_count - 1;
  if (last < 0 || last >= STAG_FAULT_AXES)
    return (Values){e->cells, last < 0 ? 0 : STAG_FAULT_AXES};
  return mlir_join(e->b, (Values){e->cells, last},
                   VALUES(emit_parameter(e, PARAMETER_LO, last, 0)));
}

void emit_failure(Emitter *e, int site, Values values) {
  store_fault(e, offsetof(stag_fault, site), VALUES(emit_int(e->b, site)));
  store_fault(e, offsetof(stag_fault, point), failing_point(e));
  store_fault(e, offsetof(stag_fault, values), values);
  privates_release(e);
  mlir_call(e->b, KERNEL_STOP, NO_TYPES, NO_VALUES);
}

void emit_failure_if(Emitter *e, MlirValue condition, int site, Values values) {
  Scope failing = mlir_if(e->b, condition, NO_TYPES);
  emit_failure(e, site, values);
  mlir_end(e->b, failing, NO_VALUES);
}

MlirValue *local_cell(const Emitter *e, const IrVar *var) {
  int local = survey_local(e->survey, var);
  return local < 0 ? NULL : &e->cells[local];
}

MlirValue *access_cell(const Emitter *e, int access) {
  return &e->cells[e->survey->local_count + access];
}

MlirValue *found_cell(const Emitter *e) {
  return &e->cells[cell_count(e) - 1];
}

int cell_count(const Emitter *e) {
  return e->survey->local_count + e->nest->access_count + 1;
}
