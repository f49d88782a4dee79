target triple = "spirv64-amd-amdhsa"

; CHECK: apply(void (*)()) makes a virtual or indirect call
define spir_func void @_Z5applyPFvvE(ptr %function) {
  call spir_func void %function()
  ret void
}
