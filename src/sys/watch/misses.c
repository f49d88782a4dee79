/* Preloaded into compilers by misses.rs, which says why. */

/* As in misses.rs and filter.rs. */
enum { JOURNAL = 1022, UNWATCHED = -7331 };
enum { AT_FDCWD = -100, O_CREAT = 0100, O_ACCMODE = 3, ENOENT = 2, PIPE_BUF = 4096 };

struct iovec {
    const void *base;
    unsigned long length;
};

int *__errno_location(void);
int faccessat(int folder, const char *path, int mode, int flags);
int getpid(void);
int openat(int folder, const char *path, int flags, ...);
unsigned long strlen(const char *text);
long writev(int descriptor, const struct iovec *parts, int count);

static int process;

__attribute__((constructor)) static void begin(void) { process = getpid(); }

/* Whether the file is absent, and the journal says so. A full journal leaves that to the watch. */
static int is_noted_miss(const char *path) {
    if (faccessat(UNWATCHED, path, 0, 0) == 0 || *__errno_location() != ENOENT) return 0;
    struct iovec record[] = {{&process, sizeof process}, {path, strlen(path) + 1}};
    /* Up to this size, a pipe takes all of a write or nothing. */
    return record[0].length + record[1].length <= PIPE_BUF && writev(JOURNAL, record, 2) > 0;
}

/* The mode is passed in a register, so it can be read whether it was given or not. */
int open(const char *path, int flags, unsigned mode) {
    int error = *__errno_location(), is_read = !(flags & (O_ACCMODE | O_CREAT));
    if (process && is_read && path && *path == '/' && is_noted_miss(path)) return -1;
    *__errno_location() = error;
    return openat(AT_FDCWD, path, flags, mode);
}

int open64(const char *path, int flags, unsigned mode) __attribute__((alias("open")));
