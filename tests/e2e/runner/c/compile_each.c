/* Compiles each argument as a kernel's body through hiprtc, and prints the log of each failure.
 * An argument that starts with `-` is an option for the later ones. */

#include <stdio.h>

int hiprtcCreateProgram(void **program, const char *source, const char *name, int, void *, void *);
int hiprtcCompileProgram(void *program, int count, const char **options);
int hiprtcGetProgramLog(void *program, char *log);

int main(int count, char **words) {
    static char source[4096], log[1 << 16];
    const char *options[16] = {"--gpu-architecture=gfx90a"};
    int option_count = 1, has_failed = 0;
    for (char **word = words + 1; *word; word++) {
        void *program;
        if (**word == '-') {
            options[option_count++] = *word;
            continue;
        }
        sprintf(source, "extern \"C\" __attribute__((global)) void one(int *to) {\n%s\n}\n", *word);
        if (hiprtcCreateProgram(&program, source, "one.hip", 0, 0, 0)) return 3;
        if (!hiprtcCompileProgram(program, option_count, options)) continue;
        hiprtcGetProgramLog(program, log);
        printf("the program's log: %s\n", log);
        has_failed = 1;
    }
    return has_failed;
}
