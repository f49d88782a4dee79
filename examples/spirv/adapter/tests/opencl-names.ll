; A function of the program that has the name of one of OpenCL's.
target triple = "spirv64-amd-amdhsa"

define spir_func float @_Z3dotff(float %a, float %b) noinline {
  ret float %a
}

define spir_kernel void @kernel(ptr addrspace(1) %p, float %x) {
  ; CHECK: call float @_Z3dotff(
  %own = call spir_func float @_Z3dotff(float %x, float %x)
  store float %own, ptr addrspace(1) %p
  ret void
}

!opencl.ocl.version = !{!0}
!0 = !{i32 2, i32 0}
