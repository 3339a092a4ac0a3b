#include "codegen/cpu/memory.h"

int type_bytes(MlirType type) {
  if (mlirTypeIsAIndex(type))
    return sizeof(int64_t);
  unsigned bits =
      mlirTypeIsAFloat(type) ? mlirFloatTypeGetWidth(type) : mlirIntegerTypeGetWidth(type);
  return (int)(bits + 7) / 8;
}

int lane_count(MlirValue value) {
  MlirType type = mlirValueGetType(value);
  return mlirTypeIsAVector(type) ? (int)mlirShapedTypeGetDimSize(type, 0) : 1;
}

MlirType lanes_type(MlirType element, int lanes) {
  return lanes == 1 ? element : mlir_vector_type(element, lanes);
}

static Values call_intrinsic(Builder *b, const char *name, Types results, Values arguments) {
  MlirOperation op = mlir_op(b, "llvm.call_intrinsic", results, arguments, 0);
  mlir_set(b, op, "intrin", "\"%s\"", name);
  mlir_set(b, op, "operandSegmentSizes", "array<i32: %d, 0>", arguments.count);
  mlir_set(b, op, "op_bundle_sizes", "array<i32>");
  return mlir_results(b, op);
}

MlirValue lanes_opaque(Builder *b, MlirValue value) {
  return call_intrinsic(b, "llvm.arithmetic.fence", TYPES(mlirValueGetType(value)), VALUES(value))
      .items[0];
}

MlirValue lanes_numbered(Builder *b, int bits, int lanes) {
  return mlir_value(b, "llvm.intr.stepvector", mlir_vector_type(mlir_integer_type(b, bits), lanes),
                    NO_VALUES);
}

MlirValue lanes_spread(Builder *b, MlirValue value, int lanes) {
  if (lane_count(value) == lanes)
    return value;
  return mlir_cast(b, "vector.broadcast", value, mlir_vector_type(mlirValueGetType(value), lanes));
}

MlirValue lanes_pick(Builder *b, MlirValue value, int lane) {
  if (lane_count(value) == 1)
    return value;
  MlirValue picked =
      mlir_cast(b, "vector.extract", value, mlir_scalar_type(mlirValueGetType(value)));
  mlir_set_attribute(mlir_definition(picked), "static_position",
                     mlirDenseI64ArrayGet(b->context, 1, (const int64_t[]){lane}));
  return picked;
}

MlirValue lanes_shuffle(Builder *b, MlirValue x, MlirValue y, const int64_t *picks, int count) {
  MlirType type = mlir_vector_type(mlir_scalar_type(mlirValueGetType(x)), count);
  MlirValue shuffled = mlir_value(b, "vector.shuffle", type, VALUES(x, y));
  mlir_set_attribute(mlir_definition(shuffled), "mask",
                     mlirDenseI64ArrayGet(b->context, count, picks));
  return shuffled;
}

static const int64_t *progression(Builder *b, int first, int step, int count) {
  int64_t *picks = ARENA_ARRAY(&b->arena, int64_t, count);
  for (int k = 0; k < count; k++)
    picks[k] = first + (k * step);
  return picks;
}

MlirValue lanes_concatenate(Builder *b, MlirValue low, MlirValue high) {
  int count = 2 * lane_count(low);
  return lanes_shuffle(b, low, high, progression(b, 0, 1, count), count);
}

MlirValue lanes_slice(Builder *b, MlirValue x, int first, int step, int count) {
  if (count == 1)
    return lanes_pick(b, x, first);
  return lanes_shuffle(b, x, x, progression(b, first, step, count), count);
}

