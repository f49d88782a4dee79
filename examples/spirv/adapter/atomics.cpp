#include "atomics.h"

#include "convention.h"

#include <llvm/ADT/StringSwitch.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Module.h>

using namespace llvm;

namespace adapter {
namespace {
// SPIR-V's numbers.
enum Scope : unsigned { CrossDevice, Device, Workgroup, Subgroup, Invocation };

enum Semantics : unsigned { Acquire = 2, Release = 4, AcquireRelease = 8, Sequential = 16 };

// A scope or an order that is not known here becomes the strongest, which is always right.
SyncScope::ID scopeOf(Value *Operand) {
  static const char *const Names[] = {"", "agent", "workgroup", "wavefront", "singlethread"};
  auto *Number = dyn_cast<ConstantInt>(Operand);
  bool IsKnown = Number && Number->getZExtValue() <= Invocation;
  return Operand->getContext().getOrInsertSyncScopeID(IsKnown ? Names[Number->getZExtValue()] : "");
}

AtomicOrdering orderOf(Value *Operand) {
  auto *Bits = dyn_cast<ConstantInt>(Operand);
  if (!Bits || Bits->getZExtValue() & Sequential)
    return AtomicOrdering::SequentiallyConsistent;
  if (Bits->getZExtValue() & AcquireRelease)
    return AtomicOrdering::AcquireRelease;
  if (Bits->getZExtValue() & Release)
    return AtomicOrdering::Release;
  return Bits->getZExtValue() & Acquire ? AtomicOrdering::Acquire : AtomicOrdering::Monotonic;
}

AtomicRMWInst::BinOp operationOf(StringRef Name) {
  return StringSwitch<AtomicRMWInst::BinOp>(Name)
      .Case("AtomicExchange", AtomicRMWInst::Xchg)
      .Case("AtomicIAdd", AtomicRMWInst::Add)
      .Case("AtomicISub", AtomicRMWInst::Sub)
      .Case("AtomicAnd", AtomicRMWInst::And)
      .Case("AtomicOr", AtomicRMWInst::Or)
      .Case("AtomicXor", AtomicRMWInst::Xor)
      .Case("AtomicSMin", AtomicRMWInst::Min)
      .Case("AtomicSMax", AtomicRMWInst::Max)
      .Case("AtomicUMin", AtomicRMWInst::UMin)
      .Case("AtomicUMax", AtomicRMWInst::UMax)
      .Case("AtomicFAddEXT", AtomicRMWInst::FAdd)
      .Case("AtomicFMinEXT", AtomicRMWInst::FMin)
      .Case("AtomicFMaxEXT", AtomicRMWInst::FMax)
      .Case("uinc_wrap", AtomicRMWInst::UIncWrap)
      .Case("udec_wrap", AtomicRMWInst::UDecWrap)
      .Default(AtomicRMWInst::BAD_BINOP);
}
} // namespace

void carryWrappingAtomics(Function &F) {
  for (Instruction &I : make_early_inc_range(instructions(F))) {
    auto *Atomic = dyn_cast<AtomicRMWInst>(&I);
    if (!Atomic ||
        !is_contained({AtomicRMWInst::UIncWrap, AtomicRMWInst::UDecWrap}, Atomic->getOperation()))
      continue;
    IRBuilder<> Builder(Atomic);
    Value *Pointer = Atomic->getPointerOperand();
    Type *T = Atomic->getType(), *Number = Builder.getInt32Ty();
    // Each signature needs a name of its own.
    std::string Name =
        (Carried + AtomicRMWInst::getOperationName(Atomic->getOperation()) + "." +
         Twine(T->getIntegerBitWidth()) + "." + Twine(Atomic->getPointerAddressSpace()))
            .str();
    FunctionCallee Carrier =
        F.getParent()->getOrInsertFunction(Name, T, Pointer->getType(), Number, Number, T);
    Atomic->replaceAllUsesWith(
        Builder.CreateCall(Carrier, {Pointer, Builder.getInt32(CrossDevice),
                                     Builder.getInt32(Sequential), Atomic->getValOperand()}));
    Atomic->eraseFromParent();
  }
}

Value *restoreAtomic(StringRef Name, CallInst &Call) {
  IRBuilder<> Builder(&Call);
  SmallVector<Value *> Args(Call.args());
  if (Name == "MemoryBarrier")
    return Builder.CreateFence(orderOf(Args[1]), scopeOf(Args[0]));
  if (Name == "AtomicLoad") {
    LoadInst *Load = Builder.CreateLoad(Call.getType(), Args[0]);
    Load->setAtomic(orderOf(Args[2]), scopeOf(Args[1]));
    return Load;
  }
  if (Name == "AtomicStore") {
    StoreInst *Store = Builder.CreateStore(Args[3], Args[0]);
    Store->setAtomic(orderOf(Args[2]), scopeOf(Args[1]));
    return Store;
  }
  if (Name == "AtomicCompareExchange") {
    Value *Pair = Builder.CreateAtomicCmpXchg(Args[0], Args[5], Args[4], {}, orderOf(Args[2]),
                                              orderOf(Args[3]), scopeOf(Args[1]));
    return Builder.CreateExtractValue(Pair, 0);
  }
  AtomicRMWInst::BinOp Operation = operationOf(Name);
  if (Operation == AtomicRMWInst::BAD_BINOP)
    return nullptr;
  return Builder.CreateAtomicRMW(Operation, Args[0], Args[3], {}, orderOf(Args[2]),
                                 scopeOf(Args[1]));
}
} // namespace adapter
