/* Stands in for libamdhip64 on a machine with no GPU. KERNEL says what a launch does. */

#include <stdlib.h>
#include <string.h>

#ifndef TARGETS
#define TARGETS "gfx90a:sramecc+:xnack-"
#endif
#ifndef KERNEL
#define KERNEL numbers[thread] = numbers[thread] * 3 + thread + 1
#endif
#ifndef SYNCHRONIZE
#define SYNCHRONIZE 0
#endif

static const char *targets[] = {TARGETS};
static int device;

int hipGetDeviceCount(int *count) { return *count = sizeof targets / sizeof *targets, 0; }
int hipSetDevice(int chosen) { return device = chosen, 0; }
int hipMalloc(void **memory, size_t size) { return !(*memory = malloc(size)); }
int hipFree(void *memory) { return free(memory), 0; }
int hipMemcpy(void *to, void *from, size_t size, int kind) { return memcpy(to, from, size), 0; }
int hipModuleUnload(void *module) { return 0; }
int hipDeviceSynchronize(void) { return SYNCHRONIZE; }
int hipModuleGetFunction(void **kernel, void *module, char *name) { return strcmp(name, "stage_smoke"); }

/* The name comes first; gcnArchName is at this offset in HIP 5 and in its successors' old call. */
int hipGetDeviceProperties(char *properties, int index) {
    strcpy(properties, "AMD Radeon Graphics");
    strcpy(properties + 396, targets[index]);
    return 0;
}

/* Like the real one, it takes only a code object for the GPU: EF_AMDGPU_MACH tells. */
int hipModuleLoadData(void **module, unsigned char *code) {
    int machine = strncmp(targets[device], "gfx90a", 6) ? 0x36 /* gfx1030 */ : 0x3f;
    return memcmp(code, "\177ELF", 4) || code[18] != 224 || code[48] != machine ? 209 : 0;
}

int hipModuleLaunchKernel(void *kernel, unsigned gx, unsigned gy, unsigned gz, unsigned threads,
                          unsigned ty, unsigned tz, unsigned shared, void *stream, void **arguments) {
    unsigned *numbers = *(unsigned **)arguments[0];
    for (unsigned thread = 0; thread < threads; thread++) KERNEL;
    return 0;
}
