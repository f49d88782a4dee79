// What the two directions agree on.
#pragma once
#include <llvm/ADT/StringRef.h>

namespace adapter {
/// What Khronos' translator would drop, refuse or change travels as a call with this prefix.
constexpr llvm::StringLiteral Carried = "__carried.";

/// A function starts with a call for each of its attributes, named NAME or NAME=VALUE after this.
constexpr llvm::StringLiteral CarriedAttribute = "__carried.attribute.";

/// A module for AMDGPU has this as its generator's version. Any other is translated as Khronos
/// does.
constexpr llvm::StringLiteral Mark = "\xff\xff";
constexpr size_t MarkOffset = 8;
} // namespace adapter
