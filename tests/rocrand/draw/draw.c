#include <stdio.h>

/* Declared here, which spares the tests the packages with the headers. */
int hipMalloc(void **, size_t);
int hipDeviceSynchronize(void);
int rocrand_create_generator(void **, int);
int rocrand_generate_uniform(void *, float *, size_t);
enum { XORWOW = 401 };

int main(void) {
    void *numbers, *generator;
    int status = hipMalloc(&numbers, 1024 * sizeof(float));
    if (!status) status = rocrand_create_generator(&generator, XORWOW);
    if (!status) status = rocrand_generate_uniform(generator, numbers, 1024);
    if (!status) status = hipDeviceSynchronize();
    printf("status %d\n", status);
    return status != 0;
}
