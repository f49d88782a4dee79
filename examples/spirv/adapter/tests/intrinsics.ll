target triple = "spirv64-amd-amdhsa"

define spir_kernel void @kernel(ptr addrspace(1) %p, float %x) {
  ; CHECK: call i32 @llvm.amdgcn.workitem.id.x()
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  ; CHECK: call float @llvm.maximum.f32(float %1, float 1.0
  %most = call float @llvm.maximum.f32(float %x, float 1.0)
  %flat = addrspacecast ptr addrspace(1) %p to ptr addrspace(4)
  ; CHECK: call void @llvm.memset.p0.i32(ptr
  call void @llvm.memset.p4.i32(ptr addrspace(4) %flat, i8 0, i32 %id, i1 false)
  ; CHECK: call void @llvm.trap()
  call void @llvm.trap()
  ret void
}
