/* What every other part uses: the settings, the lock, the clock, and glibc's own functions. */

#include "stand_in.h"

pthread_mutex_t lock;

/* Copied, since a program may clear its environment. */
static const char *setting(char *kept, const char *name) {
    const char *value = *kept ? 0 : getenv(name);
    if (value) snprintf(kept, PATH_SIZE, "%s", value);
    return kept;
}

const char *root_folder(void) {
    static char folder[PATH_SIZE];
    return setting(folder, "STAGE_VIRTUAL_GPU");
}

const char *journal_path(void) {
    static char path[PATH_SIZE];
    return setting(path, "STAGE_VIRTUAL_GPU_JOURNAL");
}

/* The constructors of other libraries run first, so the settings are also read on first use. */
__attribute__((constructor)) static void read_settings(void) { root_folder(), journal_path(); }

/* AddressSanitizer otherwise refuses to start behind a preloaded library. ASAN_OPTIONS says the same
 * for a program with defaults of its own, but a script may replace that. */
EXPORT const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

int starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

/* Our own files are used by system calls alone. ThreadSanitizer would take two threads that get one
 * descriptor in turn for a race. */
void close_unseen(int file) { syscall(SYS_CLOSE, file); }

int open_unredirected(const char *path, int flags) {
    return syscall(SYS_OPENAT, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

u64 now(void) {
    enum { CLOCK_MONOTONIC = 1 };
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.seconds * 1000 * MILLISECOND + time.nanoseconds;
}

lookup *real_dlsym(void) {
    static lookup *real;
    return real ? real : (real = dlvsym(RTLD_NEXT, "dlsym", OLDEST_GLIBC));
}

/* The volatile keeps this from being a tail call: "next" counts from the caller's library. */
void *next_function(const char *name) {
    void *volatile found = real_dlsym()(RTLD_NEXT, name);
    return found;
}
