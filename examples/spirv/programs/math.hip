// Functions of the device libraries.
#include "launch.h"

__global__ void math(float *f, double *d) {
  int i = threadIdx.x;
  f[i] = sinf(f[i]) + powf(f[i], 2.5f) + sqrtf(f[i]) + expf(f[i]) + erff(f[i]) + fmaxf(f[i], 1.f) +
         logf(f[i]) + fabsf(f[i]) + floorf(f[i]);
  double s, c;
  sincos(d[i], &s, &c);
  d[i] = s * c + tgamma(d[i]) + rsqrt(d[i]) + fma(d[i], s, c) + __popc(i) + __clz(i) + min(i, 7);
}

int main() {
  math<<<1, 64>>>(buffer<float>(), buffer<double>());
  return finish();
}
