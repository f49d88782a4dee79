/* Part of audit.c: room for the static TLS of a program's libraries.
 *
 * With an audit library, glibc sizes static TLS before it loads a program's libraries (its bug
 * 31991), so theirs must fit into a small reserve. ThreadSanitizer's or jemalloc's does not, and the
 * program would not start. A tunable enlarges the reserve, but each thread's stack pays for it, so
 * one large value would break programs with small stacks. Instead a program that needs more is
 * executed again with just enough, while ld.so is still mapping libraries and none of its code has run.
 */

enum { PT_TLS = 7, DT_FLAGS = 30, DF_STATIC_TLS = 0x10, AT_EXECFN = 31 };
enum {
    /* What glibc adds to the reserve for each audit library. Ours uses none of it. */
    TLS_SPARE = 288,
    /* A library that does not ask for static TLS needs it only if another file refers to its
     * variables. Up to this sum, the ordinary reserve has room for that. */
    TLS_SPARE_IF_REFERRED_TO = 1280,
    TLS_DEFAULT_TUNABLE = 512,
    /* Saves a restart for each small library that follows. */
    TLS_SLACK = 1024,
    /* The reserve is aligned to this, and no tunable changes that. */
    TLS_ALIGNMENT = 64,
};

/* The last variable of a program that was executed again. glibc ignores the unknown first tunable. */
#define TLS_GRANT "GLIBC_TUNABLES=stage.granted="
#define TLS_TUNABLE "glibc.rtld.optional_static_tls="

static struct {
    char **words, **variables;
    /* The variables are this many, without the grant. */
    long count;
    const char *executed_as;
    const struct link_map *program;
    int has_started;
    unsigned long tunable, granted, of_static, of_all;
} tls;

static unsigned long parse_number(const char *text) {
    unsigned long number = 0, base = after(text, "0x") ? 16 : 10;
    for (text += base == 16 ? 2 : 0;; text++) {
        unsigned long digit = *text > '9' ? (*text | ' ') - 'a' + 10 : *text - '0';
        if (digit >= base || *text == ':') return number;
        number = number * base + digit;
    }
}

static void tls_begin(char **words, char **variables) {
    tls.words = words, tls.variables = variables, tls.tunable = TLS_DEFAULT_TUNABLE;
    char **end = variables;
    for (; *end; end++) {
        const char *value = end[1] ? 0 : after(*end, TLS_GRANT);
        if (value) {
            tls.granted = parse_number(value);
            continue;
        }
        tls.count++;
        for (const char *at = after(*end, "GLIBC_TUNABLES="); at && *at; at++)
            if ((value = after(at, TLS_TUNABLE))) tls.tunable = parse_number(value);
    }
    for (const unsigned long *entry = (unsigned long *)(end + 1); *entry; entry += 2)
        if (*entry == AT_EXECFN) tls.executed_as = (const char *)entry[1];
}

static int is_program(const char *path) {
    const char *real = path ? resolve(path) : 0, *rest = real ? after(real, program) : 0;
    return rest && !*rest;
}

/* The arguments as the kernel got them: ld.so, when run as a program, takes its own off the list.
 * Null if they are too many. */
static char **original_words(void) {
    static char line[1 << 17], *words[1 << 12];
    long file = open_file("/proc/self/cmdline", 0), count = 0;
    long length = kernel(SYS_READ, file, (long)line, sizeof line, 0);
    kernel(SYS_CLOSE, file, 0, 0, 0);
    if (length <= 0 || length == sizeof line) return 0;
    for (char *word = line; word < line + length; word = (char *)next(word)) {
        if (count + 1 == sizeof words / sizeof *words) return 0;
        words[count++] = word;
    }
    return words;
}

/* Executes the program again, without the variable `dropped` and with `added`. Either may be null. */
static void restart(const char *dropped, char *added) {
    char **words = after(file_name(program), "ld-") ? original_words() : tls.words;
    if (!words) return;
    char *variables[tls.count + 2], **end = variables;
    for (long index = 0; index < tls.count; index++)
        if (!dropped || !after(tls.variables[index], dropped)) *end++ = tls.variables[index];
    end[0] = added, end[1] = 0;
    /* The path gives the process its name. A script gets its interpreter's. */
    const char *path = is_program(tls.executed_as) ? tls.executed_as
                       : is_program(words[0])      ? words[0]
                                                   : "/proc/self/exe";
    kernel(SYS_EXECVE, (long)path, (long)words, (long)variables, 0);
}

struct segment {
    unsigned type, flags;
    unsigned long offset, address, physical_address, file_size, size, alignment;
};

/* The library's PT_TLS; null if it has none. */
static const struct segment *tls_segment(const char *path) {
    static struct segment segments[64];
    struct { char start[32]; unsigned long table; char middle[16]; unsigned short count; } header;
    long file = open_file(path, 0), length = 0;
    if (file < 0) return 0;
    if (kernel(SYS_PREAD, file, (long)&header, sizeof header, 0) == sizeof header)
        length = kernel(SYS_PREAD, file, (long)segments, sizeof segments, header.table);
    kernel(SYS_CLOSE, file, 0, 0, 0);
    for (long index = 0; index < length / (long)sizeof *segments && index < header.count; index++)
        if (segments[index].type == PT_TLS) return &segments[index];
    return 0;
}

static int asks_for_static_tls(const struct link_map *map) {
    for (long index = 0; map->dynamic && map->dynamic[index].tag; index++)
        if (map->dynamic[index].tag == DT_FLAGS) return map->dynamic[index].value & DF_STATIC_TLS;
    return 0;
}

/* Called for the program, and then for each library that is mapped. */
static void tls_count(const struct link_map *map) {
    if (!tls.program) tls.program = map;
    if (tls.has_started || map == tls.program || file_name(map->name) == map->name) return;
    const struct segment *segment = tls_segment(map->name);
    if (!segment) return;
    int is_static = asks_for_static_tls(map);
    if (is_static && segment->alignment > TLS_ALIGNMENT) {
        record("unwatched", map->name, program);
        restart("LD_AUDIT=", 0);
    }
    tls.of_all += segment->size + segment->alignment;
    tls.of_static += is_static ? segment->size + segment->alignment : 0;
    if (tls.of_static > tls.granted + TLS_SPARE ||
        tls.of_all > tls.granted + TLS_SPARE_IF_REFERRED_TO) {
        char grant[128];
        char *end = put_number(put(grant, TLS_GRANT) - 1, tls.of_all + TLS_SLACK);
        put_number(put(end - 1, ":" TLS_TUNABLE) - 1, tls.tunable + tls.of_all + TLS_SLACK);
        restart(0, grant);
    }
}

/* Called when a namespace is complete. From then on the program's code runs. */
static void tls_end(const struct link_map *first) {
    if (tls.has_started || first != tls.program) return;
    tls.has_started = 1;
    /* The program and its children do not see the grant. */
    tls.variables[tls.count] = 0;
}
