/* Exits with 0 only if work on a stream waits for the callback before it. */

#include <unistd.h>

int hipStreamCreate(void **), hipStreamSynchronize(void *), hipMalloc(void **, long);
int hipStreamAddCallback(void *, void (*)(void), void *, int), hipMemsetAsync(void *, int, long, void *);

static volatile int is_done;
static void slow(void) { sleep(3), is_done = 1; }

int main(void) {
    void *stream, *memory;
    hipStreamCreate(&stream), hipMalloc(&memory, 4);
    hipMemsetAsync(memory, 0, 4, stream);
    hipStreamAddCallback(stream, slow, 0, 0);
    hipMemsetAsync(memory, 0, 4, stream);
    hipStreamSynchronize(stream);
    _exit(!is_done);
}
