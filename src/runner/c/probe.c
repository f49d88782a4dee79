/* Does one thing to a ROCm library, so that a crash or a hang ends this process and not stage.
 *
 *   probe load    LIBRARY
 *   probe reload  LIBRARY
 *   probe compile LIBRARY SOURCE OPTION OUTPUT
 *   probe comgr   LIBRARY INPUT KIND ISA OUTPUT ACTION...
 *   probe action  LIBRARY WORD...
 *   probe devices LIBRARY
 *   probe ping    LIBRARY
 *   probe modules LIBRARY DEVICE LIST
 *   probe launch  LIBRARY DEVICE CODE INPUT OUTPUT
 *
 * A line "@at X" comes before each call, and "@found X" reports a fact. probe.rs reads them.
 */

#include "glibc.h"

enum { FILE_LIMIT = 16 << 20 };
typedef unsigned long handle;

static void *library;

static void at(const char *place) { dprintf(1, "\n@at %s\n", place); }

/* No destructors: a crash in one would hide the first failure. */
static _Noreturn void fail(const char *why) {
    dprintf(1, "%s\n", why);
    _exit(1);
}

static void load(const char *what, const char *path) {
    at(what);
    if (!(library = dlopen(path, RTLD_NOW))) fail(dlerror());
}

static void *function(const char *name) {
    at(name);
    void *found = dlsym(library, name);
    if (!found) fail(dlerror());
    return found;
}

static void check(int status) {
    if (status == 0) return;
    dprintf(1, "it returned status %d\n", status);
    _exit(1);
}

/* Every argument of these interfaces is an integer or a pointer, so each travels as one word. */
typedef int (*call)(handle, handle, handle, handle, handle, handle);
#define SIX(a, b, c, d, e, f, ...) \
    (handle)(a), (handle)(b), (handle)(c), (handle)(d), (handle)(e), (handle)(f)
#define TRY(name, ...) ((call)function(#name))(SIX(__VA_ARGS__, 0, 0, 0, 0, 0, 0))
#define MUST(name, ...) check(TRY(name, __VA_ARGS__))

/* The bytes end in a zero. */
static char *read_file(const char *path, size_t *size) {
    void *file = fopen(path, "rb");
    char *bytes = calloc(FILE_LIMIT + 1, 1);
    if (!file || !bytes) fail("cannot read the input");
    *size = fread(bytes, 1, FILE_LIMIT, file);
    fclose(file);
    return bytes;
}

static void write_file(const char *path, const void *bytes, size_t size) {
    void *file = fopen(path, "wb");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file)) fail("cannot write the result");
}

static void reload(const char *path) {
    at("unload");
    if (dlclose(library)) fail(dlerror());
    load("reload", path);
}

static void compile(const char *source, const char *option, const char *output) {
    size_t size;
    handle program;
    MUST(hiprtcCreateProgram, &program, read_file(source, &size), "smoke.hip", 0, 0, 0);
    int status = TRY(hiprtcCompileProgram, program, 1, &option);
    if (status) {
        MUST(hiprtcGetProgramLogSize, program, &size);
        char *log = calloc(size + 1, 1);
        if (size) MUST(hiprtcGetProgramLog, program, log);
        at("hiprtcCompileProgram");
        dprintf(1, "%s\n", log);
        check(status);
    }
    MUST(hiprtcGetCodeSize, program, &size);
    char *code = calloc(size + 1, 1);
    MUST(hiprtcGetCode, program, code);
    write_file(output, code, size);
    MUST(hiprtcDestroyProgram, &program);
}

/* Each action's output is the next one's input. */
static void comgr(const char *input, int kind, const char *isa, const char *output, char **actions) {
    enum { LANGUAGE_HIP = 3, EXECUTABLE = 8 };
    size_t size;
    handle data, set, settings;
    char *bytes = read_file(input, &size);
    MUST(amd_comgr_create_data, kind, &data);
    MUST(amd_comgr_set_data, data, size, bytes);
    MUST(amd_comgr_set_data_name, data, input);
    MUST(amd_comgr_create_data_set, &set);
    MUST(amd_comgr_data_set_add, set, data);
    MUST(amd_comgr_create_action_info, &settings);
    MUST(amd_comgr_action_info_set_isa_name, settings, isa);
    MUST(amd_comgr_action_info_set_language, settings, LANGUAGE_HIP);
    for (handle result; *actions; actions++, set = result) {
        MUST(amd_comgr_create_data_set, &result);
        MUST(amd_comgr_do_action, atoi(*actions), settings, set, result);
    }
    MUST(amd_comgr_action_data_get_data, set, EXECUTABLE, 0, &data);
    MUST(amd_comgr_get_data, data, &size, 0);
    bytes = calloc(size + 1, 1);
    MUST(amd_comgr_get_data, data, &size, bytes);
    write_file(output, bytes, size);
}