MlirValue memory_at(Builder *b, MlirValue base, MlirType type, MlirValue offset) {
  int64_t known = 0;
  if (mlir_is_constant(offset, &known) && known == 0)
    return base;
  MlirValue count = mlir_cast(b, "arith.index_cast", offset, mlir_integer_type(b, 64));
  MlirValue pointer = mlir_binary(b, "llvm.getelementptr", base, count);
  const int32_t dynamic_index = INT32_MIN;
  mlir_set_attribute(mlir_definition(pointer), "rawConstantIndices",
                     mlirDenseI32ArrayGet(b->context, 1, &dynamic_index));
  mlir_set_attribute(mlir_definition(pointer), "elem_type", mlirTypeAttrGet(type));
  return pointer;
}

MlirValue memory_at_byte(Builder *b, MlirValue base, int64_t offset) {
  return memory_at(b, base, mlir_integer_type(b, 8), mlir_index(b, offset));
}

MlirValue memory_nowhere(Builder *b) {
  return mlir_value(b, "llvm.mlir.zero", mlir_type(b, "!llvm.ptr"), NO_VALUES);
}

MlirValue memory_exists(Builder *b, MlirValue pointer) {
  MlirType word = mlir_integer_type(b, 64);
  return mlir_compare(b, "ne", mlir_cast(b, "llvm.ptrtoint", pointer, word),
                      mlir_integer(b, word, 0));
}

static void set_alignment(Builder *b, MlirOperation op, MlirType type, MlirValue mask) {
  MlirType width = mlir_integer_type(b, mask.ptr ? 32 : 64);
  mlir_set_attribute(op, "alignment",
                     mlirIntegerAttrGet(width, type_bytes(mlir_scalar_type(type))));
}

MlirValue memory_load(Builder *b, MlirType type, MlirValue pointer, MlirValue mask) {
  MlirValue loaded;
  if (mask.ptr) {
    // One is an ordinary argument for every function, where zero would take libmvec's slow path.
    MlirValue filler =
        mlirTypeIsAFloat(mlir_scalar_type(type)) ? mlir_real(b, type, 1) : mlir_integer(b, type, 1);
    loaded = mlir_value(b, "llvm.intr.masked.load", type, VALUES(pointer, mask, filler));
  } else {
    loaded = mlir_cast(b, "llvm.load", pointer, type);
  }
  set_alignment(b, mlir_definition(loaded), type, mask);
  return loaded;
}

void memory_store(Builder *b, MlirValue value, MlirValue pointer, MlirValue mask) {
  MlirOperation op =
      mask.ptr ? mlir_op(b, "llvm.intr.masked.store", NO_TYPES, VALUES(value, pointer, mask), 0)
               : mlir_op(b, "llvm.store", NO_TYPES, VALUES(value, pointer), 0);
  set_alignment(b, op, mlirValueGetType(value), mask);
}

void memory_pin(Builder *b, MlirValue loaded) {
  mlir_set(b, mlir_definition(loaded), "volatile_", "unit");
}

void memory_bypass(Builder *b, MlirValue vector, MlirValue pointer) {
  MlirOperation op = mlir_op(b, "llvm.store", NO_TYPES, VALUES(vector, pointer), 0);
  int bytes = lane_count(vector) * type_bytes(mlir_scalar_type(mlirValueGetType(vector)));
  mlir_set(b, op, "alignment", "%d : i64", bytes);
  mlir_set(b, op, "nontemporal", "unit");
}

void memory_drain(Builder *b) {
  call_intrinsic(b, "llvm.x86.sse.sfence", NO_TYPES, NO_VALUES);
}

void memory_prefetch(Builder *b, MlirValue pointer) {
  MlirOperation op = mlir_op(b, "llvm.intr.prefetch", NO_TYPES, VALUES(pointer), 0);
  MlirType i32 = mlir_integer_type(b, 32);
  mlir_set_attribute(op, "rw", mlirIntegerAttrGet(i32, 0));
  mlir_set_attribute(op, "hint", mlirIntegerAttrGet(i32, 3));
  mlir_set_attribute(op, "cache", mlirIntegerAttrGet(i32, 1));
}
