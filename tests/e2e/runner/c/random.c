/* Draws numbers with rocRAND on every GPU. */

#include <stddef.h>

int hipGetDeviceCount(int *count);
int hipSetDevice(int device);
int hipMalloc(float **memory, size_t size);
int hipDeviceSynchronize(void);
int rocrand_create_generator(void **generator, int type);
int rocrand_generate_uniform(void *generator, float *to, size_t count);

int main(void) {
    enum { PHILOX = 404, COUNT = 1024 };
    int count = 0;
    hipGetDeviceCount(&count);
    for (int device = 0; device < count; device++) {
        void *generator;
        float *numbers;
        if (hipSetDevice(device) || hipMalloc(&numbers, COUNT * sizeof *numbers)) return 3;
        if (rocrand_create_generator(&generator, PHILOX)) return 4;
        if (rocrand_generate_uniform(generator, numbers, COUNT) || hipDeviceSynchronize()) return 5;
    }
}