/* The layout of hipDeviceProp_t changes between releases; the target is its last "gfx" string. */
static void devices(void) {
    enum { ROOM = 16384, NO_DEVICE = 100, INVALID_DEVICE = 101 };
    int count = 0, status = TRY(hipGetDeviceCount, &count);
    if (status == NO_DEVICE || status == INVALID_DEVICE) return;
    check(status);
    for (int device = 0; device < count; device++) {
        char *properties = calloc(ROOM + 4, 1), *target = "";
        MUST(hipGetDeviceProperties, properties, device);
        for (char *text = properties; text < properties + ROOM; text++)
            if (text[0] == 'g' && text[1] == 'f' && text[2] == 'x') target = text;
        dprintf(1, "\n@found %s\n", target);
    }
}

/* Has the first GPU fill some memory. A hung GPU is still listed, but never ends this. */
static void ping(void) {
    enum { TO_HOST = 2, SIZE = 64 };
    handle memory;
    char bytes[SIZE];
    MUST(hipMalloc, &memory, SIZE);
    MUST(hipMemset, memory, 1, SIZE);
    MUST(hipDeviceSynchronize, 0);
    MUST(hipMemcpy, bytes, memory, SIZE, TO_HOST);
    MUST(hipFree, memory);
}

/* Hands code to HIP where it lies in its file, as a program does. The list is pairs of strings: a
 * file and an offset. The virtual GPU records HIP's answers.
 */
static void modules(int device, const char *list) {
    enum { SEEK_END = 2, PROT_READ = 1, MAP_PRIVATE = 2 };
    size_t list_size;
    const char *entry = read_file(list, &list_size), *end = entry + list_size, *mapped = "";
    char *bytes = 0;
    MUST(hipSetDevice, device);
    while (entry < end) {
        const char *offset = entry + strlen(entry) + 1;
        if (strcmp(entry, mapped)) {
            int file = open(mapped = entry, 0);
            bytes = mmap(0, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
            if (bytes == (char *)-1) fail("cannot map a file of GPU code");
            close(file);
        }
        handle module;
        if (!TRY(hipModuleLoadData, &module, bytes + atol(offset))) TRY(hipModuleUnload, module);
        entry = offset + strlen(offset) + 1;
    }
}

/* Runs `stage_smoke` with one thread for each 32-bit number of the input. */
static void launch(int device, const char *code, const char *input, const char *output) {
    enum { TO_DEVICE = 1, TO_HOST = 2 };
    typedef int (*launcher)(handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                            unsigned, void *, void **, void **);
    size_t size;
    handle module, kernel, memory;
    MUST(hipSetDevice, device);
    MUST(hipModuleLoadData, &module, read_file(code, &size));
    MUST(hipModuleGetFunction, &kernel, module, "stage_smoke");
    char *numbers = read_file(input, &size);
    MUST(hipMalloc, &memory, size);
    MUST(hipMemcpy, memory, numbers, size, TO_DEVICE);
    void *arguments[] = {&memory};
    launcher start = (launcher)function("hipModuleLaunchKernel");
    check(start(kernel, 1, 1, 1, size / 4, 1, 1, 0, 0, arguments, 0));
    MUST(hipDeviceSynchronize, 0);
    MUST(hipMemcpy, numbers, memory, size, TO_HOST);
    write_file(output, numbers, size);
    MUST(hipFree, memory);
    MUST(hipModuleUnload, module);
}

#include "probe_action.h"

int main(int count, char **words) {
    if (count < 3) fail("usage: probe JOB LIBRARY ...");
    const char *job = words[1];
    char **rest = words + 3;
    load("load", words[2]);
    if (!strcmp(job, "reload")) reload(words[2]);
    else if (!strcmp(job, "compile") && count == 6) compile(rest[0], rest[1], rest[2]);
    else if (!strcmp(job, "comgr") && count > 7) comgr(rest[0], atoi(rest[1]), rest[2], rest[3], rest + 4);
    else if (!strcmp(job, "action") && count > 7) action(rest);
    else if (!strcmp(job, "devices")) devices();
    else if (!strcmp(job, "ping")) devices(), ping();
    else if (!strcmp(job, "modules") && count == 5) modules(atoi(rest[0]), rest[1]);
    else if (!strcmp(job, "launch") && count == 7) launch(atoi(rest[0]), rest[1], rest[2], rest[3]);
    else if (strcmp(job, "load")) fail("unknown job");
    at("exit");
    return 0;
}
