#include "from_spirv.h"

#include "address_spaces.h"
#include "atomics.h"
#include "convention.h"

// Khronos' library prints to std::cerr, and before GCC 13 only this header sets that up.
#include <iostream>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Support/Error.h>

using namespace llvm;
using namespace adapter;

namespace {
constexpr char AmdgpuLayout[] =
    "e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32-p8:128:128-"
    "p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-"
    "v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9";
constexpr unsigned CodeObjectVersion = 500;

bool isMarked(std::istream &In) {
  char Header[MarkOffset + Mark.size()] = {};
  In.read(Header, sizeof Header);
  In.clear();
  In.seekg(0);
  return StringRef(Header, sizeof Header).ends_with(Mark);
}

void restoreVariable(GlobalVariable &Variable) {
  if (Variable.getName() == "llvm.compiler.used" || Variable.getName() == "llvm.used") {
    Variable.setSection("llvm.metadata");
  } else if (Variable.getAddressSpace() == amdgpu::Local && Variable.hasInitializer()) {
    Variable.setInitializer(UndefValue::get(Variable.getValueType()));
  } else if (!Variable.hasLocalLinkage() && Variable.hasInitializer()) {
    // The host finds these by name, and may write them.
    Variable.setVisibility(GlobalValue::ProtectedVisibility);
    Variable.setExternallyInitialized(true);
    Variable.setUnnamedAddr(GlobalValue::UnnamedAddr::None);
  }
}

/// "_Z18__spirv_AtomicIAddPU3AS4iiii" gives "AtomicIAdd". Empty for a function of the program.
StringRef builtinName(StringRef Name) {
  if (Name.consume_front(Carried))
    return Name.split('.').first;
  size_t Length = 0;
  if (!Name.consume_front("_Z") || Name.consumeInteger(10, Length))
    return {};
  Name = Name.take_front(Length);
  return Name.consume_front("__spirv_") ? Name : StringRef();
}

/// False if it is not one of the atomics.
bool replaceBuiltin(Function &F, StringRef Name) {
  for (User *Use : make_early_inc_range(F.users())) {
    auto *Call = dyn_cast<CallInst>(Use);
    Value *Restored = Call ? restoreAtomic(Name, *Call) : nullptr;
    if (!Restored)
      return false;
    if (!Call->use_empty())
      Call->replaceAllUsesWith(Restored);
    Call->eraseFromParent();
  }
  F.eraseFromParent();
  return true;
}

void restoreAttribute(Function &Carrier) {
  StringRef Text = Carrier.getName().drop_front(CarriedAttribute.size());
  auto [Name, Setting] = Text.split('=');
  for (User *Use : make_early_inc_range(Carrier.users())) {
    auto *Call = cast<CallInst>(Use);
    if (Text.contains('='))
      Call->getFunction()->addFnAttr(Name, Setting);
    else
      Call->getFunction()->addFnAttr(Attribute::getAttrKindFromName(Name));
    Call->eraseFromParent();
  }
  Carrier.eraseFromParent();
}

// An intrinsic's own address spaces were AMDGPU's all along, and have been renumbered as SPIR-V's.
Error restoreSignature(Function &F, FunctionType *Own) {
  std::string Name = F.getName().str();
  F.setName("");
  FunctionCallee Restored = F.getParent()->getOrInsertFunction(Name, Own);
  for (User *Use : make_early_inc_range(F.users())) {
    auto *Call = cast<CallInst>(Use);
    IRBuilder<> Builder(Call);
    SmallVector<Value *> Args(Call->args());
    for (auto [Arg, T] : zip(Args, Own->params())) {
      if (Arg->getType() == T)
        continue;
      Arg = Arg->stripPointerCasts();
      // A flat pointer that was kept as a private one has lost half of its bits.
      if (Arg->getType()->getPointerAddressSpace() == amdgpu::Private &&
          !isa<AllocaInst>(getUnderlyingObject(Arg)))
        return createStringError("this translator cannot map the pointer given to " + Name);
      Arg = Builder.CreateAddrSpaceCast(Arg, T);
    }
    Value *Result = Builder.CreateCall(Restored, Args);
    Call->replaceAllUsesWith(Builder.CreateAddrSpaceCast(Result, Call->getType()));
    Call->eraseFromParent();
  }
  F.eraseFromParent();
  return Error::success();
}

Error restoreIntrinsic(Function &F) {
  if (!Intrinsic::isOverloaded(F.getIntrinsicID()))
    if (auto *Own = Intrinsic::getType(F.getContext(), F.getIntrinsicID());
        Own != F.getFunctionType())
      return restoreSignature(F, Own);
  F.setCallingConv(CallingConv::C);
  F.setAttributes(Intrinsic::getAttributes(F.getContext(), F.getIntrinsicID()));
  // Its name has the old address spaces.
  if (std::optional<Function *> Renamed = Intrinsic::remangleIntrinsicFunction(&F)) {
    F.replaceAllUsesWith(*Renamed);
    F.eraseFromParent();
  }
  return Error::success();
}

void restoreFunction(Function &F) {
  bool IsKernel = F.getCallingConv() == CallingConv::SPIR_KERNEL;
  F.setCallingConv(IsKernel ? CallingConv::AMDGPU_KERNEL : CallingConv::C);
  F.setConvergent();
  if (MDNode *Bounds = F.getMetadata("max_work_group_size")) {
    uint64_t Threads = mdconst::extract<ConstantInt>(Bounds->getOperand(0))->getZExtValue();
    F.addFnAttr("amdgpu-flat-work-group-size", "1," + utostr(Threads));
  }
  DISubprogram *Debug = F.getSubprogram();
  F.clearMetadata();
  F.setSubprogram(Debug);
  for (Instruction &I : instructions(F))
    if (auto *Call = dyn_cast<CallInst>(&I)) {
      Call->setCallingConv(CallingConv::C);
      // Other calls have this from their function.
      if (Call->isInlineAsm())
        Call->setConvergent();
    }
}

Error restore(Module &M) {
  M.setModuleFlag(Module::Error, "amdhsa_code_object_version", CodeObjectVersion);
  for (GlobalVariable &Variable : M.globals())
    restoreVariable(Variable);
  for (Function &F : make_early_inc_range(M)) {
    if (F.getName().starts_with((Carried + "llvm.").str()))
      F.setName(F.getName().drop_front(Carried.size()).str());
    StringRef Builtin = builtinName(F.getName());
    if (F.getIntrinsicID()) {
      if (Error Refused = restoreIntrinsic(F))
        return Refused;
    } else if (F.getName().starts_with(CarriedAttribute)) {
      restoreAttribute(F);
    } else if (Builtin.empty()) {
      restoreFunction(F);
    } else if (!replaceBuiltin(F, Builtin)) {
      return createStringError("this translator cannot map the builtin " + Builtin + " to AMDGPU");
    }
  }
  std::string Faults;
  raw_string_ostream Log(Faults);
  return verifyModule(M, &Log) ? createStringError(Faults) : Error::success();
}
} // namespace

bool llvm::readSpirvForAmdgpu(LLVMContext &Context, const SPIRV::TranslatorOpts &Options,
                              std::istream &In, Module *&Result, std::string &Error) {
  if (!isMarked(In))
    return readSpirv(Context, Options, In, Result, Error);
  SPIRV::TranslatorOpts WithBuiltins = Options;
  WithBuiltins.setDesiredBIsRepresentation(SPIRV::BIsRepresentation::SPIRVFriendlyIR);
  WithBuiltins.setEmitFunctionPtrAddrSpace(true);
  Module *Read = nullptr;
  if (!readSpirv(Context, WithBuiltins, In, Read, Error))
    return false;
  std::unique_ptr<Module> Spir(Read);
  SpaceMap Spaces = {{spirv::Private, amdgpu::Private},
                     {spirv::Constant, amdgpu::Constant},
                     {spirv::Generic, amdgpu::Flat},
                     {spirv::Code, amdgpu::Flat}};
  auto M = renumbered(*Spir, Spaces, "amdgcn-amd-amdhsa", DataLayout(AmdgpuLayout));
  if (llvm::Error Failure = restore(*M)) {
    Error = toString(std::move(Failure));
    return false;
  }
  Result = M.release();
  return true;
}
