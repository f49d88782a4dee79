// Launches one kernel and ignores every error. It needs none of HIP's headers, which are slow.

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x = 1) : x(x), y(1), z(1) {}
};
extern "C" int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" int hipMalloc(int **, unsigned long);
extern "C" int hipMemset(int *, int, unsigned long);
extern "C" int hipDeviceSynchronize();

template <class T> __attribute__((global)) void fill(T *to) { *to = 7; }

int main(int count, char **) {
    int *number;
    hipMalloc(&number, 4);
    if (count > 1) return 0;
    hipMemset(number, 0, 4);
    fill<<<1, 1>>>(number);
    hipDeviceSynchronize();
}
