target triple = "spirv64-amd-amdhsa"

; CHECK: amd-llvm-spirv: error: this translator cannot map the pointer given to llvm.amdgcn.is.shared
define spir_func i1 @is_shared(ptr %p) {
  %shared = call i1 @llvm.amdgcn.is.shared(ptr %p)
  ret i1 %shared
}
