#include <dlfcn.h>

void hsa_dispatch(void);

/* As in the real runtime, a compile that fails only means that the kernel does not run. */
int hip_launch(void) {
    void *comgr = dlopen("libamd_comgr.so.3", RTLD_NOW);
    int (*compile)(void) = comgr ? dlsym(comgr, "comgr_compile") : 0;
    if (!compile || compile() != 0)
        return 1;
    hsa_dispatch();
    return 0;
}
