/* Appends records to the file that STAGE_VIRTUAL_GPU_JOURNAL names.
 *
 * A record is six strings: its kind, the process, the thread, a number and two texts.
 */

#include "stand_in.h"

/* What test drivers take for a skipped test. */
enum { EXIT_SKIPPED = 77 };

/* One write keeps the records of parallel processes apart. No descriptor stays open. */
void record(const char *kind, u64 number, const char *first, const char *second) {
    int saved = errno, file = open_unredirected(journal_path(), O_WRONLY | O_APPEND);
    if (file >= 0) {
        char head[96];
        size_t size = snprintf(head, sizeof head, "%s%c%d%c%ld%c%lu", kind, 0, getpid(), 0,
                               syscall(SYS_GETTID), 0, number);
        struct {
            const char *bytes;
            size_t size;
        } pieces[] = {{head, size + 1}, {first, strlen(first) + 1}, {second, strlen(second) + 1}};
        syscall(SYS_WRITEV, file, pieces, COUNT(pieces));
        close_unseen(file);
    }
    errno = saved;
}

/* With its inode, size and time of change, since it may have been replaced when the run is over. */
void record_file(const char *kind, u64 number, const char *path) {
    enum { INODE = 1, SIZE = 6, SECONDS = 11, NANOSECONDS = 12 };
    long status[18] = {0};
    char stamp[96];
    int saved = errno, file = open_unredirected(path, O_PATH);
    syscall(SYS_FSTAT, file, status);
    close_unseen(file);
    errno = saved;
    snprintf(stamp, sizeof stamp, "%lu %ld %ld %ld", status[INODE], status[SIZE], status[SECONDS], status[NANOSECONDS]);
    record(kind, number, path, stamp);
}

/* The real path of the HIP runtime that the process has loaded; empty if it has none. */
static const char *hip_library(char *path) {
    __typeof__(dlopen) *open_library = next_function("dlopen");
    for (struct link_map *map = open_library(0, RTLD_LAZY); map; map = map->next)
        if (strstr(map->name, "/libamdhip64") && realpath(map->name, path)) return path;
    return "";
}

/* The program, its HIP, and the variables that decide which code that takes. */
void record_process(void) {
    static const char *const steering[] = {"HSA_", "HIP_", "ROCR_", "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH"};
    char program[PATH_SIZE], hip[PATH_SIZE];
    /* A fork keeps this, so it names the process whose fat binaries came along. */
    static int last_recorded;
    int ancestor = last_recorded == getpid() ? 0 : last_recorded;
    last_recorded = getpid();
    record("process", ancestor, realpath("/proc/self/exe", program) ? program : "", hip_library(hip));
    for (char **variable = environ; variable && *variable; variable++)
        for (u32 i = 0; i < COUNT(steering); i++)
            if (starts_with(*variable, steering[i])) record("variable", 0, *variable, "");
}

/* Ends the process: after a guessed answer the runtime could hang, or be blamed for the guess. */
void unknown_request(const char *name, u64 number) {
    record("unknown", number, name, "");
    _exit(EXIT_SKIPPED);
}
