/* The little of glibc that the probe uses. stub.c lists the same names. */

typedef __SIZE_TYPE__ size_t;
enum { RTLD_NOW = 2 };

void *calloc(size_t count, size_t size);
int dlclose(void *library);
char *dlerror(void);
void *dlopen(const char *path, int flags);
void *dlsym(void *library, const char *name);
int dprintf(int file, const char *format, ...);
_Noreturn void _exit(int code);
int fclose(void *file);
void *fopen(const char *path, const char *mode);
size_t fread(void *to, size_t size, size_t count, void *file);
size_t fwrite(const void *from, size_t size, size_t count, void *file);
int atoi(const char *text);
long atol(const char *text);
int close(int file);
long lseek(int file, long offset, int from);
void *mmap(void *at, size_t size, int protection, int flags, int file, long offset);
int open(const char *path, int flags, ...);
size_t strlen(const char *text);
int strcmp(const char *a, const char *b);

/* The entry point. It hands ld.so's finaliser to libc, so that destructors run at exit. */
#if defined(__x86_64__)
__asm__(".pushsection .text\n.globl _start\n_start:\n"
        "xor %ebp, %ebp\n"
        "mov %rdx, %r9\n"
        "mov (%rsp), %rsi\n"
        "lea 8(%rsp), %rdx\n"
        "push %rsp\n"
        "push %rsp\n"
        "xor %ecx, %ecx\n"
        "xor %r8d, %r8d\n"
        "mov main@GOTPCREL(%rip), %rdi\n"
        "call __libc_start_main@PLT\n"
        ".popsection");
#elif defined(__aarch64__)
__asm__(".pushsection .text\n.balign 4\n.globl _start\n_start:\n"
        "mov x29, xzr\n"
        "mov x30, xzr\n"
        "mov x5, x0\n"
        "ldr x1, [sp]\n"
        "add x2, sp, 8\n"
        "mov x3, xzr\n"
        "mov x4, xzr\n"
        "mov x6, sp\n"
        "adrp x0, :got:main\n"
        "ldr x0, [x0, :got_lo12:main]\n"
        "bl __libc_start_main\n"
        ".popsection");
#endif
