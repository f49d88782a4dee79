/* The ioctls of /dev/kfd, as linux/kfd_ioctl.h defines them.
 *
 * Every device node is a descriptor of one sparse file in memory, and every allocation is a range
 * of that file. So the runtime's own mmap calls work unchanged, and unused memory costs nothing.
 */

#include "stand_in.h"

enum {
    GET_VERSION = 0x01,
    CREATE_QUEUE = 0x02,
    DESTROY_QUEUE = 0x03,
    SET_MEMORY_POLICY = 0x04,
    GET_CLOCK_COUNTERS = 0x05,
    UPDATE_QUEUE = 0x07,
    CREATE_EVENT = 0x08,
    DESTROY_EVENT = 0x09,
    SET_EVENT = 0x0a,
    RESET_EVENT = 0x0b,
    WAIT_EVENTS = 0x0c,
    SET_SCRATCH_BACKING_VA = 0x11,
    GET_TILE_CONFIG = 0x12,
    SET_TRAP_HANDLER = 0x13,
    GET_PROCESS_APERTURES_NEW = 0x14,
    ACQUIRE_VM = 0x15,
    ALLOC_MEMORY_OF_GPU = 0x16,
    FREE_MEMORY_OF_GPU = 0x17,
    MAP_MEMORY_TO_GPU = 0x18,
    UNMAP_MEMORY_FROM_GPU = 0x19,
    SET_CU_MASK = 0x1a,
    ALLOC_QUEUE_GWS = 0x1e,
    SVM = 0x20,
    SET_XNACK_MODE = 0x21,
    AVAILABLE_MEMORY = 0x23,
    RUNTIME_ENABLE = 0x25,
    /* These two are in AMD's own build of the driver only. */
    OLD_DBG_TRAP = 0x82,
    PC_SAMPLE = 0x85,
};

/* The last version without the ages of events, which events.c does not keep. */
enum { VERSION_MAJOR = 1, VERSION_MINOR = 13 };
/* `Xnack` in topology.rs. */
enum { XNACK_OFF, XNACK_ON, XNACK_EITHER };
/* The doorbells of all queues share the start of the file. Nothing reads them. */
enum { DOORBELLS_SIZE = 1 << 16, LARGEST_PAGE = 1 << 16 };

struct allocation {
    u64 offset, size;
    /* Null for the host's memory. */
    struct gpu *gpu;
};

struct gpu gpus[GPU_LIMIT];
u32 gpu_count;

/* The process that the state belongs to: a forked child starts anew, as with the real driver. */
static int owner;
static int memory;
static u64 memory_end, memory_identity[2];
static int xnack_support, is_xnack_on;

/* `struct stat` starts with the device and the inode. */
static int identify(int file, u64 *identity) {
    u64 status[32];
    if (syscall(SYS_FSTAT, file, status)) return 0;
    identity[0] = status[0], identity[1] = status[1];
    return 1;
}

/* The file that stands for /dev/kfd holds the xnack setting, then five numbers for each GPU. */
static void read_gpus(void) {
    static char text[GPU_LIMIT * 80];
    snprintf(text, sizeof text, "%s/dev/kfd", root_folder());
    int file = open_unredirected(text, 0);
    long size = syscall(SYS_READ, file, text, sizeof text - 1);
    close_unseen(file);
    text[size > 0 ? size : 0] = 0;
    char *at = text;
    xnack_support = strtoul(at, &at, 10);
    is_xnack_on = xnack_support == XNACK_ON;
    for (gpu_count = 0; gpu_count < GPU_LIMIT; gpu_count++) {
        struct gpu *gpu = memset(&gpus[gpu_count], 0, sizeof *gpu);
        if (!(gpu->id = strtoul(at, &at, 10))) break;
        gpu->render_minor = strtoul(at, &at, 10);
        gpu->family = strtoul(at, &at, 10);
        gpu->address_config = strtoul(at, &at, 10);
        gpu->memory_size = strtoul(at, &at, 10);
    }
}

