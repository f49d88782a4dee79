/* Part of audit.c: records each action of comgr in a file of the folder STAGE_COMPILES.
 *
 * comgr's own switches will not do: they take its log away from the program, add -save-temps to the
 * compile, and need its cache off. So `amd_comgr_do_action` is wrapped as glibc's functions are, and
 * asks comgr for what goes in and comes out. ../evidence/recording.rs reads the files.
 *
 * A file is a series of fields, each "NAME NUMBER SIZE\n" and that many bytes. The request is written
 * before the action, which may end the process. These functions run on any thread, with no lock.
 */

enum { O_TRUNC = 01000, PROT_READ_WRITE = 3, MAP_PRIVATE_ANONYMOUS = 0x22 };
enum { KIND_PRECOMPILED = 3, KIND_DIAGNOSTIC, KIND_LOG, KIND_EXECUTABLE = 8, KINDS = 0x20 };
enum { LANGUAGE_OPENCL_1 = 1, LANGUAGE_OPENCL_2 };
/* Past this many bytes, a process keeps only the code objects of an action that succeeds. */
enum { RECORDING_BUDGET = 128 << 20, SLOTS = 1024 };

typedef unsigned long word;
typedef int comgr_function(word, word, word, word);

static struct {
    char folder[PATH_SIZE], library[PATH_SIZE], appended[PATH_SIZE];
    const struct link_map *map;
    comgr_function *do_action, *set_linking, *set_isa, *destroy_settings;
    unsigned long written;
    /* The settings that link the device libraries. comgr has no function that tells. */
    word linking[SLOTS];
    /* Those that have an ISA. comgr crashes if it is asked for that of another. */
    word with_isa[SLOTS];
} compiles;

static int ask_comgr(const char *name, word a, word b, word c, word d) {
    const unsigned long *value = symbol_value(compiles.map, name);
    return value ? ((comgr_function *)(compiles.map->address + *value))(a, b, c, d) : 1;
}

#define ASK(name, a, b, c, d) ask_comgr("amd_comgr_" #name, (word)(a), (word)(b), (word)(c), (word)(d))

static int has(word *slots, word settings) {
    for (int slot = 0; slot < SLOTS; slot++)
        if (LOAD(slots[slot]) == settings) return 1;
    return 0;
}

static void put_field(long file, const char *name, word number, const char *bytes, word size) {
    char head[80], *end = put(head, name);
    end[-1] = ' ', end = put_number(end, number);
    end[-1] = ' ', end = put_number(end, size);
    end[-1] = '\n';
    kernel(SYS_WRITE, file, (long)head, end - head, 0);
    __atomic_fetch_add(&compiles.written, size, __ATOMIC_RELAXED);
    for (long done; size && (done = kernel(SYS_WRITE, file, (long)bytes, size, 0)) > 0; size -= done)
        bytes += done;
}

static void put_text(long file, const char *name, word number, const char *text) {
    put_field(file, name, number, text, next(text) - text);
}

/* `getter` takes the owner, perhaps an index, and then a size and a buffer. */
static void put_answer(long file, const char *name, const char *getter, word owner, long index) {
    word size = 0, at = (word)&size;
    if (index < 0 ? ask_comgr(getter, owner, at, 0, 0) : ask_comgr(getter, owner, index, at, 0)) return;
    word room = size + 1;
    long bytes = kernel(SYS_MMAP, 0, room, PROT_READ_WRITE, MAP_PRIVATE_ANONYMOUS);
    if (bytes < 0) return;
    if (!(index < 0 ? ask_comgr(getter, owner, at, bytes, 0) : ask_comgr(getter, owner, index, at, bytes)))
        put_field(file, name, 0, (char *)bytes, size);
    kernel(SYS_MUNMAP, bytes, room, 0, 0);
}

/* The kinds in the mask `named` are listed, and those in `whole` come with their bytes. */
static void put_set(long file, const char *side, word set, unsigned named, unsigned whole) {
    for (word kind = 1; kind < KINDS; kind++) {
        word count = 0, data;
        if (!(named >> kind & 1) || ASK(action_data_count, set, kind, &count, 0)) continue;
        for (word index = 0; index < count; index++) {
            if (ASK(action_data_get_data, set, kind, index, &data)) continue;
            put_field(file, side, kind, 0, 0);
            put_answer(file, "name", "amd_comgr_get_data_name", data, -1);
            if (whole >> kind & 1) put_answer(file, "bytes", "amd_comgr_get_data", data, -1);
            ASK(release_data, data, 0, 0, 0);
        }
    }
}

