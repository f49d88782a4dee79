/* ld.so's auditor (see rtld-audit(7)): records each file that a process maps from outside the tree.
 *
 * It uses no libc, since a second one in every process would cost time and static TLS.
 * STAGE_WATCH names one file. That starts with the rules, and records are appended to it;
 * watch.rs writes the former and reads the latter. ld.so holds its lock around every call.
 */

#if defined(__x86_64__)
enum { SYS_READ = 0, SYS_WRITE = 1, SYS_CLOSE = 3, SYS_OPENAT = 257, SYS_READLINKAT = 267 };

static long kernel(long number, long a, long b, long c, long d) {
    register long fourth __asm__("r10") = d;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth)
                     : "rcx", "r11", "memory");
    return number;
}
#elif defined(__aarch64__)
enum { SYS_READ = 63, SYS_WRITE = 64, SYS_CLOSE = 57, SYS_OPENAT = 56, SYS_READLINKAT = 78 };

static long kernel(long number, long a, long b, long c, long d) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
}
#endif

enum { AT_FDCWD = -100, O_WRONLY = 01, O_APPEND = 02000, O_CLOEXEC = 02000000, O_PATH = 010000000 };
enum { LA_SER_ORIG = 1, PATH_SIZE = 4096, RULES_SIZE = 16384 };

struct link_map {
    unsigned long address;
    const char *name;
};

static char journal[PATH_SIZE], program[PATH_SIZE];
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
    static char text[6 * PATH_SIZE];
    char *end = put_number(put(text, kind), way);
    end = put(put(put(put(put(end, opened), real), asked), asker), program);
    long file = open_file(journal, O_WRONLY | O_APPEND);
    if (file < 0) return;
    kernel(SYS_WRITE, file, (long)text, end - text, 0);
    kernel(SYS_CLOSE, file, 0, 0, 0);
}

__attribute__((constructor)) static void start(int count, char **words, char **variables) {
    for (const char *value; *variables; variables++)
        if ((value = after(*variables, "STAGE_WATCH="))) put(journal, value);
    if (!read_link("/proc/self/exe", program) && count > 0) put(program, words[0]);
    long file = open_file(journal, 0);
    if (file < 0) return;
    kernel(SYS_READ, file, (long)rules, RULES_SIZE, 0);
    kernel(SYS_CLOSE, file, 0, 0, 0);
    record("program", program, program);
}

/* The two hooks below are the same in every version of the interface. */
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
    (void)namespace, (void)cookie;
    /* The program and the vDSO have no path, and glibc's two files are in every process. */
    const char *name = file_name(map->name);
    int is_news = name != map->name && !has_stem(name, "libc") && !after(name, "ld-linux");
    const char *real = is_news ? resolve(map->name) : 0;
    if (real && !is_ours(real)) record("library", map->name, real);
    asked[0] = asker[0] = way = 0;
    return 0;
}
