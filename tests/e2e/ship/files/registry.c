#include <stdio.h>
#include <string.h>
typedef unsigned long u64;
void *__hipRegisterFatBinary(const char **wrapper) {
    const char *bundle = wrapper[1], *entry = bundle + 32;
    if (memcmp(bundle, "__CLANG_OFFLOAD_BUNDLE__", 24)) puts("no bundle");
    for (u64 left = *(u64 *)(bundle + 24); left--;) {
        u64 field[3], sum = 0;
        memcpy(field, entry, 24);
        for (u64 at = 0; at < field[1]; at++) sum = sum * 31 + bundle[field[0] + at];
        if (field[1]) printf("%.*s %lx %lu\n", (int)field[2], entry + 24, sum, (u64)(bundle + field[0]) % 4096);
        entry += 24 + field[2];
    }
    return wrapper;
}
void __hipUnregisterFatBinary() {} void __hipRegisterFunction() {} void __hipRegisterVar() {}
void __hipPopCallConfiguration() {} void hipLaunchKernel() {}
