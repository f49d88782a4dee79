// Shuffles, launch bounds and clock64. The last becomes an instruction that gfx11 lacks.
#include "launch.h"

__global__ void __launch_bounds__(128) warp(int *v, unsigned long long *b) {
  int x = v[threadIdx.x];
  for (int d = warpSize / 2; d; d /= 2)
    x += __shfl_down(x, d);
  v[threadIdx.x] = x;
  *b = __ballot(x > 0) + clock64();
}

int main() {
  warp<<<1, 64>>>(buffer<int>(), buffer<unsigned long long>());
  return finish();
}
