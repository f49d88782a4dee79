#include <stdio.h>

#ifdef DECOY
#error the caller's CFLAGS reached the build
#endif

void hsa_dispatch(void) { puts("kernel ran"); }
