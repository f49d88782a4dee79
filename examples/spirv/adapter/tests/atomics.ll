target triple = "spirv64-amd-amdhsa"

define spir_kernel void @kernel(ptr addrspace(1) %p) {
  ; CHECK: atomicrmw add ptr addrspace(1) %0, i32 1 syncscope("agent") monotonic
  %added = atomicrmw add ptr addrspace(1) %p, i32 1 syncscope("device") monotonic
  ; CHECK: atomicrmw umin ptr addrspace(1) %0, i32 2 syncscope("workgroup") acq_rel
  %least = atomicrmw umin ptr addrspace(1) %p, i32 2 syncscope("workgroup") acq_rel
  ; CHECK: atomicrmw uinc_wrap ptr addrspace(1) %0, i32 9 seq_cst
  %next = atomicrmw uinc_wrap ptr addrspace(1) %p, i32 9 monotonic
  ; CHECK: cmpxchg ptr addrspace(1) %0, i32 3, i32 4 seq_cst acquire
  %pair = cmpxchg ptr addrspace(1) %p, i32 3, i32 4 seq_cst acquire
  ; CHECK: load atomic i32, ptr addrspace(1) %0 acquire
  %seen = load atomic i32, ptr addrspace(1) %p acquire, align 4
  ; CHECK: store atomic i32 5, ptr addrspace(1) %0 release
  store atomic i32 5, ptr addrspace(1) %p release, align 4
  ; CHECK: fence syncscope("workgroup") release
  fence syncscope("workgroup") release
  ret void
}
