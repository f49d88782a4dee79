// Atomics on global and shared memory, and a fence.
#include "launch.h"

__global__ void atomics(int *i, unsigned *u, float *f, unsigned long long *l, double *d) {
  __shared__ int local;
  atomicAdd(&local, 1);
  atomicAdd(i, 1);
  atomicMax(i + 1, (int)threadIdx.x);
  atomicMin(u, threadIdx.x);
  atomicCAS(i + 2, 0, 7);
  atomicExch(i + 3, local);
  atomicOr(u + 1, 4u);
  atomicInc(u + 2, 9u);
  atomicAdd(f, 1.f);
  atomicAdd(d, 1.);
  atomicAdd(l, 1ull);
  atomicAdd_system(i + 4, 1);
  __threadfence();
}

int main() {
  atomics<<<2, 64>>>(buffer<int>(), buffer<unsigned>(), buffer<float>(),
                     buffer<unsigned long long>(), buffer<double>());
  return finish();
}
