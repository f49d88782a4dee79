#include <pthread.h>
#include <stdlib.h>
char *touch(void);
void *work(void *nothing) { return touch(); }
int main(int count, char **words) {
    pthread_attr_t small; pthread_t thread;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, atoi(words[1]) + 32768);
    if (pthread_create(&thread, &small, work, 0) || pthread_join(thread, 0)) return 1;
    return system("cat /proc/$PPID/comm; echo ${GLIBC_TUNABLES-none}");
}
