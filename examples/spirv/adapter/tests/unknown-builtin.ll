target triple = "spirv64-amd-amdhsa"

; CHECK: cannot map the builtin ControlBarrier to AMDGPU
declare spir_func void @_Z22__spirv_ControlBarrieriii(i32, i32, i32)

define spir_kernel void @kernel() {
  call spir_func void @_Z22__spirv_ControlBarrieriii(i32 2, i32 2, i32 272)
  ret void
}
