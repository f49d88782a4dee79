target triple = "spirv64-amd-amdhsa"

define spir_kernel void @kernel(ptr addrspace(1) %p, i32 %x) {
  ; CHECK: call { i32, i1 } @llvm.sadd.with.overflow.i32(i32 %1, i32 1)
  %pair = call { i32, i1 } @llvm.sadd.with.overflow.i32(i32 %x, i32 1)
  ; CHECK: [[HIDDEN:%.*]] = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  ; CHECK: [[FLAT:%.*]] = addrspacecast ptr addrspace(4) [[HIDDEN]] to ptr
  ; CHECK: %any = load ptr, ptr [[FLAT]]
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %any = load ptr addrspace(4), ptr addrspace(4) %hidden
  ; CHECK: call i1 @llvm.amdgcn.is.shared(ptr %any)
  %cast = addrspacecast ptr addrspace(4) %any to ptr
  %shared = call i1 @llvm.amdgcn.is.shared(ptr %cast)
  ret void
}
