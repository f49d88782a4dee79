// A kernel as Tensile writes them: it has labels, and its symbol has no size.
.text
.globl NAME
.p2align 8
.type NAME,@function
NAME:
    s_mov_b32 s0, 1
NAME_label:
    s_mov_b32 s0, VALUE
    s_endpgm

.rodata
.p2align 6
.amdhsa_kernel NAME
    .amdhsa_next_free_vgpr 128
    .amdhsa_next_free_sgpr 8
.end_amdhsa_kernel

.amdgpu_metadata
amdhsa.version: [1, 1]
amdhsa.kernels:
  - .name: NAME
    .symbol: NAME.kd
    .kernarg_segment_size: 0
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .wavefront_size: 64
    .max_flat_workgroup_size: 256
    .sgpr_count: 8
    .vgpr_count: 128
.end_amdgpu_metadata
