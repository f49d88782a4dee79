/* Records how the runtime answers the program: the driver never learns of code that was refused,
 * nor of a kernel's name. Each function here calls the real one and changes nothing.
 *
 * Programs and the runtime's own libraries also find these functions with dlsym, so that is
 * wrapped too. So is dlopen, with which a library can be made to bypass all of them.
 */

#include "stand_in.h"

#define WRAPPED(X) \
    X(__hipRegisterFatBinary) \
    X(__hipUnregisterFatBinary) \
    X(hipModuleLoad) \
    X(hipModuleLoadData) \
    X(hipModuleLoadDataEx) \
    X(hipLaunchKernel) \
    X(hipLaunchKernel_spt) \
    X(hiprtcCompileProgram) \
    X(hiprtcLinkComplete) \
    X(amd_comgr_do_action) \
    X(hsa_code_object_reader_create_from_memory) \
    X(hsa_executable_load_agent_code_object) \
    X(hsa_executable_symbol_get_info)

/* Every argument of these functions travels as whole words, and none has more than eight. */
#define PARAMETERS u64 a, u64 b, u64 c, u64 d, u64 e, u64 f, u64 g, u64 h
#define ARGUMENTS a, b, c, d, e, f, g, h
typedef u64 function(PARAMETERS);

#define DECLARE(name) \
    static function wrap_##name; \
    EXPORT function name __attribute__((alias("wrap_" #name)));
#define INDEX(name) AT_##name,
#define ENTRY(name) {#name, wrap_##name, 0},

WRAPPED(DECLARE)
enum { WRAPPED(INDEX) };
static struct wrapped {
    const char *name;
    function *wrapper, *real;
} wrapped[] = {WRAPPED(ENTRY)};

/* A library that a plugin brought along is not among the next ones, so then each is asked. */
static function *real(struct wrapped *entry) {
    if (entry->real || (entry->real = next_function(entry->name))) return entry->real;
    for (struct link_map *map = dlopen(0, RTLD_LAZY); map && !entry->real; map = map->next) {
        void *library = *map->name ? dlopen(map->name, RTLD_LAZY | RTLD_NOLOAD) : 0;
        function *found = library ? real_dlsym()(library, entry->name) : 0;
        if (found && found != entry->wrapper) entry->real = found;
        else if (library) dlclose(library);
    }
    dlerror();
    return entry->real;
}

static u64 call(u32 index, PARAMETERS) {
    enum { UNKNOWN_ERROR = 999 };
    function *found = real(&wrapped[index]);
    return found ? found(ARGUMENTS) : UNKNOWN_ERROR;
}

__attribute__((noinline)) static void *look_up(struct wrapped *entry, void *library) {
    function *found = real_dlsym()(library, entry->name);
    /* Our own definition must not make a program believe that ROCm is loaded. */
    if (found == entry->wrapper) return real(entry) ? (void *)found : next_function(entry->name);
    if (found) entry->real = found;
    return found ? entry->wrapper : 0;
}

/* Libraries that are opened with RTLD_DEEPBIND call HIP and glibc directly. This is the number of
 * files that the process had before such an opening, until the new ones have been recorded. */
static u32 files_before_deep;
static int deep_opener;

__attribute__((noinline)) static void record_deep_files(void) {
    if (!files_before_deep || deep_opener != syscall(SYS_GETTID)) return;
    u32 older = files_before_deep;
    char file[PATH_SIZE];
    files_before_deep = 0;
    record_process();
    for (struct link_map *map = dlopen(0, RTLD_LAZY); map; map = map->next) {
        if (older) older--;
        else if (strstr(map->name, "/libhsa-runtime64")) unknown_request("deep", 0);
        else if (realpath(map->name, file)) record_file("deep", 0, file);
    }
}

__attribute__((destructor)) static void record_last_deep_files(void) { record_deep_files(); }

__attribute__((noinline)) static void expect_deep_files(void) {
    record_deep_files();
    if (files_before_deep) return;
    u32 count = 0;
    for (struct link_map *map = dlopen(0, RTLD_LAZY); map; map = map->next) count++;
    deep_opener = syscall(SYS_GETTID), files_before_deep = count;
}

/* Both of these must end in a tail call, since glibc's answer depends on who called. So what dlopen
 * brought is looked at only in the opener's next call. */
EXPORT void *dlopen(const char *path, int flags) {
    static __typeof__(dlopen) *next;
    if (!next) next = next_function("dlopen");
    if (flags & RTLD_DEEPBIND) expect_deep_files();
    else if (path) record_deep_files();
    return next(path, flags);
}

EXPORT void *dlsym(void *library, const char *name) {
    if (library && library != RTLD_NEXT) record_deep_files();
    for (u32 i = 0; library != RTLD_NEXT && i < COUNT(wrapped); i++)
        if (*name == *wrapped[i].name && !strcmp(name, wrapped[i].name)) return look_up(&wrapped[i], library);
    return real_dlsym()(library, name);
}

/* The real path of the file that is mapped at an address; empty if there is none. */
static const char *file_at(const void *address, char *path) {
    Dl_info info, program;
    if (!dladdr(address, &info)) return "";
    /* The program goes by the name that it was started with, which need not be a path. */
    struct link_map *first = dlopen(0, RTLD_LAZY);
    int is_program = dladdr(first->dynamic, &program) && program.base == info.base;
    return realpath(is_program ? "/proc/self/exe" : info.file, path) ? path : info.file;
}

/* Another function of the library that holds a wrapped one; null if it has none of that name. */
static function *beside(u32 index, const char *name) {
    Dl_info info;
    void *library = dladdr(wrapped[index].real, &info) ? dlopen(info.file, RTLD_LAZY | RTLD_NOLOAD) : 0;
    function *found = library ? real_dlsym()(library, name) : 0;
    if (library) dlclose(library);
    return found;
}

#define CALL(found, a, b, c) (found)((u64)(a), (u64)(b), (u64)(c), 0, 0, 0, 0, 0)

static const char *error_name(u32 index, int status) {
    function *get_name = status ? beside(index, "hipGetErrorName") : 0;
    return get_name ? (const char *)CALL(get_name, status, 0, 0) : "";
}

/* Fat binaries. The runtime loads one only when it is first used, so they are tried afterwards. */

/* The addresses that need no further record, until a file is closed and another may get them. */
static void *last_file;
static u64 last_failure, seen[1 << 12];

static u64 wrap___hipRegisterFatBinary(PARAMETERS) {
    static int described;
    const u32 *wrapper = (void *)a;
    Dl_info holder;
    if (dladdr(wrapper, &holder) && holder.base != last_file) {
        char file[PATH_SIZE];
        if (described != getpid()) record_process();
        described = getpid(), last_file = holder.base;
        record_file("holds", wrapper[0], file_at(wrapper, file));
    }
    return call(AT___hipRegisterFatBinary, ARGUMENTS);
}

static u64 wrap___hipUnregisterFatBinary(PARAMETERS) {
    last_file = 0, last_failure = 0;
    for (u32 i = 0; i < COUNT(seen); i++) __atomic_store_n(&seen[i], 0, __ATOMIC_RELAXED);
    return call(AT___hipUnregisterFatBinary, ARGUMENTS);
}

static u64 launch(u32 index, PARAMETERS) {
    char file[PATH_SIZE];
    /* HIP aborts in a kernel's first launch if the code that it loaded lacks that kernel. */
    int is_first = __atomic_exchange_n(&seen[a / 8 % COUNT(seen)], a, __ATOMIC_RELAXED) != a;
    if (is_first) record("launching", a, file_at((void *)a, file), "");
    int status = call(index, ARGUMENTS);
    if (is_first) record("launched", a, "", "");
    u64 failure = a ^ (u64)status << 48;
    if (status && failure != last_failure) {
        last_failure = failure;
        record("launch", status, file_at((void *)a, file), error_name(index, status));
    }
    return status;
}

static u64 wrap_hipLaunchKernel(PARAMETERS) { return launch(AT_hipLaunchKernel, ARGUMENTS); }
static u64 wrap_hipLaunchKernel_spt(PARAMETERS) { return launch(AT_hipLaunchKernel_spt, ARGUMENTS); }

/* Modules. A call has a record at each end, so that a crash in it shows. */

typedef u64 __attribute__((aligned(1))) word;

/* The size that the header of a code object or a bundle states; 0 for anything else. */
static u64 image_size(const u8 *image) {
    const char *text = (const char *)image;
    if (starts_with(text, "\177ELF")) return *(word *)(image + 40) + 64 * (image[60] | image[61] << 8);
    if (starts_with(text, "CCOB")) return image[4] < 2 ? 0 : *(word *)(image + 8) & (image[4] == 2 ? ~0u : ~0ul);
    if (!starts_with(text, "__CLANG_OFFLOAD_BUNDLE__")) return 0;
    u64 size = 0;
    const word *entry = (word *)(image + 32);
    for (u64 left = *(word *)(image + 24); left; left--) {
        if (entry[0] + entry[1] > size) size = entry[0] + entry[1];
        entry = (word *)((u8 *)(entry + 3) + entry[2]);
    }
    return size;
}

/* Modules are copied beside the journal, since the program may free or delete them. A refused one
 * tells the cause, and one that loaded tells whether the program had a fallback. Of the latter only
 * the first are kept, and each that follows a refusal. */
enum { LARGEST_COPY = 256 << 20, KEPT_COPIES = 32 << 20 };

/* Copies a file, or else an image in memory. Returns the size, and the copy's `path`. */
static long save_module(const char *original, const u8 *image, char *path) {
    static u32 saved;
    u32 number = __atomic_fetch_add(&saved, 1, __ATOMIC_RELAXED);
    snprintf(path, PATH_SIZE, "%s-%d-%lu-%u", journal_path(), getpid(), now(), number);
    int to = open_unredirected(path, O_WRONLY | O_CREAT | O_TRUNC);
    long size = 0;
    if (original) {
        int from = open_unredirected(original, O_NONBLOCK);
        size = syscall(SYS_SENDFILE, to, from, 0ul, (u64)LARGEST_COPY);
        close_unseen(from);
    } else if (image && image_size(image) < LARGEST_COPY) {
        size = syscall(SYS_WRITE, to, image, image_size(image));
    }
    close_unseen(to);
    if (size < 0 || (!size && !original) || size == LARGEST_COPY) return unlink(path), 0;
    record("image", 0, path, "");
    return size;
}

/* This comes before the load, which then leaves HIP's last error as it would have. */
static int current_device(u32 index) {
    function *get_device = real(&wrapped[index]) ? beside(index, "hipGetDevice") : 0;
    int device = 0;
    if (get_device) CALL(get_device, &device, 0, 0);
    return device;
}

static u64 load_module(u32 index, PARAMETERS) {
    static u64 kept, follows_refusal;
    char file[PATH_SIZE], copy[PATH_SIZE];
    int is_file = index == AT_hipModuleLoad;
    const char *original = is_file && b && realpath((char *)b, file) ? file : "";
    record("load", current_device(index), wrapped[index].name, original);
    if (is_file && b && !*original) record("absent", 0, (char *)b, "");
    /* The probe is told which files to offer, so copies of those would be wasted. */
    int copies = !getenv("STAGE_VIRTUAL_GPU_NO_COPIES");
    /* HIP may abort in the call. A file is still there then. */
    long size = copies && !is_file ? save_module(0, (u8 *)b, copy) : 0;
    int status = call(index, ARGUMENTS);
    int is_wanted = status || follows_refusal || kept < KEPT_COPIES;
    if (copies && is_file && is_wanted) size = save_module(original, 0, copy);
    if (size && !is_wanted) unlink(copy);
    kept += size, follows_refusal = status != 0;
    record("return", status, wrapped[index].name, error_name(index, status));
    return status;
}

static u64 wrap_hipModuleLoad(PARAMETERS) { return load_module(AT_hipModuleLoad, ARGUMENTS); }
static u64 wrap_hipModuleLoadData(PARAMETERS) { return load_module(AT_hipModuleLoadData, ARGUMENTS); }
static u64 wrap_hipModuleLoadDataEx(PARAMETERS) { return load_module(AT_hipModuleLoadDataEx, ARGUMENTS); }

/* What HIP chose is what it hands to ROCr: the number is the ELF header's `e_flags`. */
static u64 wrap_hsa_code_object_reader_create_from_memory(PARAMETERS) {
    if (a && b >= 64) record("object", (u32)*(word *)(a + 48), "", "");
    return call(AT_hsa_code_object_reader_create_from_memory, ARGUMENTS);
}

static u64 wrap_hsa_executable_load_agent_code_object(PARAMETERS) {
    enum { VARIABLE_UNDEFINED = 0x1015 };
    int status = call(AT_hsa_executable_load_agent_code_object, ARGUMENTS);
    if (status == VARIABLE_UNDEFINED) record("undefined", 0, "", "");
    return status;
}

/* Compiles. */

/* The caller frees it. Null if there is none. */
static char *compile_log(u32 index, u64 program) {
    function *get_size = beside(index, "hiprtcGetProgramLogSize");
    function *get_log = beside(index, "hiprtcGetProgramLog");
    size_t size = 0;
    if (!get_size || !get_log || (int)CALL(get_size, program, &size, 0) || !size) return 0;
    char *log = calloc(size + 1, 1);
    if (log) CALL(get_log, program, log, 0);
    return log;
}

static u64 compile(u32 index, PARAMETERS) {
    char library[PATH_SIZE];
    record("compile", 0, wrapped[index].name, file_at(real(&wrapped[index]), library));
    int status = call(index, ARGUMENTS);
    char *log = status && a && index == AT_hiprtcCompileProgram ? compile_log(index, a) : 0;
    record("return", status, wrapped[index].name, log ? log : "");
    free(log);
    return status;
}

static u64 wrap_hiprtcCompileProgram(PARAMETERS) { return compile(AT_hiprtcCompileProgram, ARGUMENTS); }
static u64 wrap_hiprtcLinkComplete(PARAMETERS) { return compile(AT_hiprtcLinkComplete, ARGUMENTS); }
static u64 wrap_amd_comgr_do_action(PARAMETERS) { return compile(AT_amd_comgr_do_action, ARGUMENTS); }

/* Kernels. A packet names its kernel by an address, which the runtime first asks ROCr for. */

static struct kernel {
    struct kernel *next;
    u64 object;
    int is_recorded;
    char name[];
} *kernels[1 << 14];

/* `__cxa_demangle` of the C++ library that ROCr uses. */
static function *demangle;

/* Kernel descriptors are 64 bytes apart. */
static struct kernel **bucket(u64 object) { return &kernels[object / 64 % COUNT(kernels)]; }

/* The newest comes first, since an unloaded module's addresses are used again. */
static void remember_kernel(u64 symbol, u64 object) {
    enum { NAME_LENGTH = 1, NAME = 2 };
    function *get_info = wrapped[AT_hsa_executable_symbol_get_info].real;
    u32 length = 0;
    CALL(get_info, symbol, NAME_LENGTH, &length);
    struct kernel *kernel = calloc(1, sizeof *kernel + length + 1);
    if (!kernel) return;
    CALL(get_info, symbol, NAME, kernel->name);
    if (length > 3 && !strcmp(kernel->name + length - 3, ".kd")) kernel->name[length - 3] = 0;
    if (!demangle && starts_with(kernel->name, "_Z"))
        demangle = beside(AT_hsa_executable_symbol_get_info, "__cxa_demangle");
    kernel->object = object;
    pthread_mutex_lock(&lock);
    kernel->next = *bucket(object);
    *bucket(object) = kernel;
    pthread_mutex_unlock(&lock);
}

static u64 wrap_hsa_executable_symbol_get_info(PARAMETERS) {
    enum { KERNEL_OBJECT = 22 };
    int status = call(AT_hsa_executable_symbol_get_info, ARGUMENTS);
    if (!status && (u32)b == KERNEL_OBJECT) remember_kernel(a, *(u64 *)c);
    return status;
}

/* ROCr's own kernels have no symbol, and so no record. */
void record_kernel(u64 object) {
    struct kernel *kernel = *bucket(object);
    while (kernel && kernel->object != object) kernel = kernel->next;
    if (!kernel || kernel->is_recorded) return;
    /* What comes behind HIP's own waits would run too early, and only a kernel may end them. */
    if (!strcmp(kernel->name, "__amd_rocclr_streamOpsWait") || !strcmp(kernel->name, "__amd_rocclr_batchMemOp"))
        unknown_request("wait", 0);
    kernel->is_recorded = 1;
    char *plain = demangle && starts_with(kernel->name, "_Z") ? (char *)CALL(demangle, kernel->name, 0, 0) : 0;
    record("kernel", 0, plain ? plain : kernel->name, "");
    free(plain);
}
