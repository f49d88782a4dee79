// SPIR-V and AMDGPU number their address spaces differently.
#pragma once
#include <llvm/ADT/DenseMap.h>
#include <llvm/IR/Module.h>

namespace adapter {
namespace spirv {
enum Space : unsigned { Private = 0, Constant = 2, Generic = 4, Code = 9 };
}
namespace amdgpu {
enum Space : unsigned { Flat = 0, Local = 3, Constant = 4, Private = 5 };
}

/// Old number to new. A space that is not listed keeps its number.
using SpaceMap = llvm::DenseMap<unsigned, unsigned>;

/// A pointer's type cannot be changed in place, so this makes a copy for the given target.
std::unique_ptr<llvm::Module> renumbered(llvm::Module &Old, const SpaceMap &Spaces,
                                         llvm::StringRef Triple, const llvm::DataLayout &Layout);
} // namespace adapter
