#define _GNU_SOURCE
#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *volatile translator = "amd-llvm-spirv";

int comgr_compile(void) {
    Dl_info self;
    char *command;
    dladdr(comgr_compile, &self);
    asprintf(&command, "'%s/../bin/%s'", dirname(strdup(self.dli_fname)), translator);
    return system(command);
}
