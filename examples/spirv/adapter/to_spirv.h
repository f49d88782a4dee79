#pragma once
#include <llvm/IR/Module.h>
#include <llvm/Support/Error.h>

namespace adapter {
/// The bytes of a SPIR-V module. One that clang made for amdgcnspirv is marked for the way back.
llvm::Expected<std::string> toSpirv(llvm::Module &Given);
} // namespace adapter
