/* Part of audit.c: puts the handler of audit_stacks.h in the place of the default action, unseen.
 *
 * A program must not notice it: Rust's runtime installs its own handler only over SIG_DFL, and
 * others call the one that they replaced. And many put SIG_DFL back before they die. So glibc's
 * functions for signals are wrapped, to turn the one into the other in both directions.
 *
 * The wrappers are written into this process's copy of glibc's symbol table, before anything is
 * bound to it. la_symbind would miss programs without a PLT, and AddressSanitizer refuses to start
 * behind a preloaded library.
 */

enum { DT_STRTAB = 5, DT_SYMTAB = 6, DT_GNU_HASH = 0x6ffffef5, SS_DISABLE = 2 };

static const unsigned long HANDLED = BIT(SIGILL) | BIT(SIGTRAP) | BIT(SIGABRT) | BIT(SIGBUS) |
                                     BIT(SIGFPE) | BIT(SIGSEGV) | BIT(SIGSTKFLT) | BIT(SIGCANCEL);

struct glibc_action {
    void *handler;
    unsigned long mask[16];
    int flags;
    void *restorer;
};

struct signal_stack {
    void *start;
    int flags;
    unsigned long size;
};

/* For the main thread, once its own stack has overflowed. */
static _Alignas(16) char spare_stack[1 << 16];

static int (*real_sigaction)(int, const struct glibc_action *, struct glibc_action *);
static int (*real_sigaltstack)(const struct signal_stack *, struct signal_stack *);

static void handle_if_default(int signal) {
    struct action current = {.handler = on_signal};
    if (signal < 1 || signal > SIGCANCEL || !(HANDLED & BIT(signal))) return;
    set_action(signal, 0, &current);
    if (!current.handler) handle(signal, 0);
}

/* A handler of the program's would otherwise run on it. */
static void drop_spare_stack(void) {
    struct signal_stack current = {0}, none = {.flags = SS_DISABLE};
    kernel(SYS_SIGALTSTACK, 0, (long)&current, 0, 0);
    if (current.start == spare_stack) kernel(SYS_SIGALTSTACK, (long)&none, 0, 0, 0);
}

static int wrap_sigaction(int signal, const struct glibc_action *new, struct glibc_action *old) {
    if (new && new->flags & SA_ONSTACK) drop_spare_stack();
    int status = real_sigaction(signal, new, old);
    if (!status && old && old->handler == on_signal)
        old->handler = old->restorer = 0, old->mask[0] = old->flags = 0;
    if (new) handle_if_default(signal);
    return status;
}

static int wrap_sigaltstack(const struct signal_stack *new, struct signal_stack *old) {
    int status = real_sigaltstack(new, old);
    if (!status && old && old->start == spare_stack) *old = (struct signal_stack){.flags = SS_DISABLE};
    return status;
}

#define WRAP_SIGNAL(name) \
    static void *(*real_##name)(int, void *); \
    static void *wrap_##name(int signal, void *handler) { \
        void *old = real_##name(signal, handler); \
        handle_if_default(signal); \
        return old == on_signal ? 0 : old; \
    }

WRAP_SIGNAL(signal)
WRAP_SIGNAL(sysv_signal)
WRAP_SIGNAL(sigset)

static const char *dynamic_table(const struct link_map *map, long tag) {
    for (long index = 0; map->dynamic[index].tag; index++) {
        unsigned long value = map->dynamic[index].value;
        /* ld.so adds the library's address, unless the table is read-only. */
        if (map->dynamic[index].tag == tag) return (char *)(value < map->address ? map->address : 0) + value;
    }
    return 0;
}

/* Where the library's symbol table holds the offset of `name`; null if it defines none. */
static const unsigned long *symbol_value(const struct link_map *map, const char *name) {
    const struct { unsigned name, kind; unsigned long value, size; } *symbols =
        (void *)dynamic_table(map, DT_SYMTAB);
    const struct { unsigned buckets, first, filters, shift; unsigned long filter[]; } *table =
        (void *)dynamic_table(map, DT_GNU_HASH);
    const char *names = dynamic_table(map, DT_STRTAB);
    if (!table) return 0;
    const unsigned *buckets = (unsigned *)(table->filter + table->filters);
    unsigned hash = 5381;
    for (const char *at = name; *at; at++) hash = hash * 33 + *at;
    for (unsigned index = buckets[hash % table->buckets]; index; index++) {
        const char *rest = after(names + symbols[index].name, name);
        if (rest && !*rest && symbols[index].value) return &symbols[index].value;
        if (buckets[table->buckets + index - table->first] & 1) break;
    }
    return 0;
}

/* Makes `name` stand for `wrapper`, and returns what it stood for; null if that fails.
 * `memory` is /proc/self/mem, through which a read-only page can be changed. */
static void *redefine(const struct link_map *map, long memory, const char *name, void *wrapper) {
    const unsigned long *value = symbol_value(map, name);
    if (!value) return 0;
    unsigned long old = *value, new = (unsigned long)wrapper - map->address;
    long written = kernel(SYS_PWRITE, memory, (long)&new, sizeof new, (long)value);
    return written == sizeof new ? (void *)(map->address + old) : 0;
}

/* A debugger would stop twice at one crash. */
static int is_traced(void) {
    char status[512];
    long file = open_file("/proc/self/status", 0);
    long size = kernel(SYS_READ, file, (long)status, sizeof status - 1, 0);
    kernel(SYS_CLOSE, file, 0, 0, 0);
    status[size > 0 ? size : 0] = 0;
    for (const char *at = status, *tracer; *at; at++)
        if ((tracer = after(at, "\nTracerPid:\t"))) return *tracer != '0';
    return 0;
}

/* Called for each library that is mapped. Before glibc 2.34, libpthread has a sigaction too. */
static void signals_begin(const struct link_map *map) {
    int is_glibc = after(file_name(map->name), "libc.so.6") != 0;
    if (!is_glibc && !after(file_name(map->name), "libpthread.so.0")) return;
    /* The kernel drops the signals that the first process of a namespace does not handle. */
    if (!*rules || kernel(SYS_GETPID, 0, 0, 0, 0) == 1 || is_traced()) return;
    long memory = open_file("/proc/self/mem", O_WRONLY);
    void *own_sigaction = redefine(map, memory, "sigaction", wrap_sigaction);
    if (own_sigaction && !real_sigaction) real_sigaction = own_sigaction;
    if (own_sigaction && is_glibc) {
        real_sigaction = own_sigaction;
        real_sigaltstack = redefine(map, memory, "sigaltstack", wrap_sigaltstack);
        real_signal = redefine(map, memory, "signal", wrap_signal);
        real_sigset = redefine(map, memory, "sigset", wrap_sigset);
        /* What `signal` means in strict ISO C. */
        real_sysv_signal = redefine(map, memory, "__sysv_signal", wrap_sysv_signal);
        kernel(SYS_SIGALTSTACK, (long)&(struct signal_stack){spare_stack, 0, sizeof spare_stack}, 0, 0, 0);
        for (int signal = 1; signal < SIGCANCEL; signal++) handle_if_default(signal);
        /* posix_spawn leaves this one ignored. */
        handle(SIGCANCEL, 0);
    }
    kernel(SYS_CLOSE, memory, 0, 0, 0);
}
