// Ends in the way that its argument names. Built with -DPLUGIN, it is the library that it opens.
// Every function of its own starts with `our_`.

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OURS __attribute__((noinline)) static

static int *volatile nowhere;

template <class T> OURS void our_store(T value) { *nowhere = value; }

#ifdef PLUGIN
static struct our_plugin {
    __attribute__((noinline)) ~our_plugin() { if (getenv("CRASH")) our_store(1); }
} plugin;
extern "C" void our_callback() {}
#else

static sem_t ready;
static void (*callback)();

OURS void our_exit_handler() { our_store('x'); }
OURS void our_late_call() { callback(); }
OURS void our_close(void *library) { dlclose(library); }
OURS int our_recursion(int depth) { volatile char room[999]; return room[0] = our_recursion(depth + 1); }
OURS void our_handler(int) { abort(); }
OURS void our_second_try(int number) { signal(number, SIG_DFL); }

OURS void *our_sleeper(void *) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, 0);
    sem_post(&ready);
    for (;;) pause();
}

OURS void *our_spinner(void *) {
    for (sem_post(&ready);;) sched_yield();
}

OURS void our_start(void *(*work)(void *)) {
    pthread_t thread;
    pthread_create(&thread, 0, work, 0);
    sem_wait(&ready);
}

// If the sleep were cut short, it would exit as if all were well.
OURS void our_wait() { sleep(1000), _exit(0); }

int main(int, char **words) {
    auto is = [&](const char *name) { return !strcmp(words[1], name); };
    sem_init(&ready, 0, 0);
    our_start(our_sleeper);
    if (is("exit")) atexit(our_exit_handler);
    if (is("dlclose")) setenv("CRASH", "1", 1), our_close(dlopen("./plugin.so", RTLD_NOW));
    if (is("unloaded")) {
        void *library = dlopen("./plugin.so", RTLD_NOW);
        callback = (void (*)())dlsym(library, "our_callback");
        our_close(library), atexit(our_late_call);
    }
    if (is("overflow")) our_recursion(0);
    if (is("default")) signal(SIGSEGV, our_second_try), our_store(3);
    if (is("handler")) {
        stack_t stack = {malloc(1 << 16), 0, 1 << 16};
        struct sigaction action = {};
        action.sa_handler = our_handler, action.sa_flags = SA_ONSTACK;
        sigaltstack(&stack, 0), sigaction(SIGSEGV, &action, 0), our_store(4);
    }
    if (is("hang")) {
        our_start(our_spinner);
        // Under a debugger, this stands for the time limit.
        if (words[2]) alarm(1);
        our_wait();
    }
}
#endif
