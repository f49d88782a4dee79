/* A preloaded stand-in for the amdgpu kernel driver. It executes no kernel.
 *
 * Each part uses only those below it:
 *
 *   files.c    sends the driver's paths under /sys and /dev to a folder that topology.rs wrote
 *   libdrm.c   answers the runtime's few calls to libdrm_amdgpu
 *   driver.c   answers the ioctls of /dev/kfd
 *   queues.c   retires the packets of each queue
 *   events.c   the driver's events, on which the runtime sleeps
 *   calls.c    records how the runtime answers the program's loads, launches and compiles
 *   journal.c  writes those records, which journal.rs reads
 *   base.c     the settings, the lock, the clock, and glibc's own functions
 */

#include "glibc.h"

#define EXPORT __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { GPU_LIMIT = 64, MILLISECOND = 1000000 };

struct gpu {
    u32 id, render_minor, family, address_config;
    u64 memory_size, memory_used;
    /* The descriptor that the render node was last opened as, and libdrm's copy of it. */
    int opened, kept;
};

/* base.c. The lock guards the GPUs, the events, the queues and the kernels' names. */
extern pthread_mutex_t lock;
const char *root_folder(void);
const char *journal_path(void);
int starts_with(const char *text, const char *start);
int open_unredirected(const char *path, int flags);
void close_unseen(int file);
u64 now(void);
typedef void *lookup(void *library, const char *name);
lookup *real_dlsym(void);
void *next_function(const char *name);

/* driver.c */
extern struct gpu gpus[GPU_LIMIT];
extern u32 gpu_count;
int open_device(u32 render_minor);

/* events.c */
struct create_event;
struct wait_events;
void forget_events(void);
int create_event(struct create_event *request);
int destroy_event(u32 id);
int set_event(u32 id, int is_set);
int wait_events(struct wait_events *request);

/* queues.c */
void forget_queues(void);
int create_queue(void *ring, u32 size, u64 *read_index, u64 *write_index, u32 *id);
int destroy_queue(u32 id);

/* calls.c. Called with the lock held. */
void record_kernel(u64 kernel_object);

/* journal.c */
void record(const char *kind, u64 number, const char *first, const char *second);
void record_process(void);
void record_file(const char *kind, u64 number, const char *path);
_Noreturn void unknown_request(const char *name, u64 number);
