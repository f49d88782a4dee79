// Device and constant variables, and a struct as an argument.
#include "launch.h"
__device__ int counter;
__constant__ float table[4] = {1, 2, 3, 4};

struct Params {
  int n;
  float scale[3];
  float *out;
};

__device__ __noinline__ float pick(const float *v, int i) { return v[i]; }

template <int N> __global__ void globals(Params p) {
  float scratch[N];
  for (int i = 0; i < N; i++)
    scratch[i] = table[i % 4] * p.scale[i % 3];
  p.out[threadIdx.x] = pick(scratch, p.n) + counter;
}

int main() {
  int one = 1;
  float four[4] = {};
  if (hipMemcpyToSymbol(HIP_SYMBOL(counter), &one, sizeof one) ||
      hipMemcpyToSymbol(HIP_SYMBOL(table), four, sizeof four))
    return 2;
  globals<16><<<1, 64>>>(Params{3, {1, 2, 3}, buffer<float>()});
  return finish();
}
