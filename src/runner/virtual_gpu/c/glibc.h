/* The part of glibc that the stand-in uses, declared here so that no symbol carries a version.
 * The layouts and constants are the same on x86-64 and AArch64.
 */

typedef __SIZE_TYPE__ size_t;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long u64;

#if defined(__x86_64__)
#define OLDEST_GLIBC "GLIBC_2.2.5"
enum { SYS_OPENAT = 257, SYS_FSTAT = 5, SYS_FUTEX = 202, SYS_GETTID = 186, SYS_MEMFD_CREATE = 319 };
enum { SYS_CLOSE = 3, SYS_READ = 0, SYS_WRITE = 1, SYS_WRITEV = 20, SYS_SENDFILE = 40 };
#elif defined(__aarch64__)
#define OLDEST_GLIBC "GLIBC_2.17"
enum { SYS_OPENAT = 56, SYS_FSTAT = 80, SYS_FUTEX = 98, SYS_GETTID = 178, SYS_MEMFD_CREATE = 279 };
enum { SYS_CLOSE = 57, SYS_READ = 63, SYS_WRITE = 64, SYS_WRITEV = 66, SYS_SENDFILE = 71 };
#endif

enum { PATH_SIZE = 4096, AT_FDCWD = -100, F_DUPFD_CLOEXEC = 1030, MFD_CLOEXEC = 1 };
enum { O_WRONLY = 01, O_CREAT = 0100, O_TRUNC = 01000, O_APPEND = 02000, O_NONBLOCK = 04000 };
enum { O_CLOEXEC = 02000000, O_PATH = 010000000 };
enum { EPERM = 1, ENOENT = 2, EBADF = 9, ENOMEM = 12, EINVAL = 22, ENOSPC = 28 };
enum { RTLD_LAZY = 1, RTLD_NOLOAD = 4, RTLD_DEEPBIND = 8 };
#define RTLD_NEXT ((void *)-1)

struct timespec {
    long seconds, nanoseconds;
};

struct link_map {
    u64 address;
    const char *name;
    void *dynamic;
    struct link_map *next, *previous;
};

typedef struct {
    const char *file;
    void *base;
    const char *symbol;
    void *address;
} Dl_info;

/* At least as large as glibc's own. A mutex of zeros is unlocked. */
typedef struct {
    u64 words[8];
} pthread_mutex_t;
typedef struct {
    u64 words[16];
} sigset_t;

extern char **environ;
int *__errno_location(void);
#define errno (*__errno_location())

void *calloc(size_t count, size_t size);
int clock_gettime(int clock, struct timespec *time);
int dladdr(const void *address, Dl_info *info);
int dlclose(void *library);
char *dlerror(void);
void *dlopen(const char *path, int flags);
void *dlvsym(void *library, const char *name, const char *version);
_Noreturn void _exit(int code);
int fallocate(int file, int mode, long offset, long size);
int fcntl(int file, int command, ...);
void free(void *memory);
int ftruncate(int file, long size);
char *getenv(const char *name);
int getpid(void);
void *memset(void *memory, int byte, size_t size);
int nanosleep(const struct timespec *time, struct timespec *left);
int pthread_create(u64 *thread, const void *attributes, void *(*run)(void *), void *argument);
int pthread_mutex_lock(pthread_mutex_t *mutex);
int pthread_mutex_unlock(pthread_mutex_t *mutex);
int pthread_sigmask(int how, const sigset_t *new, sigset_t *old);
char *realpath(const char *path, char *real);
int sigfillset(sigset_t *set);
int snprintf(char *to, size_t size, const char *format, ...);
int strcmp(const char *a, const char *b);
size_t strlen(const char *text);
int strncmp(const char *a, const char *b, size_t most);
char *strstr(const char *text, const char *part);
u64 strtoul(const char *text, char **end, int base);
long syscall(long number, ...);
int unlink(const char *path);
