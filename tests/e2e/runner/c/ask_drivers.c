/* Sends a request of KFD, dxg, DRM, the console and a terminal to a file of its own. Prints 1 for
 * each that the kernel does not pass on. */

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>

int main(int count, char **words) {
    unsigned requests[] = {0x80084b01, 0xc0104714, 0xc0406400, 0x4b33, TIOCGPTN};
    char data[64];
    int file = open(words[0], O_RDONLY);
    for (int i = 0; i < 5; i++) printf("%d", ioctl(file, requests[i], data) && errno == EPERM);
}
