/* ld.so's auditor (see rtld-audit(7)): records each file that a process maps from outside the tree.
 *
 * It uses no libc, since a second one in every process would cost time and static TLS.
 * STAGE_WATCH names one file. That starts with the rules, and records are appended to it;
 * load_log.rs writes the former and reads the latter. ld.so holds its lock around every call.
 */

#if defined(__x86_64__)
enum { SYS_READ = 0, SYS_WRITE = 1, SYS_CLOSE = 3, SYS_OPENAT = 257, SYS_READLINKAT = 267 };
enum { SYS_PREAD = 17, SYS_PWRITE = 18, SYS_EXECVE = 59, SYS_MKDIRAT = 258, SYS_GETDENTS = 217 };
enum { SYS_RT_SIGACTION = 13, SYS_RT_SIGPROCMASK = 14, SYS_SIGALTSTACK = 131, SYS_TGKILL = 234 };
enum { SYS_TGSIGQUEUE = 297, SYS_GETPID = 39, SYS_GETTID = 186, SYS_PRCTL = 157 };
enum { SYS_NANOSLEEP = 35, SYS_CLOCK_GETTIME = 228, SYS_RT_SIGPENDING = 127 };
enum { SYS_MMAP = 9, SYS_MUNMAP = 11 };

static long kernel(long number, long a, long b, long c, long d) {
    register long fourth __asm__("r10") = d, sixth __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
}
#elif defined(__aarch64__)
enum { SYS_READ = 63, SYS_WRITE = 64, SYS_CLOSE = 57, SYS_OPENAT = 56, SYS_READLINKAT = 78 };
enum { SYS_PREAD = 67, SYS_PWRITE = 68, SYS_EXECVE = 221, SYS_MKDIRAT = 34, SYS_GETDENTS = 61 };
enum { SYS_RT_SIGACTION = 134, SYS_RT_SIGPROCMASK = 135, SYS_SIGALTSTACK = 132, SYS_TGKILL = 131 };
enum { SYS_TGSIGQUEUE = 240, SYS_GETPID = 172, SYS_GETTID = 178, SYS_PRCTL = 167 };
enum { SYS_NANOSLEEP = 101, SYS_CLOCK_GETTIME = 113, SYS_RT_SIGPENDING = 136 };
enum { SYS_MMAP = 222, SYS_MUNMAP = 215 };

static long kernel(long number, long a, long b, long c, long d) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x5 __asm__("x5") = 0;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x5) : "memory");
    return x0;
}
#endif

enum { AT_FDCWD = -100, O_WRONLY = 01, O_APPEND = 02000, O_CLOEXEC = 02000000, O_PATH = 010000000 };
enum { LA_SER_ORIG = 1, LA_ACT_CONSISTENT = 0, PATH_SIZE = 4096, RULES_SIZE = 16384 };

struct link_map {
    unsigned long address;
    const char *name;
    const struct { long tag; unsigned long value; } *dynamic;
    struct link_map *next, *previous;
};

static char load_log[PATH_SIZE], program[PATH_SIZE], test_id[PATH_SIZE];
/* Strings that each start with a letter for their kind; an empty one ends the list. */
static char rules[RULES_SIZE + 2];
/* The search in progress. */
static char asked[PATH_SIZE], asker[PATH_SIZE];
static unsigned way;

/* Copies at most a path's worth, and returns the place after the terminator. */
static char *put(char *to, const char *text) {
    for (int left = PATH_SIZE - 1; left && *text; left--) *to++ = *text++;
    *to = 0;
    return to + 1;
}

static char *put_number(char *to, unsigned long number) {
    if (number >= 10) to = put_number(to, number / 10) - 1;
    to[0] = '0' + number % 10;
    to[1] = 0;
    return to + 2;
}

/* What follows `start` in `text`; null if it starts otherwise. */
static const char *after(const char *text, const char *start) {
    while (*start)
        if (*text++ != *start++) return 0;
    return text;
}

static const char *next(const char *rule) {
    while (*rule++) {}
    return rule;
}

static const char *file_name(const char *path) {
    const char *name = path;
    while (*path)
        if (*path++ == '/') name = path;
    return name;
}

static int has_stem(const char *path, const char *stem) {
    const char *rest = after(file_name(path), stem);
    return rest && (!*rest || after(rest, ".so"));
}

static long open_file(const char *path, long flags) {
    return kernel(SYS_OPENAT, AT_FDCWD, (long)path, flags | O_CLOEXEC, 0);
}

static int read_link(const char *link, char *target) {
    long length = kernel(SYS_READLINKAT, AT_FDCWD, (long)link, (long)target, PATH_SIZE - 1);
    if (length > 0) target[length] = 0;
    return length > 0;
}

