#include "address_spaces.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>
#include <llvm/Transforms/Utils/Cloning.h>

using namespace llvm;

namespace adapter {
namespace {
class Copier final : ValueMapTypeRemapper, ValueMaterializer {
public:
  Copier(const SpaceMap &Spaces, Module &New)
      : Spaces(Spaces), New(New), IsForGpu(StringRef(New.getTargetTriple()).starts_with("amdgcn")) {
  }

  void copy(Module &Old) {
    for (GlobalVariable &Variable : Old.globals())
      declare(Variable);
    for (Function &F : Old)
      declare(F);
    for (GlobalAlias &Alias : Old.aliases())
      Values[&Alias] = map(Alias.getAliasee());
    for (GlobalVariable &Variable : Old.globals())
      if (Variable.hasInitializer())
        cast<GlobalVariable>(Values[&Variable])->setInitializer(map(Variable.getInitializer()));
    for (Function &F : Old)
      if (!F.isDeclaration())
        define(F);
    copyMetadata(Old);
  }

private:
  const SpaceMap &Spaces;
  Module &New;
  const bool IsForGpu;
  DenseMap<Type *, Type *> Types;
  ValueToValueMapTy Values;

  unsigned space(unsigned Old) const { return Spaces.contains(Old) ? Spaces.at(Old) : Old; }

  Constant *map(Constant *Old) { return MapValue(Old, Values, RF_None, this, this); }

  Type *remapType(Type *Old) override {
    if (Old->isPointerTy())
      return PointerType::get(Old->getContext(), space(Old->getPointerAddressSpace()));
    if (Type *Known = Types.lookup(Old))
      return Known;
    SmallVector<Type *> Parts;
    for (Type *Part : Old->subtypes())
      Parts.push_back(remapType(Part));
    // The translator names every struct, and an intrinsic must return one that has no name.
    bool IsSame = ArrayRef(Parts) == Old->subtypes() && !(IsForGpu && Old->isStructTy());
    return Types[Old] = IsSame ? Old : withParts(Old, Parts);
  }

  static Type *withParts(Type *Old, ArrayRef<Type *> Parts) {
    if (Old->isArrayTy())
      return ArrayType::get(Parts[0], Old->getArrayNumElements());
    if (auto *Vector = dyn_cast<VectorType>(Old))
      return VectorType::get(Parts[0], Vector);
    if (Old->isFunctionTy())
      return FunctionType::get(Parts[0], Parts.drop_front(), Old->isFunctionVarArg());
    if (auto *Struct = dyn_cast<StructType>(Old))
      return StructType::get(Old->getContext(), Parts, Struct->isPacked());
    return Old;
  }

  // A cast between two spaces that have become one is no cast.
  Value *materialize(Value *Old) override {
    auto *Cast = dyn_cast<ConstantExpr>(Old);
    if (!Cast || Cast->getOpcode() != Instruction::AddrSpaceCast)
      return nullptr;
    return ConstantExpr::getPointerBitCastOrAddrSpaceCast(map(Cast->getOperand(0)),
                                                          remapType(Cast->getType()));
  }

  static void dropEmptyCasts(Function &F) {
    for (Instruction &I : make_early_inc_range(instructions(F)))
      if (isa<AddrSpaceCastInst, BitCastInst>(I) && I.getType() == I.getOperand(0)->getType()) {
        I.replaceAllUsesWith(I.getOperand(0));
        I.eraseFromParent();
      }
  }

  // AMDGPU has a kernel's aggregate argument in constant memory, and the kernel copies it.
  bool isInConstantMemory(const Argument &A) const {
    return IsForGpu && A.hasByValAttr() &&
           A.getParent()->getCallingConv() == CallingConv::SPIR_KERNEL;
  }

