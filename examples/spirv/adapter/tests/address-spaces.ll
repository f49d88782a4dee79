target triple = "spirv64-amd-amdhsa"

; CHECK: target triple = "amdgcn-amd-amdhsa"
; CHECK-DAG: @dynamic = external addrspace(3) global [0 x i32]
; CHECK-DAG: @counter = protected addrspace(1) externally_initialized global i32 0
@dynamic = external addrspace(3) global [0 x i32]
@counter = addrspace(1) global i32 0

; CHECK: define amdgpu_kernel void @kernel(ptr addrspace(1) %0, ptr addrspace(4) byref({{.*}}) align 4
; CHECK: %own = alloca i32, align 4, addrspace(5)
; CHECK: %flat = addrspacecast ptr addrspace(5) %own to ptr{{$}}
; CHECK: "amdgpu-flat-work-group-size"="1,128"
define spir_kernel void @kernel(ptr addrspace(1) %out, ptr byval({ i32, i32 }) align 4 %pair) !max_work_group_size !0 {
  %own = alloca i32
  %flat = addrspacecast ptr %own to ptr addrspace(4)
  %shared = load i32, ptr addrspace(3) @dynamic
  store i32 %shared, ptr addrspace(4) %flat
  ret void
}

!0 = !{i32 128, i32 1, i32 1}
