#include <hip/hip_runtime.h>

__global__ void root(float *number) { *number = sqrtf(*number); }

int main() { return hipGetErrorName(hipSuccess) == nullptr; }
