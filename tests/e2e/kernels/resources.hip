// One kernel for each thing that shapes the figures. It needs no headers.
#define KERNEL extern "C" __attribute__((global))
#define CALLED __attribute__((device, noinline))
#define THREADS(least, most) __attribute__((amdgpu_flat_work_group_size(least, most)))
#define ID __builtin_amdgcn_workitem_id_x()

KERNEL void empty() {}

#define VGPRS(last) KERNEL THREADS(1, 256) void up_to_##last() { asm volatile("" ::: #last); }
VGPRS(v23) VGPRS(v24) VGPRS(v63) VGPRS(v64) VGPRS(v96) VGPRS(v128) VGPRS(v168) VGPRS(v255)
VGPRS(s70) VGPRS(s85) VGPRS(s99)

#define LDS(bytes, threads)                                                                        \
    KERNEL THREADS(1, threads) void lds_##bytes##_##threads(char *p) {                             \
        __attribute__((shared)) volatile char shared[bytes];                                       \
        shared[ID] = *p;                                                                           \
        *p = shared[p[1]];                                                                         \
    }
LDS(100, 64) LDS(3000, 64) LDS(3000, 128) LDS(5000, 96) LDS(9000, 192) LDS(13000, 256)
LDS(22000, 320) LDS(33000, 1024) LDS(65536, 256) LDS(20000, 768)

KERNEL THREADS(1, 768) void bounded(int *p) { *p = ID; }
KERNEL THREADS(1, 256) __attribute__((amdgpu_waves_per_eu(2, 4))) void few_waves(int *p) { *p = ID; }

#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
KERNEL THREADS(1, 256) void accumulators() { asm volatile("" ::: "v41", "a99"); }
KERNEL THREADS(1, 256) void few_accumulators() { asm volatile("" ::: "v70", "a3"); }
#endif

KERNEL __attribute__((amdgpu_num_vgpr(24))) void spills_vgprs(volatile float *p) {
    float kept[64];
#pragma unroll
    for (int i = 0; i < 64; i++) kept[i] = p[ID + i];
#pragma unroll
    for (int i = 0; i < 64; i++) p[ID + i] = kept[63 - i];
}

KERNEL void spills_sgprs() {
    int kept[120];
#pragma unroll
    for (int i = 0; i < 120; i++) asm volatile("s_mov_b32 %0, 0" : "=s"(kept[i]));
#pragma unroll
    for (int i = 0; i < 120; i++) asm volatile("" ::"s"(kept[i]));
}

KERNEL void private_array(int *p) {
    volatile int own[100];
    own[p[0]] = 1;
    p[1] = own[p[2]];
}

static CALLED int callee(int x) {
    volatile int own[10];
    own[x] = x;
    asm volatile("" ::: "v70");
    return own[1];
}
KERNEL THREADS(1, 256) void calls(int *p) { *p = callee(*p); }

static CALLED int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
KERNEL void recurses(int *p) { *p = fibonacci(*p); }

namespace space {
template <class T> __attribute__((global)) void scale(T *p, T by) { p[ID] *= by; }
template __attribute__((global)) void scale(float *, float);
}
