target triple = "spirv64-amd-amdhsa"

; CHECK: Square::area() is virtual or has its address taken
@vtable = addrspace(1) constant ptr @_ZN6Square4areaEv

define spir_func void @_ZN6Square4areaEv() {
  ret void
}
