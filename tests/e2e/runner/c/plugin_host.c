/* Reaches HIP and hiprtc through dlopen and dlsym, as Python does, and ignores every error.
 *
 *   plugin-host TARGET SOURCE   compiles SOURCE for TARGET, and loads the result as a module
 */

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define CALL(library, name) ((int (*)())dlsym(library, #name))

int main(int count, char **words) {
    void *hip = dlopen("libamdhip64.so.6", RTLD_NOW), *rtc = dlopen("libhiprtc.so.6", RTLD_NOW);
    void *program, *module;
    char flag[64], *option = flag;
    size_t size;
    snprintf(flag, sizeof flag, "--offload-arch=%s", words[1]);
    CALL(rtc, hiprtcCreateProgram)(&program, words[2], "one.hip", 0, NULL, NULL);
    if (CALL(rtc, hiprtcCompileProgram)(program, 1, &option)) return 0;
    CALL(rtc, hiprtcGetCodeSize)(program, &size);
    char *code = malloc(size);
    CALL(rtc, hiprtcGetCode)(program, code);
    CALL(hip, hipModuleLoadData)(&module, code);
    /* A test of HIP's errors: this is no GPU code, so its refusal is no finding. */
    static char zeros[4096];
    CALL(hip, hipModuleLoad)(&module, "absent.co");
    CALL(hip, hipModuleLoadData)(&module, zeros);
}
