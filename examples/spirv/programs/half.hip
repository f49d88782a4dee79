// Half precision and vector types.
#include "launch.h"
#include <hip/hip_fp16.h>

__global__ void halves(__half2 *h, float4 *v) {
  h[threadIdx.x] = __hfma2(h[0], h[1], __float2half2_rn(v->x));
  v[threadIdx.x] = v[1] * v[2] + make_float4(1, 2, 3, __half2float(h[2].x));
}

int main() {
  halves<<<1, 64>>>(buffer<__half2>(), buffer<float4>());
  return finish();
}