  void declare(GlobalVariable &Old) {
    Type *T = remapType(Old.getValueType());
    // SPIR-V has no empty array, which is how `extern __shared__` is written.
    if (IsForGpu && Old.isDeclaration() && Old.getAddressSpace() == amdgpu::Local)
      T = ArrayType::get(T->isArrayTy() ? T->getArrayElementType() : T, 0);
    auto *Copy =
        new GlobalVariable(New, T, Old.isConstant(), Old.getLinkage(), nullptr, Old.getName(),
                           nullptr, Old.getThreadLocalMode(), space(Old.getAddressSpace()));
    Copy->copyAttributesFrom(&Old);
    Values[&Old] = Copy;
  }

  void declare(Function &Old) {
    auto *T = cast<FunctionType>(remapType(Old.getFunctionType()));
    SmallVector<Type *> Parameters(T->params());
    for (Argument &A : Old.args())
      if (isInConstantMemory(A))
        Parameters[A.getArgNo()] = PointerType::get(Old.getContext(), amdgpu::Constant);
    T = FunctionType::get(T->getReturnType(), Parameters, T->isVarArg());
    Function *Copy = Function::Create(T, Old.getLinkage(), Old.getName(), New);
    Copy->copyAttributesFrom(&Old);
    Values[&Old] = Copy;
  }

  void define(Function &Old) {
    auto *Copy = cast<Function>(Values[&Old]);
    IRBuilder<> Prologue(BasicBlock::Create(Old.getContext(), "", Copy));
    for (Argument &A : Old.args()) {
      Value *Given = Copy->getArg(A.getArgNo());
      Values[&A] = isInConstantMemory(A) ? privateCopy(Prologue, A, Given) : Given;
    }
    SmallVector<ReturnInst *> Returns;
    CloneFunctionInto(Copy, &Old, Values, CloneFunctionChangeType::DifferentModule, Returns, "",
                      nullptr, this, this);
    auto *Entry = cast<BasicBlock>(Values[&Old.getEntryBlock()]);
    Prologue.CreateBr(Entry);
    MergeBlockIntoPredecessor(Entry);
    for (Argument &A : Old.args())
      Copy->addParamAttrs(A.getArgNo(), typedAttributes(A));
    dropEmptyCasts(*Copy);
  }

  Value *privateCopy(IRBuilder<> &Builder, const Argument &Old, Value *Given) {
    AllocaInst *Copy = Builder.CreateAlloca(remapType(Old.getParamByValType()));
    Copy->setAlignment(std::max(Copy->getAlign(), Old.getParamAlign().valueOrOne()));
    Builder.CreateMemCpy(Copy, Copy->getAlign(), Given, Old.getParamAlign(),
                         *Copy->getAllocationSize(New.getDataLayout()));
    return Copy;
  }

  // Cloning leaves the old types in these.
  AttrBuilder typedAttributes(const Argument &Old) {
    AttrBuilder Typed(Old.getContext());
    if (isInConstantMemory(Old))
      Typed.addByRefAttr(remapType(Old.getParamByValType())).addAlignmentAttr(Old.getParamAlign());
    else if (Old.hasByValAttr())
      Typed.addByValAttr(remapType(Old.getParamByValType()));
    else if (Old.hasStructRetAttr())
      Typed.addStructRetAttr(remapType(Old.getParamStructRetType()));
    return Typed;
  }

  // Cloning has listed the compile units. What else the translator notes is not for the GPU.
  void copyMetadata(Module &Old) {
    for (NamedMDNode &List : Old.named_metadata())
      if (IsForGpu ? List.getName() == "llvm.module.flags" : List.getName() != "llvm.dbg.cu")
        for (MDNode *Node : List.operands())
          New.getOrInsertNamedMetadata(List.getName())->addOperand(Node);
    NamedMDNode *Units = New.getNamedMetadata("llvm.dbg.cu");
    if (Units && Units->getNumOperands() == 0)
      Units->eraseFromParent();
  }
};
} // namespace

std::unique_ptr<Module> renumbered(Module &Old, const SpaceMap &Spaces, StringRef Triple,
                                   const DataLayout &Layout) {
  auto New = std::make_unique<Module>(Old.getName(), Old.getContext());
  New->setTargetTriple(Triple);
  New->setDataLayout(Layout);
  Copier(Spaces, *New).copy(Old);
  return New;
}
} // namespace adapter
