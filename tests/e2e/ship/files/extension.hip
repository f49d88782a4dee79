// A Python module that launches one kernel. It needs neither HIP's headers nor Python's.

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x = 1) : x(x), y(1), z(1) {}
};
extern "C" int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" int hipMalloc(int **, unsigned long);
extern "C" int hipDeviceSynchronize();

// The layouts of Python's stable ABI.
struct Method {
    const char *name;
    void *(*function)(void *, void *);
    int flags;
    const char *doc;
};
struct Module {
    long head[5];
    const char *name, *doc;
    long size;
    Method *methods;
    void *hooks[4];
};
extern "C" void *PyModule_Create2(Module *, int);
extern "C" void *PyLong_FromLong(long);

__attribute__((global)) void from_python(int *to) { *to = 7; }

static void *launch(void *, void *) {
    int *number;
    hipMalloc(&number, 4);
    from_python<<<1, 1>>>(number);
    return PyLong_FromLong(hipDeviceSynchronize());
}

extern "C" void *PyInit__gpu() {
    const int NO_ARGUMENTS = 4, STABLE_ABI = 3;
    static Method methods[] = {{"launch", launch, NO_ARGUMENTS}, {}};
    static Module module = {{1}, "_gpu", 0, -1, methods};
    return PyModule_Create2(&module, STABLE_ABI);
}