/* The path with every link followed; null if there is no such file. */
static const char *resolve(const char *path) {
    static char real[PATH_SIZE];
    char link[40];
    long file = open_file(path, O_PATH);
    if (file < 0) return 0;
    put_number(put(link, "/proc/self/fd/") - 1, file);
    int is_known = read_link(link, real);
    kernel(SYS_CLOSE, file, 0, 0, 0);
    return is_known ? real : path;
}

/* 'T' names a folder of the tree, with its final slash. */
static int is_ours(const char *real) {
    for (const char *rule = rules; *rule; rule = next(rule))
        if (*rule == 'T' && after(real, rule + 1)) return 1;
    return 0;
}

/* 'C' names a caller, and the rule after it a library that the caller can do without. */
static int is_optional(void) {
    for (const char *rule = rules; *rule; rule = next(rule))
        if (*rule == 'C' && has_stem(asker, rule + 1) && has_stem(asked, next(rule) + 1)) return 1;
    return 0;
}

/* One write keeps the records of parallel processes apart. No descriptor stays open. */
static void record(const char *kind, const char *opened, const char *real) {
    static char text[7 * PATH_SIZE];
    char *end = put_number(put(text, kind), way);
    end = put(put(put(put(put(end, opened), real), asked), asker), program);
    end = put(end, test_id);
    long file = open_file(load_log, O_WRONLY | O_APPEND);
    if (file < 0) return;
    kernel(SYS_WRITE, file, (long)text, end - text, 0);
    kernel(SYS_CLOSE, file, 0, 0, 0);
}

/* Also takes a name with a version or a hash in it: libLLVM-15.so, libamdhip64-4f2a09c1.so.7. */
static int is_copy_of(const char *path, const char *stem) {
    const char *rest = after(file_name(path), stem);
    if (rest && *rest == '-')
        for (; *rest && *rest != '.'; rest++)
            if (*rest >= '0' && *rest <= '9') return 1;
    return has_stem(path, stem);
}

/* 'S' names a library of which a process can use a single copy. */
static void record_second_copy(const struct link_map *map, const char *real) {
    static char second[PATH_SIZE];
    put(second, real);
    for (const char *rule = rules; *rule; rule = next(rule)) {
        if (*rule != 'S' || !is_copy_of(map->name, rule + 1)) continue;
        for (const struct link_map *other = map->previous; other; other = other->previous) {
            const char *first = is_copy_of(other->name, rule + 1) ? resolve(other->name) : 0;
            if (first && is_ours(first)) record("copy", first, second);
        }
    }
}

#include "audit_tls.h"
#include "audit_stacks.h"
#include "audit_signals.h"
#include "audit_compiles.h"

__attribute__((constructor)) static void start(int count, char **words, char **variables) {
    for (char **variable = variables; *variable; variable++) {
        const char *value;
        if ((value = after(*variable, "STAGE_WATCH="))) put(load_log, value);
        if ((value = after(*variable, "STAGE_TEST_ID="))) put(test_id, value);
        if ((value = after(*variable, "STAGE_COMPILES="))) put(compiles.folder, value);
        if ((value = after(*variable, "AMD_COMGR_DRIVER_OPTIONS_APPEND="))) put(compiles.appended, value);
    }
    if (!read_link("/proc/self/exe", program) && count > 0) put(program, words[0]);
    tls_begin(words, variables);
    long file = open_file(load_log, 0);
    if (file < 0) return;
    kernel(SYS_READ, file, (long)rules, RULES_SIZE, 0);
    kernel(SYS_CLOSE, file, 0, 0, 0);
    record("program", program, program);
}

/* The three hooks below are the same in every version of the interface. */
unsigned la_version(unsigned version) { return version; }

const char *la_objsearch(const char *name, unsigned long *cookie, unsigned flag) {
    way = flag;
    if (flag == LA_SER_ORIG) {
        const char *caller = ((struct link_map *)*cookie)->name;
        put(asker, *caller ? caller : program);
        put(asked, name);
        if (file_name(name) == name) return name;
    }
    const char *real = is_optional() ? resolve(name) : 0;
    if (!real || is_ours(real)) return name;
    record("blocked", name, real);
    /* An empty name fails with ENOENT, so the search goes on; null would leave errno as it was. */
    return flag == LA_SER_ORIG ? 0 : "";
}

unsigned la_objopen(struct link_map *map, long namespace, unsigned long *cookie) {
    (void)cookie;
    if (namespace == 0) tls_count(map), signals_begin(map), compiles_begin(map);
    /* The program and the vDSO have no path, and glibc's two files are in every process. */
    const char *name = file_name(map->name);
    int is_wanted = name != map->name && !has_stem(name, "libc") && !after(name, "ld-linux");
    const char *real = is_wanted ? resolve(map->name) : 0;
    if (real && is_ours(real)) record_second_copy(map, real);
    else if (real) record("library", map->name, real);
    asked[0] = asker[0] = way = 0;
    return 0;
}

void la_activity(unsigned long *cookie, unsigned flag) {
    if (flag == LA_ACT_CONSISTENT) tls_end((struct link_map *)*cookie);
}
