/* Part of audit.c: saves the registers and the stack of every thread when the process crashes, or
 * when stage asks a hung one for them. ../run/stacks/ reads and unwinds them afterwards.
 *
 * The first thread to get here leads. It makes a folder beside the log, and signals the others.
 * Each thread writes a file, and then waits, since a sleep that was cut short would let it go on.
 * A handler may be on a small stack that the program chose, so all buffers are static.
 */

enum { SIGILL = 4, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV = 11, SIGTERM = 15, SIGSTKFLT };
/* glibc keeps this signal for itself, so that no thread of a program can block it. */
enum { SIGCANCEL = 32 };
enum { SA_SIGINFO = 4, SA_RESTORER = 0x4000000, SA_ONSTACK = 0x8000000, SIG_SETMASK = 2 };
enum { SI_QUEUE = -1, EINTR = 4, O_CREAT = 0100, CLOCK_MONOTONIC = 1, PR_GET_NAME = 16 };
/* `REQUEST` in request.rs: the value of a signal that asks for the stacks. */
enum { REQUEST = 0x73746b73 };
enum { PAGE = 4096, MOST_PAGES = 512, RED_ZONE = 128, PATIENCE_MILLISECONDS = 2000 };

#define BIT(signal) (1ul << ((signal) - 1))
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

/* Places in a `ucontext_t`, in words. */
enum { UC_STACK = 2, UC_STACK_SIZE = 4, REGISTER_COUNT = 33 };
#if defined(__x86_64__)
enum { UC_REGISTERS = 5, UC_STACK_POINTER = 20, UC_MASK = 37 };
#define READ_THREAD_POINTER "mov %%fs:0, %0"
#define SIGRETURN "movq $15, %rax\nsyscall\n"
#elif defined(__aarch64__)
enum { UC_REGISTERS = 23, UC_STACK_POINTER = 54, UC_MASK = 5 };
#define READ_THREAD_POINTER "mrs %0, tpidr_el0"
#define SIGRETURN "mov x8, 139\nsvc 0\n"
#endif

/* Debuggers know a signal's frame by these very instructions, in no function. */
__asm__(".pushsection .text\n.balign 4\nnop\nreturn_from_signal:\n" SIGRETURN ".popsection");
__attribute__((visibility("hidden"))) void return_from_signal(void);

struct action {
    void *handler;
    unsigned long flags;
    void *restorer;
    unsigned long mask;
};

struct signal_info {
    int signal, error, code, padding, sender, user;
    long value, rest[12];
};

/* Each stage holds the process that reached it, since a child of vfork shares this memory. */
static struct {
    int begun, has_folder, finished, resumed;
    int is_crash, answers;
    long folder;
} dump;

static void on_signal(int signal, struct signal_info *info, unsigned long *context);

static void set_action(int signal, const struct action *new, struct action *old) {
    kernel(SYS_RT_SIGACTION, signal, (long)new, (long)old, sizeof new->mask);
}

static void handle(int signal, struct action *old) {
    struct action ours = {on_signal, SA_SIGINFO | SA_ONSTACK | SA_RESTORER, return_from_signal, ~0ul};
    set_action(signal, &ours, old);
}

static long nap(long milliseconds) {
    long time[2] = {0, milliseconds * 1000000};
    return kernel(SYS_NANOSLEEP, (long)time, 0, 0, 0);
}

