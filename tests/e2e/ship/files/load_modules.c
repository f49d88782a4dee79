// Has HIP load each file of a list, and prints the kernel that it took from it. A library stands
// for the bundles that it registers.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int hipModuleLoadData(void **, const void *);
int hipModuleGetFunction(void **, void *, const char *), hipModuleUnload(void *);

static int kernels;

static void report(const char *path, int index, void *module) {
    for (int kernel = 0; kernel < kernels; kernel++) {
        char name[16];
        void *function;
        sprintf(name, "k%d", kernel);
        if (!hipModuleGetFunction(&function, module, name)) printf("%s %d %s\n", path, index, name);
    }
    hipModuleUnload(module);
}

// Given a path, HIP 6.3 aborts where the file has no code for the GPU.
static void *contents(const char *path) {
    FILE *file = fopen(path, "r");
    fseek(file, 0, SEEK_END);
    size_t size = ftell(file);
    void *bytes = malloc(size);
    rewind(file);
    if (fread(bytes, 1, size, file) != size) exit(1);
    fclose(file);
    return bytes;
}

int main(int count, char **words) {
    char path[4096];
    FILE *list = fopen(words[1], "r");
    kernels = atoi(words[2]);
    while (fscanf(list, "%4095s", path) == 1) {
        void *module;
        if (!strstr(path, ".so")) {
            if (!hipModuleLoadData(&module, contents(path))) report(path, 0, module);
            continue;
        }
        void *library = dlopen(path, RTLD_NOW), **wrapper = dlsym(library, "wrappers");
        for (int index = 0; wrapper[3 * index]; index++) {
            if (!hipModuleLoadData(&module, wrapper[3 * index + 1])) report(path, index, module);
        }
    }
    puts("done");
}
