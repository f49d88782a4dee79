#include <stdio.h>

#ifdef DECOY
#error "CFLAGS reached the build"
#endif

void hsa_dispatch(void) { puts("kernel ran"); }
