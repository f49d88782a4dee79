/* Prints each device of HIP as its target and its render node. */

#include <stdio.h>
#include <string.h>

int hipGetDeviceCount(int *count);
int hipGetDeviceProperties(char *properties, int device);
int hipDeviceGetPCIBusId(char *id, int size, int device);

int main(void) {
    int count = 0, bus;
    if (hipGetDeviceCount(&count)) return 0;
    for (int device = 0; device < count; device++) {
        char properties[4096] = {0}, id[32];
        hipGetDeviceProperties(properties, device);
        hipDeviceGetPCIBusId(id, sizeof id, device);
        /* gcnArchName is at this offset. A virtual GPU's bus is its node's number. */
        sscanf(id, "%*x:%x", &bus);
        printf("%s /dev/dri/renderD%d\n", strtok(properties + 396, ":"), 127 + bus);
    }
}
