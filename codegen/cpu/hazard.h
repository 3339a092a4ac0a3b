// On x86 a minimum that propagates NaN and orders the zeros takes three instructions, and one that
// does neither takes one. Packing notes which hazardous values each side holds; where no pair of
// them can give NaN or -0, the tile uses the quick form and gets the same bits.
#pragma once

#include "codegen/cpu/contraction.h"

/// Whether the monoid is a real min or max, of a body that has rules.
bool hazards_apply(const Contraction *contraction);

/// A set of hazards is a word in memory. It starts empty for a side that `is_noted`, and with the
/// worst otherwise.
void hazards_start(Builder *b, MlirValue set, MlirValue is_noted);

/// Adds those of a scalar or a vector.
void hazards_note(const Contraction *contraction, MlirValue set, MlirValue value);

/// Whether the two sides' sets need the exact form.
MlirValue hazards_meet(const Contraction *contraction, MlirValue left, MlirValue right);

/// Like output_step(), in the quick form.
Element hazards_step(Frame *frame, const Output *output, Element old);
