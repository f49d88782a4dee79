#include "to_spirv.h"

#include "address_spaces.h"
#include "atomics.h"
#include "convention.h"
#include "from_spirv.h"

#include <llvm/Demangle/Demangle.h>
#include <llvm/IR/IRBuilder.h>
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

/// The bytes that a value of this type holds, which leaves out its padding.
uint64_t heldBytes(Type *T, const DataLayout &Layout) {
  if (T->isArrayTy())
    return T->getArrayNumElements() * heldBytes(T->getArrayElementType(), Layout);
  if (!T->isStructTy())
    return Layout.getTypeStoreSize(T);
  uint64_t Sum = 0;
  for (Type *Part : T->subtypes())
    Sum += heldBytes(Part, Layout);
  return Sum;
}

bool hasPaddedUnion(Type *T, const DataLayout &Layout) {
  auto *Struct = dyn_cast<StructType>(T);
  if (Struct && Struct->hasName() && Struct->getName().starts_with("union."))
    return heldBytes(T, Layout) < Layout.getTypeAllocSize(T);
  return any_of(T->subtypes(), [&](Type *Part) { return hasPaddedUnion(Part, Layout); });
}

// clang passes a union to a kernel as one of its members, and loses the bytes in its padding.
Error refusePaddedUnions(const Module &M) {
  for (const Function &F : M)
    if (F.getCallingConv() == CallingConv::SPIR_KERNEL &&
        hasPaddedUnion(F.getFunctionType(), M.getDataLayout()))
      return refusal(F, "takes a union with padding by value");
  return Error::success();
}

// Attributes with a number, such as `memory`, are what an optimiser finds again.
void carryAttributes(Function &F) {
  // clang sets these for SPIR-V as a target. The GPU has its own.
  static constexpr StringRef OfTarget[] = {"target-cpu", "target-features", "frame-pointer"};
  IRBuilder<> Builder(&F.getEntryBlock(), F.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  auto Carry = [&](const Twine &Text) {
    std::string Name = (CarriedAttribute + Text).str();
    Builder.CreateCall(F.getParent()->getOrInsertFunction(Name, Builder.getVoidTy()));
  };
  for (Attribute A : F.getAttributes().getFnAttrs())
    if (A.isEnumAttribute())
      Carry(Attribute::getNameFromAttrKind(A.getKindAsEnum()));
    else if (A.isStringAttribute() && !is_contained(OfTarget, A.getKindAsString()))
      Carry(A.getKindAsString() + "=" + A.getValueAsString());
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

// SPIR-V has no integer of one bit, and the translator takes a set one for 1 where it is -1.
void widenSignedBits(Function &F) {
  for (Instruction &I : instructions(F)) {
    auto *Comparison = dyn_cast<ICmpInst>(&I);
    if (!isa<SIToFPInst>(I) && !(Comparison && Comparison->isSigned()))
      continue;
    for (Use &Operand : I.operands())
      if (Type *T = Operand->getType(); T->isIntOrIntVectorTy(1))
        Operand.set(IRBuilder<>(&I).CreateSExt(Operand, T->getWithNewBitWidth(32)));
  }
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

// What cannot come back fails the compile, and not the first launch.
Error tryTheWayBack(const std::string &Bytes) {
  LLVMContext Context;
  SPIRV::TranslatorOpts Options;
  Options.enableAllExtensions();
  std::istringstream In(Bytes);
  std::string Problem;
  Module *Read = nullptr;
  if (!readSpirvForAmdgpu(Context, Options, In, Read, Problem))
    return createStringError(Problem);
  delete Read;
  return Error::success();
}
} // namespace

Expected<std::string> toSpirv(Module &Given) {
  if (Given.getTargetTriple() != "spirv64-amd-amdhsa")
    return translate(Given);
  if (Error Refused = refuseFunctionPointers(Given))
    return Refused;
  if (Error Refused = refusePaddedUnions(Given))
    return Refused;
  // clang's HIP headers write AMDGPU's number for private memory.
  std::unique_ptr<Module> M = renumbered(Given, {{amdgpu::Private, spirv::Private}},
                                         Given.getTargetTriple(), Given.getDataLayout());
  // With this, the translator would take a program's own `dot` or `step` for OpenCL's.
  if (NamedMDNode *OpenCl = M->getNamedMetadata("opencl.ocl.version"))
    OpenCl->eraseFromParent();
  for (Function &F : *M)
    if (F.isIntrinsic()) {
      carryIntrinsic(F);
    } else if (!F.isDeclaration()) {
      widenSignedBits(F);
      carryWrappingAtomics(F);
      carryAttributes(F);
    }
  Expected<std::string> Bytes = translate(*M);
  if (!Bytes)
    return Bytes;
  Bytes->replace(MarkOffset, Mark.size(), Mark);
  if (Error Refused = tryTheWayBack(*Bytes))
    return Refused;
  return Bytes;
}
} // namespace adapter
