/* Sends every path of the GPU driver to the folder that STAGE_VIRTUAL_GPU names.
 *
 * That folder is laid out as a root file system. A real GPU is out of reach, since each of its
 * device nodes is looked up there too.
 */

#include "stand_in.h"

static const char *const driver_paths[] = {
    "/dev/kfd",       "/dev/dri",           "/dev/dxg", "/dev/accel", "/sys/devices/virtual/kfd",
    "/sys/class/kfd", "/sys/module/amdgpu",
};

static int is_within(const char *path, const char *folder) {
    return starts_with(path, folder) && (!path[strlen(folder)] || path[strlen(folder)] == '/');
}

/* The runtime does not start unless it finds a processor there, and a chroot may have no /sys. */
static int is_absent_processor(const char *path) {
    static const char processors[] = "/sys/devices/system/cpu";
    if (!is_within(path, processors)) return 0;
    int saved = errno, real = open_unredirected(processors, 0);
    if (real >= 0) close_unseen(real);
    errno = saved;
    return real < 0;
}

static int is_driver_path(const char *path) {
    if (!path || *path != '/') return 0;
    for (u32 i = 0; i < COUNT(driver_paths); i++)
        if (is_within(path, driver_paths[i])) return 1;
    return is_absent_processor(path);
}

/* With no folder to go to, the path becomes the empty one, which nothing can open. */
static const char *redirect(const char *path, char *to) {
    if (!*root_folder() || snprintf(to, PATH_SIZE, "%s%s", root_folder(), path) >= PATH_SIZE) *to = 0;
    return to;
}

/* A plain file stands for each device node, so that one can be absent or closed to the user. */
__attribute__((noinline)) static int open_driver_path(const char *path, int flags) {
    static const char render_node[] = "/dev/dri/renderD";
    char moved[PATH_SIZE];
    int file = open_unredirected(redirect(path, moved), flags);
    int is_render_node = starts_with(path, render_node);
    if (file < 0 || !(is_render_node || !strcmp(path, "/dev/kfd"))) return file;
    close_unseen(file);
    return open_device(is_render_node ? strtoul(path + strlen(render_node), 0, 10) : 0);
}

#define NEXT(name) \
    static __typeof__(name) *next; \
    if (!next) next = next_function(#name)

/* The mode is a variadic argument, which both architectures pass as they pass any other. */
#define OPEN(name) \
    EXPORT int name(const char *path, int flags, int mode) { \
        NEXT(name); \
        return is_driver_path(path) ? open_driver_path(path, flags) : next(path, flags, mode); \
    }

#define OPEN_AT(name) \
    EXPORT int name(int folder, const char *path, int flags, int mode) { \
        NEXT(name); \
        if (is_driver_path(path)) return open_driver_path(path, flags); \
        return next(folder, path, flags, mode); \
    }

/* For a function whose first argument is the path, and which has at most one more. */
#define REDIRECT(name) \
    EXPORT u64 name(const char *path, u64 second) { \
        NEXT(name); \
        char moved[PATH_SIZE]; \
        return next(is_driver_path(path) ? redirect(path, moved) : path, second); \
    }

OPEN(open)
OPEN(open64)
OPEN(__open_2)
OPEN(__open64_2)
OPEN_AT(openat)
OPEN_AT(openat64)
OPEN_AT(__openat_2)
OPEN_AT(__openat64_2)
REDIRECT(fopen)
REDIRECT(fopen64)
REDIRECT(opendir)
REDIRECT(access)
