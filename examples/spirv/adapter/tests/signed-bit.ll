target triple = "spirv64-amd-amdhsa"

; A set bit is -1 to a signed instruction.
; CHECK: [[ONE:%.*]] = select i1 %{{.*}}, i32 -1, i32 0
; CHECK: sitofp i32 [[ONE]] to float
; CHECK: [[TWO:%.*]] = select <2 x i1> %{{.*}}, <2 x i32> splat (i32 -1), <2 x i32> zeroinitializer
; CHECK: sitofp <2 x i32> [[TWO]] to <2 x float>
define spir_kernel void @kernel(ptr addrspace(1) %out, i32 %x, <2 x i32> %pair) {
  %bit = icmp sgt i32 %x, 0
  %one = sitofp i1 %bit to float
  store volatile float %one, ptr addrspace(1) %out
  %bits = icmp sgt <2 x i32> %pair, zeroinitializer
  %two = sitofp <2 x i1> %bits to <2 x float>
  store volatile <2 x float> %two, ptr addrspace(1) %out
  ret void
}
