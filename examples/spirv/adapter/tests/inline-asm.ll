target triple = "spirv64-amd-amdhsa"

define spir_kernel void @kernel(ptr addrspace(1) %p, i32 %x) {
  ; CHECK: call i32 asm "v_readfirstlane_b32 $0, $1", "=s,v"(i32 %1) [[CALL:#[0-9]+]]
  %first = call i32 asm "v_readfirstlane_b32 $0, $1", "=s,v"(i32 %x) convergent
  store i32 %first, ptr addrspace(1) %p
  ret void
}

; CHECK: attributes [[CALL]] = { convergent
