/* One thread plays the command processor: it takes each AQL packet off its queue, and reports it
 * as complete. The layouts are those of hsa.h, hsa_ext_amd.h and amd_hsa_signal.h.
 */

#include "stand_in.h"

enum { QUEUE_LIMIT = 1024 };
enum { VENDOR = 0, INVALID = 1, KERNEL_DISPATCH = 2, BARRIER_AND = 3, BARRIER_OR = 5 };
/* A vendor packet's formats. From gfx1250 on, HIP launches with the last. */
enum { VENDOR_BARRIER_VALUE = 2, VENDOR_DISPATCH = 3 };

struct signal {
    long kind, value;
    u64 mailbox;
    u32 event_id, reserved;
    u64 start_time, end_time;
};

struct packet {
    u16 header;
    u8 vendor_format, reserved[5];
    union {
        struct signal *dependencies[5];
        struct {
            u64 sizes[3], kernel_object, arguments;
            /* In the vendor's form only. */
            struct signal *dependency;
        } dispatch;
        struct {
            struct signal *signal;
            long value, mask;
            u32 condition;
        } barrier_value;
        u64 words[6];
    };
    struct signal *completion;
};

static struct queue {
    /* Null in a free slot. */
    struct packet *ring;
    u64 length, *read_index, *write_index;
} queues[QUEUE_LIMIT];
static u32 slots_used;
/* The process that started the thread; a forked child has none. */
static int thread_owner;

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

static int value_is_reached(const struct packet *packet) {
    enum { EQUAL, NOT_EQUAL, LESS };
    if (!packet->barrier_value.signal) return 1;
    long wanted = packet->barrier_value.value;
    long found = LOAD(packet->barrier_value.signal->value) & packet->barrier_value.mask;
    switch (packet->barrier_value.condition) {
    case EQUAL: return found == wanted;
    case NOT_EQUAL: return found != wanted;
    case LESS: return found < wanted;
    default: return found >= wanted;
    }
}

static int is_vendor_dispatch(const struct packet *packet, u8 type) {
    return type == VENDOR && packet->vendor_format == VENDOR_DISPATCH;
}

/* A barrier holds for as long as it takes: it may wait for a callback of the program's. */
static int is_blocked(const struct packet *packet, u8 type) {
    if (is_vendor_dispatch(packet, type))
        return packet->dispatch.dependency && LOAD(packet->dispatch.dependency->value);
    if (type == VENDOR) return packet->vendor_format == VENDOR_BARRIER_VALUE && !value_is_reached(packet);
    if (type != BARRIER_AND && type != BARRIER_OR) return 0;
    u32 pending = 0, done = 0;
    for (u32 i = 0; i < COUNT(packet->dependencies); i++) {
        if (!packet->dependencies[i]) continue;
        if (LOAD(packet->dependencies[i]->value)) pending++;
        else done++;
    }
    return pending && (type == BARRIER_AND || !done);
}

static void complete(struct signal *signal) {
    /* Once the value has dropped, the runtime may free the signal. */
    u32 event_id = signal->mailbox ? signal->event_id : 0;
    signal->start_time = now();
    signal->end_time = signal->start_time + 1;
    __atomic_fetch_sub(&signal->value, 1, __ATOMIC_ACQ_REL);
    set_event(event_id, 1);
}

/* Returns whether a packet was retired. */
static int retire_next(struct queue *queue) {
    u64 index = LOAD(*queue->read_index);
    struct packet *packet = &queue->ring[index % queue->length];
    if (index >= LOAD(*queue->write_index)) return 0;
    u8 type = LOAD(packet->header);
    if (type == INVALID || is_blocked(packet, type)) return 0;
    if (type == KERNEL_DISPATCH || is_vendor_dispatch(packet, type)) record_kernel(packet->dispatch.kernel_object);
    else if (type == VENDOR && packet->vendor_format > VENDOR_DISPATCH) unknown_request("format", packet->vendor_format);
    else if (type != VENDOR && type != BARRIER_AND && type != BARRIER_OR) unknown_request("packet", type);
    struct signal *completion = packet->completion;
    STORE(packet->header, INVALID);
    STORE(*queue->read_index, index + 1);
    if (completion) complete(completion);
    return 1;
}

/* Returns whether any packet was retired. Called with the lock held. */
static int retire_all(void) {
    int has_retired = 0;
    for (struct queue *queue = queues; queue < queues + slots_used; queue++)
        for (u64 left = queue->length; queue->ring && left && retire_next(queue); left--) has_retired = 1;
    return has_retired;
}

/* A doorbell is a plain store to memory, so the queues are polled: less often while they are idle. */
static void *process_queues(void *unused) {
    enum { SHORTEST = MILLISECOND / 50, LONGEST = MILLISECOND };
    for (long pause = SHORTEST;; nanosleep(&(struct timespec){0, pause}, 0)) {
        pthread_mutex_lock(&lock);
        pause = retire_all() ? SHORTEST : pause < LONGEST ? pause + pause / 4 : LONGEST;
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

/* A program may exit right after a launch. What it launched has still reached the queue. */
__attribute__((destructor)) static void retire_last(void) {
    if (thread_owner != getpid()) return;
    pthread_mutex_lock(&lock);
    retire_all();
    pthread_mutex_unlock(&lock);
}

/* The thread must not take the program's signals. */
static int start_thread(void) {
    enum { SIG_SETMASK = 2 };
    sigset_t all, before;
    u64 thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, 0, process_queues, 0);
    pthread_sigmask(SIG_SETMASK, &before, 0);
    return !error;
}

void forget_queues(void) { slots_used = thread_owner = 0; }

int create_queue(void *ring, u32 size, u64 *read_index, u64 *write_index, u32 *id) {
    if (!ring || size < sizeof(struct packet)) return EINVAL;
    if (!thread_owner && !start_thread()) return ENOMEM;
    thread_owner = getpid();
    u32 slot = 0;
    while (slot < slots_used && queues[slot].ring) slot++;
    if (slot == QUEUE_LIMIT) return ENOMEM;
    if (slot == slots_used) slots_used++;
    queues[slot] = (struct queue){ring, size / sizeof(struct packet), read_index, write_index};
    *id = slot;
    return 0;
}

int destroy_queue(u32 id) {
    if (id >= slots_used || !queues[id].ring) return EINVAL;
    retire_all();
    queues[id].ring = 0;
    return 0;
}
