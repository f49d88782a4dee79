#include "to_spirv.h"

#include "address_spaces.h"
#include "atomics.h"
#include "convention.h"
#include "khronos/LLVMSPIRVLib.h"

#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <sstream>

using namespace llvm;

namespace adapter {
namespace {
Error refusal(const Function &F, StringRef What) {
  return createStringError(demangle(F.getName()) + " " + What +
                           ", which this translator cannot map to AMDGPU");
}

// A pointer to a function or to a vtable would come back as one to private memory, of 32 bits.
Error refuseFunctionPointers(const Module &M) {
  for (const Function &F : M)
    for (const Instruction &I : instructions(F))
      if (auto *Call = dyn_cast<CallBase>(&I); Call && Call->isIndirectCall())
        return refusal(F, "makes a virtual or indirect call");
  for (const Function &F : M)
    if (F.hasAddressTaken(nullptr, /*IgnoreCallbackUses=*/false, /*IgnoreAssumeLikeCalls=*/true,
                          /*IgnoreLLVMUsed=*/true))
      return refusal(F, "is virtual or has its address taken");
  return Error::success();
}

// The translator drops a trap, and makes `maximum` an `fmax`, which treats NaN differently. Under
// another name an intrinsic comes back as it was. Only hints and debug information are left to it.
void carryIntrinsic(Function &F) {
  auto IsHint = [](User *Call) { return cast<IntrinsicInst>(Call)->isAssumeLikeIntrinsic(); };
  auto IsMetadata = [](Argument &A) { return A.getType()->isMetadataTy(); };
  if (any_of(F.users(), IsHint) || any_of(F.args(), IsMetadata))
    return;
  F.setName(Carried + F.getName());
  F.setAttributes({});
  for (User *Call : F.users())
    cast<CallInst>(Call)->setAttributes({});
}

Expected<std::string> translate(Module &M) {
  SPIRV::TranslatorOpts Options;
  Options.enableAllExtensions();
  Options.setAllowedToUseExtension(SPIRV::ExtensionID::SPV_KHR_untyped_pointers, false);
  Options.setDebugInfoEIS(SPIRV::DebugInfoEIS::NonSemantic_Shader_DebugInfo_200);
  Options.setAllowExtraDIExpressionsEnabled(true);
  std::ostringstream Bytes;
  std::string Problem;
  if (!writeSpirv(&M, Options, Bytes, Problem))
    return createStringError(Problem);
  return Bytes.str();
}
} // namespace

Expected<std::string> toSpirv(Module &Given) {
  if (Given.getTargetTriple() != "spirv64-amd-amdhsa")
    return translate(Given);
  if (Error Refused = refuseFunctionPointers(Given))
    return Refused;
  // clang's HIP headers write AMDGPU's number for private memory.
  std::unique_ptr<Module> M = renumbered(Given, {{amdgpu::Private, spirv::Private}},
                                         Given.getTargetTriple(), Given.getDataLayout());
  // With this, the translator would take a program's own `dot` or `step` for OpenCL's.
  if (NamedMDNode *OpenCl = M->getNamedMetadata("opencl.ocl.version"))
    OpenCl->eraseFromParent();
  for (Function &F : *M)
    F.isIntrinsic() ? carryIntrinsic(F) : carryWrappingAtomics(F);
  Expected<std::string> Bytes = translate(*M);
  if (Bytes)
    Bytes->replace(MarkOffset, Mark.size(), Mark);
  return Bytes;
}
} // namespace adapter
