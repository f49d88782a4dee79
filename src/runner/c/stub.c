/* Stands for glibc at link time only, so that the probe asks for no symbol version. */

#define NAME(function) \
    void function(void) {}

NAME(__libc_start_main)
NAME(calloc)
NAME(dlclose)
NAME(dlerror)
NAME(dlopen)
NAME(dlsym)
NAME(dprintf)
NAME(_exit)
NAME(fclose)
NAME(fopen)
NAME(fread)
NAME(fwrite)
NAME(atoi)
NAME(atol)
NAME(close)
NAME(lseek)
NAME(mmap)
NAME(open)
NAME(strlen)
NAME(strcmp)