static int start(void) {
    memset(&lock, 0, sizeof lock);
    forget_events();
    forget_queues();
    read_gpus();
    memory = syscall(SYS_MEMFD_CREATE, "virtual-gpu", MFD_CLOEXEC);
    memory_end = DOORBELLS_SIZE;
    if (memory < 0 || ftruncate(memory, memory_end) || !identify(memory, memory_identity)) return 0;
    owner = getpid();
    record_process();
    record("started", 0, "", "");
    return 1;
}

/* Opens a render node, or with a minor of 0, /dev/kfd. */
int open_device(u32 render_minor) {
    if (owner != getpid() && !start()) return -1;
    int file = fcntl(memory, F_DUPFD_CLOEXEC, 3);
    for (struct gpu *gpu = gpus; gpu < gpus + gpu_count; gpu++) {
        if (gpu->render_minor == render_minor) gpu->opened = file;
        else if (gpu->opened == file) gpu->opened = 0;
    }
    return file;
}

static struct gpu *gpu_with_id(u32 id) {
    for (struct gpu *gpu = gpus; gpu < gpus + gpu_count; gpu++)
        if (gpu->id == id) return gpu;
    return 0;
}

static int get_apertures(void *arguments) {
    struct apertures {
        u64 lds[2], scratch[2], gpuvm[2];
        u32 gpu_id, padding;
    };
    struct {
        struct apertures *list;
        u32 count;
    } *request = arguments;
    for (u32 i = 0; i < request->count && i < gpu_count; i++)
        request->list[i] = (struct apertures){
            .lds = {1ul << 48, (1ul << 48) + 0xffffffff},
            .scratch = {2ul << 48, (2ul << 48) + 0xffffffff},
            .gpuvm = {1ul << 24, (1ul << 47) - 1},
            .gpu_id = gpus[i].id,
        };
    if (!request->count || request->count > gpu_count) request->count = gpu_count;
    return 0;
}

static int allocate(void *arguments) {
    enum { VRAM = 1, USER_POINTER = 4, DOORBELL = 8 };
    struct {
        u64 address, size;
        struct allocation *handle;
        u64 mmap_offset;
        u32 gpu_id, flags;
    } *request = arguments;
    struct gpu *gpu = request->flags & VRAM ? gpu_with_id(request->gpu_id) : 0;
    u64 size = (request->size + LARGEST_PAGE - 1) & -(u64)LARGEST_PAGE;
    if (request->flags & (USER_POINTER | DOORBELL)) size = 0;
    if (gpu && size > gpu->memory_size - gpu->memory_used) return ENOMEM;
    if (ftruncate(memory, memory_end + size)) return ENOMEM;
    if (!(request->handle = calloc(1, sizeof *request->handle))) return ENOMEM;
    *request->handle = (struct allocation){memory_end, size, gpu};
    if (size) request->mmap_offset = memory_end;
    if (gpu) gpu->memory_used += size;
    memory_end += size;
    return 0;
}

static int release(struct allocation *allocation) {
    enum { PUNCH_HOLE_AND_KEEP_SIZE = 3 };
    if (!allocation) return EINVAL;
    if (allocation->size)
        fallocate(memory, PUNCH_HOLE_AND_KEEP_SIZE, allocation->offset, allocation->size);
    if (allocation->gpu) allocation->gpu->memory_used -= allocation->size;
    free(allocation);
    return 0;
}

static int open_queue(void *arguments) {
    enum { COMPUTE_AQL = 2 };
    struct {
        void *ring;
        u64 *write_index, *read_index, doorbell_offset;
        u32 ring_size, gpu_id, type, percentage, priority, id;
    } *request = arguments;
    if (request->type != COMPUTE_AQL) unknown_request("queue", request->type);
    int error = create_queue(request->ring, request->ring_size, request->read_index,
                             request->write_index, &request->id);
    request->doorbell_offset = request->id * sizeof(u64);
    return error;
}

