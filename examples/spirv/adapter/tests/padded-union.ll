target triple = "spirv64-amd-amdhsa"

%union.Full = type { { i32, [4 x i8] } }
%union.Padded = type { { i8, i32 } }

define spir_kernel void @full({ i8, %union.Full } %u) {
  ret void
}

; CHECK: error: padded takes a union with padding by value
define spir_kernel void @padded({ [2 x %union.Padded] } %u) {
  ret void
}
