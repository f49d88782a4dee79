// A virtual call, which the adapter refuses.
#include "launch.h"

struct Shape {
  __device__ virtual int area() = 0;
};

struct Square : Shape {
  int s = 2;

  __device__ int area() override { return s * s; }
};

struct Line : Shape {
  __device__ int area() override { return 0; }
};

__global__ void shapes(int *v) {
  Square a;
  Line b;
  Shape *s = *v ? (Shape *)&a : &b;
  *v = s->area();
}

int main() {
  shapes<<<1, 1>>>(buffer<int>());
  return finish();
}
