// amd-llvm-spirv [-r] INPUT -o OUTPUT
#include "from_spirv.h"
#include "to_spirv.h"

#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/SourceMgr.h>
#include <sstream>

using namespace llvm;

namespace {
struct Request {
  StringRef Input, Output;
  bool IsReverse = false;
};

Expected<Request> parse(ArrayRef<char *> Words) {
  Request Asked;
  for (size_t I = 0; I < Words.size(); ++I) {
    StringRef Word = Words[I];
    if (Word == "-o" && I + 1 < Words.size())
      Asked.Output = Words[++I];
    else if (Word == "-r")
      Asked.IsReverse = true;
    else if (!Word.starts_with("-") && Asked.Input.empty())
      Asked.Input = Word;
    // clang chooses extensions with these. The way back needs the adapter's own choice.
    else if (!Word.starts_with("--spirv-"))
      return createStringError("unexpected argument " + Word);
  }
  if (Asked.Input.empty() || Asked.Output.empty())
    return createStringError("usage: amd-llvm-spirv [-r] INPUT -o OUTPUT");
  return Asked;
}

Expected<std::string> bitcodeToSpirv(MemoryBufferRef Input) {
  LLVMContext Context;
  SMDiagnostic Problem;
  std::unique_ptr<Module> M = parseIR(Input, Problem, Context);
  if (!M)
    return createStringError(Problem.getMessage());
  return adapter::toSpirv(*M);
}

Expected<std::string> spirvToBitcode(MemoryBufferRef Input) {
  LLVMContext Context;
  SPIRV::TranslatorOpts Options;
  Options.enableAllExtensions();
  std::istringstream In(Input.getBuffer().str());
  std::string Problem, Bitcode;
  Module *Read = nullptr;
  if (!readSpirvForAmdgpu(Context, Options, In, Read, Problem))
    return createStringError(Problem);
  std::unique_ptr<Module> M(Read);
  raw_string_ostream Out(Bitcode);
  WriteBitcodeToFile(*M, Out);
  return Bitcode;
}
} // namespace

int main(int Count, char **Words) {
  ExitOnError Check("amd-llvm-spirv: error: ");
  Request Asked = Check(parse(ArrayRef(Words, Count).drop_front()));
  auto Input = MemoryBuffer::getFile(Asked.Input);
  if (!Input)
    Check(createFileError(Asked.Input, Input.getError()));
  std::string Bytes = Check(Asked.IsReverse ? spirvToBitcode(**Input) : bitcodeToSpirv(**Input));
  // This renames a new file into place, for clang may name one file as both input and output.
  Check(writeToOutput(Asked.Output, [&](raw_ostream &Out) {
    Out << Bytes;
    return Error::success();
  }));
}