static void put_settings(long file, unsigned action, word settings, unsigned language) {
    word count = 0;
    char folder[PATH_SIZE];
    put_text(file, "action", action, compiles.library);
    put_text(file, "process", kernel(SYS_GETPID, 0, 0, 0, 0), test_id);
    if (read_link("/proc/self/cwd", folder)) put_text(file, "folder", 0, folder);
    put_text(file, "appended", 0, compiles.appended);
    put_field(file, "language", language, 0, 0);
    if (has(compiles.with_isa, settings))
        put_answer(file, "isa", "amd_comgr_action_info_get_isa_name", settings, -1);
    if (has(compiles.linking, settings)) put_field(file, "device-libraries", 1, 0, 0);
    ASK(action_info_get_option_list_count, settings, &count, 0, 0);
    for (word index = 0; index < count; index++)
        put_answer(file, "option", "amd_comgr_action_info_get_option_list_item", settings, index);
}

static long open_record(const char *path, long flags) {
    return kernel(SYS_OPENAT, AT_FDCWD, (long)path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0600);
}

static int wrap_do_action(word action, word settings, word inputs, word results) {
    char path[PATH_SIZE + 64], *end = put(path, compiles.folder);
    long time[2];
    kernel(SYS_MKDIRAT, AT_FDCWD, (long)path, 0700, 0);
    kernel(SYS_CLOCK_GETTIME, CLOCK_MONOTONIC, (long)time, 0, 0);
    end[-1] = '/', end = put_number(end, time[0] * 1000000000 + time[1]);
    end[-1] = '-', put_number(end, kernel(SYS_GETTID, 0, 0, 0, 0));
    long file = settings && inputs && results ? open_record(path, 0) : -1;
    if (file < 0) return compiles.do_action(action, settings, inputs, results);

    unsigned language = 0, messages = 1 << KIND_DIAGNOSTIC | 1 << KIND_LOG;
    ASK(action_info_get_language, settings, &language, 0, 0);
    /* OpenCL's precompiled header is comgr's own. */
    int is_opencl = language == LANGUAGE_OPENCL_1 || language == LANGUAGE_OPENCL_2;
    unsigned whole = ~(is_opencl << KIND_PRECOMPILED), kept = ~0u;
    put_settings(file, action, settings, language);
    put_set(file, "input", inputs, ~messages, whole);
    kernel(SYS_CLOSE, file, 0, 0, 0);

    int status = compiles.do_action(action, settings, inputs, results);
    int is_brief = !status && LOAD(compiles.written) > RECORDING_BUDGET;
    if ((file = open_record(path, is_brief ? O_TRUNC : O_APPEND)) < 0) return status;
    if (is_brief) put_settings(file, action, settings, language), kept = 1 << KIND_EXECUTABLE;
    put_field(file, "status", (unsigned)status, 0, 0);
    put_set(file, "output", results, kept, whole);
    kernel(SYS_CLOSE, file, 0, 0, 0);
    return status;
}

static void replace_slot(word *slots, word old, word new) {
    for (int slot = 0; slot < SLOTS; slot++) {
        word expected = old;
        if (LOAD(slots[slot]) == old &&
            __atomic_compare_exchange_n(&slots[slot], &expected, new, 0, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
            return;
    }
}

static void mark(word *slots, word settings, int is_so) {
    replace_slot(slots, settings, 0);
    if (is_so) replace_slot(slots, 0, settings);
}

static int wrap_set_linking(word settings, word links) {
    mark(compiles.linking, settings, links & 0xff);
    return compiles.set_linking(settings, links, 0, 0);
}

static int wrap_set_isa(word settings, const char *name) {
    int status = compiles.set_isa(settings, (word)name, 0, 0);
    if (!status) mark(compiles.with_isa, settings, name && *name);
    return status;
}

static int wrap_destroy_settings(word settings) {
    mark(compiles.linking, settings, 0), mark(compiles.with_isa, settings, 0);
    return compiles.destroy_settings(settings, 0, 0, 0);
}

static int is_comgr(const struct link_map *map) { return is_copy_of(map->name, "libamd_comgr"); }

/* Called for each library that is mapped. Of two copies of comgr, the first is recorded. */
static void compiles_begin(const struct link_map *map) {
    if (!*compiles.folder || !is_comgr(map)) return;
    for (const struct link_map *other = map->previous; other; other = other->previous)
        if (other == compiles.map && is_comgr(other)) return;
    const char *real = resolve(map->name);
    put(compiles.library, real ? real : map->name);
    compiles.map = map;
    long memory = open_file("/proc/self/mem", O_WRONLY);
    compiles.do_action = redefine(map, memory, "amd_comgr_do_action", wrap_do_action);
    compiles.set_linking =
        redefine(map, memory, "amd_comgr_action_info_set_device_lib_linking", wrap_set_linking);
    compiles.set_isa = redefine(map, memory, "amd_comgr_action_info_set_isa_name", wrap_set_isa);
    compiles.destroy_settings =
        redefine(map, memory, "amd_comgr_destroy_action_info", wrap_destroy_settings);
    kernel(SYS_CLOSE, memory, 0, 0, 0);
}
