target triple = "spirv64-amd-amdhsa"

; CHECK: define void @plain() [[PLAIN:#[0-9]+]]
define spir_func void @plain() {
  ret void
}

; CHECK: define amdgpu_kernel void @kernel() [[KERNEL:#[0-9]+]]
; CHECK-NEXT: call void @plain()
define spir_kernel void @kernel() null_pointer_is_valid "denormal-fp-math-f32"="preserve-sign,preserve-sign" "target-features"="+gfx12-insts" "uniform-work-group-size"="true" {
  call spir_func void @plain()
  ret void
}

; CHECK: attributes [[PLAIN]] = { convergent nounwind }
; CHECK: attributes [[KERNEL]] = { convergent nounwind null_pointer_is_valid "denormal-fp-math-f32"="preserve-sign,preserve-sign" "uniform-work-group-size"="true" }
