// Static and dynamic shared memory.
#include "launch.h"

__global__ void reduce(const float *in, float *out) {
  __shared__ float part[256];
  part[threadIdx.x] = in[blockIdx.x * 256 + threadIdx.x];
  __syncthreads();
  for (unsigned s = 128; s; s /= 2) {
    if (threadIdx.x < s)
      part[threadIdx.x] += part[threadIdx.x + s];
    __syncthreads();
  }
  if (!threadIdx.x)
    out[blockIdx.x] = part[0];
}

__global__ void reverse(int *d, int n) {
  extern __shared__ int s[];
  s[threadIdx.x] = d[threadIdx.x];
  __syncthreads();
  d[threadIdx.x] = s[n - 1 - threadIdx.x];
}

int main() {
  reduce<<<4, 256>>>(buffer<float>(), buffer<float>());
  reverse<<<1, 64, 256>>>(buffer<int>(), 64);
  return finish();
}