static long create(const char *name) {
    return kernel(SYS_OPENAT, dump.folder, (long)name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
}

/* Appends pages, each after its address, and returns the file's size. The kernel reads them, so a
 * bad one cannot fault. After an overflow, the first ones are not mapped. */
static long save_pages(long file, long size, unsigned long from, unsigned long end) {
    unsigned long page = (from - RED_ZONE) & -PAGE, thread_pointer;
    /* glibc puts a thread's own data above its stack. */
    __asm__(READ_THREAD_POINTER : "=r"(thread_pointer));
    if (from < thread_pointer && thread_pointer < end) end = thread_pointer;
    for (int left = MOST_PAGES, has_any = 0; left && page < end; left--, page += PAGE) {
        if (kernel(SYS_PWRITE, file, page, PAGE, size + sizeof page) == PAGE) {
            kernel(SYS_PWRITE, file, (long)&page, sizeof page, size);
            size += sizeof page + PAGE, has_any = 1;
        } else if (has_any) {
            break;
        }
    }
    return size;
}

/* The file has the thread's name, its registers, and the pages of its stack. */
static void save_thread(long thread, const unsigned long *context) {
    char name[24];
    put_number(name, thread);
    long file = create(name);
    kernel(SYS_PRCTL, PR_GET_NAME, (long)name, 0, 0);
    long size = kernel(SYS_WRITE, file, (long)name, 16, 0);
    size += kernel(SYS_WRITE, file, (long)(context + UC_REGISTERS), REGISTER_COUNT * 8, 0);
    unsigned long top = context[UC_STACK_POINTER];
    unsigned long low = context[UC_STACK], length = context[UC_STACK_SIZE];
    if (top - low < length) {
        /* In a handler of the program's. The context that it interrupted leads to the real stack. */
        size = save_pages(file, size, top, low + length);
        const unsigned long *outer = (unsigned long *)((low + length) & -8) - UC_STACK_POINTER - 1;
        for (; (unsigned long)outer >= top; outer--)
            if (outer[UC_STACK] == low && outer[UC_STACK_SIZE] == length) break;
        top = (unsigned long)outer >= top ? outer[UC_STACK_POINTER] : 0;
    }
    if (top) save_pages(file, size, top, ~0ul);
    kernel(SYS_CLOSE, file, 0, 0, 0);
}

/* Returns how many were asked. One that does not answer is left with an empty file. */
static int ask_other_threads(int process, long own) {
    static struct signal_info request = {.signal = SIGCANCEL, .code = SI_QUEUE, .value = REQUEST};
    static _Alignas(8) char entries[PAGE];
    enum { ENTRY_LENGTH = 16, ENTRY_NAME = 19 };
    long list = open_file("/proc/self/task", 0), size, count = 0;
    while ((size = kernel(SYS_GETDENTS, list, (long)entries, sizeof entries, 0)) > 0)
        for (char *at = entries; at < entries + size; at += *(unsigned short *)(at + ENTRY_LENGTH)) {
            long thread = parse_number(at + ENTRY_NAME);
            if (!thread || thread == own) continue;
            if (kernel(SYS_TGSIGQUEUE, process, thread, SIGCANCEL, (long)&request)) continue;
            kernel(SYS_CLOSE, create(at + ENTRY_NAME), 0, 0, 0);
            count++;
        }
    kernel(SYS_CLOSE, list, 0, 0, 0);
    return count;
}

/* `signal` is 0 for a process that hangs. The file "process" comes last, and completes the folder. */
static void lead(int signal, int process, long thread, const unsigned long *context) {
    static char text[3 * PATH_SIZE];
    long time[2], size;
    kernel(SYS_CLOCK_GETTIME, CLOCK_MONOTONIC, (long)time, 0, 0);
    char *end = put(put(text, load_log) - 1, ".stacks/") - 1;
    kernel(SYS_MKDIRAT, AT_FDCWD, (long)text, 0700, 0);
    put_number(put(put_number(end, time[0] * 1000000000 + time[1]) - 1, "-") - 1, process);
    kernel(SYS_MKDIRAT, AT_FDCWD, (long)text, 0700, 0);
    dump.folder = open_file(text, O_PATH), dump.is_crash = signal, dump.answers = 0;
    STORE(dump.has_folder, process);
    if (dump.folder < 0) return;

    struct action before;
    handle(SIGCANCEL, &before);
    int asked = ask_other_threads(process, thread);
    save_thread(thread, context);
    for (int left = PATIENCE_MILLISECONDS; left && LOAD(dump.answers) < asked; left--) nap(1);
    set_action(SIGCANCEL, &before, 0);

    long maps = open_file("/proc/thread-self/maps", 0), file = create("maps");
    while ((size = kernel(SYS_READ, maps, (long)text, sizeof text, 0)) > 0)
        kernel(SYS_WRITE, file, (long)text, size, 0);
    kernel(SYS_CLOSE, maps, 0, 0, 0);
    kernel(SYS_CLOSE, file, 0, 0, 0);
    end = put(put(put_number(put_number(text, signal), thread), program), test_id);
    kernel(SYS_WRITE, file = create("process"), (long)text, end - text, 0);
    kernel(SYS_CLOSE, file, 0, 0, 0);
}

/* A hung process rests until stage ends it. If it handles or blocks that signal, its threads go on. */
static void rest(int process, unsigned long mask) {
    mask |= BIT(SIGSTKFLT) | BIT(SIGCANCEL);
    kernel(SYS_RT_SIGPROCMASK, SIG_SETMASK, (long)&mask, 0, sizeof mask);
    for (unsigned long pending = 0; LOAD(dump.resumed) != process;) {
        kernel(SYS_RT_SIGPENDING, (long)&pending, sizeof pending, 0, 0);
        if (pending & BIT(SIGTERM) || nap(20) == -EINTR) STORE(dump.resumed, process);
    }
}

static void on_signal(int signal, struct signal_info *info, unsigned long *context) {
    int process = kernel(SYS_GETPID, 0, 0, 0, 0), is_leader = 0;
    long thread = kernel(SYS_GETTID, 0, 0, 0, 0);
    int is_request = info->code == SI_QUEUE && info->value == REQUEST;
    /* A real pthread_cancel, in the moment for which we have borrowed its signal. */
    if (signal == SIGCANCEL && !is_request && LOAD(dump.begun) == process) return;
    if (__atomic_exchange_n(&dump.begun, process, __ATOMIC_ACQ_REL) != process) {
        is_leader = 1;
        lead(is_request ? 0 : signal, process, thread, context);
        STORE(dump.finished, process);
    } else if (LOAD(dump.finished) != process) {
        while (LOAD(dump.has_folder) != process) nap(1);
        save_thread(thread, context);
        __atomic_fetch_add(&dump.answers, 1, __ATOMIC_RELEASE);
        while (LOAD(dump.finished) != process) nap(1);
    }
    /* The first crash is the one that ends the process. */
    while (!is_leader && dump.is_crash) nap(20);
    if (is_request) return rest(process, context[UC_MASK]);
    /* It arrives as we return, so a core dump has the registers and the cause of the crash. */
    set_action(signal, &(struct action){0}, 0);
    context[UC_MASK] &= ~BIT(signal);
    if (kernel(SYS_TGSIGQUEUE, process, thread, signal, (long)info))
        kernel(SYS_TGKILL, process, thread, signal, 0);
}
