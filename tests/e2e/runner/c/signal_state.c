/* Prints all that glibc tells a program of its signals, as it changes them. */

#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void survive(int number) { _exit(40 + number); }
static void *wait_for_ever(void *unused) { for (;;) pause(); }

static void print_state(void) {
    stack_t stack;
    sigaltstack(0, &stack);
    printf("stack %d %zu\n", stack.ss_flags, stack.ss_size);
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigaction(number, 0, &action);
        int flags = action.sa_flags & (SA_SIGINFO | SA_ONSTACK);
        printf("%d: %d %d %x\n", number, action.sa_handler == SIG_DFL, action.sa_handler == SIG_IGN, flags);
    }
}

int main(void) {
    pthread_t thread;
    print_state();
    printf("%d", signal(SIGSEGV, survive) == SIG_DFL);
    printf("%d", signal(SIGSEGV, SIG_DFL) == survive);
    printf("%d", __sysv_signal(SIGABRT, SIG_IGN) == SIG_DFL);
    printf("%d\n", sigset(SIGSEGV, survive) == SIG_DFL);
    raise(SIGABRT);
    print_state();
    pthread_create(&thread, 0, wait_for_ever, 0), pthread_cancel(thread), pthread_join(thread, 0);
    fflush(stdout);
    return *(volatile int *)0;
}
