// LLVM's atomics and fences, which the translator turns into calls and does not turn back.
#pragma once
#include <llvm/IR/Instructions.h>

namespace adapter {
/// Replaces `atomicInc` and `atomicDec`, which SPIR-V lacks, with calls like those of its atomics.
void carryWrappingAtomics(llvm::Function &F);

/// Inserts what a call of the builtin `Name`, such as AtomicIAdd, stands for. Null if it is
/// unknown.
llvm::Value *restoreAtomic(llvm::StringRef Name, llvm::CallInst &Call);
} // namespace adapter
