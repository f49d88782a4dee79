/* Compiles a kernel through hiprtc, as an application does. */

#include <stdio.h>

int hiprtcCreateProgram(void **program, const char *source, const char *name, int, void *, void *);
int hiprtcCompileProgram(void *program, int count, const char **options);

int main(void) {
    void *program;
    const char *option = "--offload-arch=gfx90a";
    const char *source = "extern \"C\" __attribute__((global)) void one(int *to) { *to = 1; }";
    if (hiprtcCreateProgram(&program, source, "one.hip", 0, 0, 0)) return 3;
    if (hiprtcCompileProgram(program, 1, &option)) return 4;
    puts("compiled");
}
