#pragma once
#include "khronos/LLVMSPIRVLib.h"

namespace llvm {
/// As readSpirv, but a module that was made for amdgcnspirv comes back as one for AMDGPU.
bool readSpirvForAmdgpu(LLVMContext &Context, const SPIRV::TranslatorOpts &Options,
                        std::istream &In, Module *&Result, std::string &Error);
} // namespace llvm
