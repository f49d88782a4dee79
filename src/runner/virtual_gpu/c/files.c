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

static int is_driver_path(const char *path) {
    for (u32 i = 0; path && *path == '/' && i < COUNT(driver_paths); i++) {
        if (!starts_with(path, driver_paths[i])) continue;
        char after = path[strlen(driver_paths[i])];
        if (!after || after == '/') return 1;
    }
    return 0;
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
    close(file);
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