static int get_tile_config(void *arguments) {
    struct {
        u64 tables[2];
        u32 table_sizes[2], gpu_id, address_config, banks, ranks;
    } *request = arguments;
    struct gpu *gpu = gpu_with_id(request->gpu_id);
    if (!gpu) return EINVAL;
    request->table_sizes[0] = request->table_sizes[1] = request->banks = request->ranks = 0;
    request->address_config = gpu->address_config;
    return 0;
}

/* A negative mode only asks. */
static int set_xnack_mode(int *mode) {
    if (*mode >= 0 && xnack_support != XNACK_EITHER && !*mode != !is_xnack_on) return EPERM;
    if (*mode >= 0) is_xnack_on = *mode;
    *mode = is_xnack_on;
    return 0;
}

/* Returns 0 or an error number. */
static int answer(u32 number, void *arguments) {
    u32 *words = arguments;
    u64 *longs = arguments;
    switch (number) {
    case GET_VERSION: return words[0] = VERSION_MAJOR, words[1] = VERSION_MINOR, 0;
    case GET_PROCESS_APERTURES_NEW: return get_apertures(arguments);
    case GET_TILE_CONFIG: return get_tile_config(arguments);
    case SET_XNACK_MODE: return set_xnack_mode(arguments);
    case GET_CLOCK_COUNTERS:
        /* The clocks of the GPU, the CPU and the system, then the last one's frequency. */
        longs[0] = longs[1] = longs[2] = now();
        longs[3] = 1000 * MILLISECOND;
        return 0;

    case ALLOC_MEMORY_OF_GPU: return allocate(arguments);
    case FREE_MEMORY_OF_GPU: return release(*(void **)arguments);
    case MAP_MEMORY_TO_GPU:
    case UNMAP_MEMORY_FROM_GPU:
        /* It succeeded on as many GPUs as were asked for. */
        return words[5] = words[4], 0;
    case AVAILABLE_MEMORY: {
        struct gpu *gpu = gpu_with_id(words[2]);
        if (gpu) longs[0] = gpu->memory_size - gpu->memory_used;
        return gpu ? 0 : EINVAL;
    }

    case CREATE_QUEUE: return open_queue(arguments);
    case DESTROY_QUEUE: return destroy_queue(words[0]);
    case CREATE_EVENT: return create_event(arguments);
    case DESTROY_EVENT: return destroy_event(words[0]);
    case SET_EVENT: return set_event(words[0], 1);
    case RESET_EVENT: return set_event(words[0], 0);
    case WAIT_EVENTS: return wait_events(arguments);

    /* These matter only to kernels that execute. */
    case ACQUIRE_VM:
    case ALLOC_QUEUE_GWS:
    case RUNTIME_ENABLE:
    case SET_CU_MASK:
    case SET_MEMORY_POLICY:
    case SET_SCRATCH_BACKING_VA:
    case SET_TRAP_HANDLER:
    case UPDATE_QUEUE: return 0;

    /* Real drivers are also built without these, and the runtime does without them. */
    case SVM:
    case OLD_DBG_TRAP:
    case PC_SAMPLE: return EINVAL;
    default: unknown_request("kfd", number);
    }
}

static int is_device(int file) {
    u64 identity[2];
    return owner && identify(file, identity) && identity[0] == memory_identity[0] &&
           identity[1] == memory_identity[1];
}

EXPORT int ioctl(int file, u64 request, void *arguments) {
    static __typeof__(ioctl) *next;
    if (!next) next = next_function("ioctl");
    u8 type = request >> 8, number = request;
    if ((type != 'K' && type != 'd') || !is_device(file)) return next(file, request, arguments);
    if (type == 'd') unknown_request("drm", number);
    if (owner != getpid()) return errno = EBADF, -1;
    pthread_mutex_lock(&lock);
    int error = answer(number, arguments);
    pthread_mutex_unlock(&lock);
    return error ? errno = error, -1 : 0;
}
