/* The driver's events. The runtime sleeps on one until a queue or another thread sets it.
 *
 * Every function here is called with the lock held.
 */

#include "stand_in.h"

enum { EVENT_LIMIT = 4096, FUTEX_WAIT = 128, FUTEX_WAKE = 129 };

struct create_event {
    u64 page_offset;
    u32 trigger_data, type, resets_itself, node, id, slot;
};

struct wait_events {
    struct {
        u64 details[5];
        u32 id, padding;
    } *list;
    u32 count, wants_all, milliseconds, result;
};

/* The id 0 means no event. */
static struct event {
    u8 is_used, resets_itself, is_set;
} events[EVENT_LIMIT];
/* Counts the events that were set or destroyed; sleepers wait for it to change. */
static u32 changes;

void forget_events(void) { memset(events, 0, sizeof events); }

static struct event *event_with_id(u32 id) {
    return id < EVENT_LIMIT && events[id].is_used ? &events[id] : 0;
}

static void wake_sleepers(void) {
    changes++;
    syscall(SYS_FUTEX, &changes, FUTEX_WAKE, __INT_MAX__);
}

int create_event(struct create_event *request) {
    u32 id = 1;
    while (event_with_id(id)) id++;
    if (id == EVENT_LIMIT) return ENOSPC;
    events[id] = (struct event){.is_used = 1, .resets_itself = request->resets_itself != 0};
    request->id = request->slot = request->trigger_data = id;
    /* The runtime has brought its own page of mailboxes. Any offset but 0 makes it use them. */
    request->page_offset = 1;
    return 0;
}

int destroy_event(u32 id) {
    if (!event_with_id(id)) return EINVAL;
    events[id].is_used = 0;
    wake_sleepers();
    return 0;
}

int set_event(u32 id, int is_set) {
    if (!event_with_id(id)) return EINVAL;
    events[id].is_set = is_set;
    if (is_set) wake_sleepers();
    return 0;
}

int wait_events(struct wait_events *request) {
    enum { COMPLETE, TIMEOUT };
    /* The runtime looks at its signals again after any wait, so a short one cannot lose a wake-up. */
    enum { LONGEST_MILLISECONDS = 100 };
    u64 limit = request->milliseconds;
    u64 deadline = now() + (limit < LONGEST_MILLISECONDS ? limit : LONGEST_MILLISECONDS) * MILLISECOND;
    for (;;) {
        u32 set = 0;
        for (u32 i = 0; i < request->count; i++) {
            struct event *event = event_with_id(request->list[i].id);
            if (!event) return EINVAL;
            set += event->is_set;
        }
        if (set && (set == request->count || !request->wants_all)) break;
        long left = deadline - now();
        if (left <= 0) return request->result = TIMEOUT, 0;
        u32 seen = changes;
        pthread_mutex_unlock(&lock);
        syscall(SYS_FUTEX, &changes, FUTEX_WAIT, seen, &(struct timespec){0, left});
        pthread_mutex_lock(&lock);
    }
    for (u32 i = 0; i < request->count; i++) {
        struct event *event = &events[request->list[i].id];
        if (event->resets_itself) event->is_set = 0;
    }
    return request->result = COMPLETE, 0;
}
