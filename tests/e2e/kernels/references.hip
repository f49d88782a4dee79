// Kernels that reach functions and data in each way. A macro changes one thing; MOVED moves all.
#define KERNEL extern "C" __attribute__((global))
#define DEVICE __attribute__((device))
#define CALLED __attribute__((device, noinline))
#define CONSTANT __attribute__((constant))

enum Change {
    NONE, BODY, LEAF, SWAP, TABLE, LETTERS, GLOBAL, OTHER_ZERO, FIELD, TEXT, INITIALIZER, POINTED,
    CYCLE, LOOP, VIRTUAL, BOUNDS
};
#ifndef CHANGE
#define CHANGE NONE
#endif
#define IF(change) (CHANGE == change)

#ifdef MOVED
DEVICE int more_data[300] = {1}, more_zeros[77];
static CONSTANT const int more_constants[50] = {4, 5, 6};
static CALLED int more_code(int x) { return more_constants[x] * more_data[x] + "more text"[x]; }
KERNEL void added(int *p) { *p = more_code(*p) + more_zeros[*p]; }
KERNEL void plain(int *p) { *p = 1000 + IF(BODY); }
#endif

static CALLED int leaf(int x) { return x * (1000 + IF(LEAF)); }
static CALLED int middle(int x) { return leaf(x) + 1; }
KERNEL void calls_leaf(int *p) { *p = leaf(*p); }
KERNEL void calls_middle(int *p) { *p = middle(*p); }

static CALLED int first(int x) { return x ^ 1234; }
static CALLED int second(int x) { return x * 4321; }
KERNEL void calls_both(int *p) { *p = IF(SWAP) ? first(second(*p)) : second(first(*p)); }

static CONSTANT const int table[8] = {3, 1, 4, 1, 5, 9, 2, 6 + IF(TABLE)};
static CONSTANT const int other_table[8] = {2, 7, 1, 8, 2, 8, 1, 8};
KERNEL void reads_table(int *p) { *p = table[*p]; }
KERNEL void reads_other_table(int *p) { *p = other_table[*p]; }

// The address in the code is 776 bytes before the table.
static CONSTANT const long letters[4] = {11, 22, 33, 44 + IF(LETTERS)};
KERNEL void reads_letter(long *p) { *p = letters[*p - 'a']; }

DEVICE int walked[1000];
KERNEL void walks_to_end(int *p) {
#pragma nounroll
    for (int x : walked) *p = *p * 3 + x;
}

DEVICE int global[4] = {1, 2, 3, 4 + IF(GLOBAL)}, zero, other_zero, fields[8];
KERNEL void reads_global(int *p) { *p = global[*p]; }
KERNEL void writes_zero(int *p) { (IF(OTHER_ZERO) ? other_zero : zero) = *p; }
KERNEL void reads_field(int *p) { *p = fields[2 + IF(FIELD)]; }

KERNEL void reads_text(int *p) { *p = (IF(TEXT) ? "some text, changed" : "some text, as ever")[*p]; }
KERNEL void reads_other_text(int *p) { *p = "other words"[*p]; }
KERNEL void reads_initializer(int *p) {
    const int local[] = {10, 21, 32, 43, 54, 65, 76, 87, 98, 19, 20, 31, 42, 53, 64, 75, 86, 97 + IF(INITIALIZER)};
    *p = local[*p];
}

static CALLED int pointed(int x) { return x + 500 + IF(POINTED); }
DEVICE int (*pointers[])(int) = {first, pointed};
KERNEL void calls_pointer(int *p) { *p = pointers[*p](*p); }

static CALLED int odd(int x);
static CALLED int even(int x) { return x ? odd(x - 1) * 3 + odd(x / 2) : 1; }
static CALLED int odd(int x) { return x ? even(x - 1) * 5 + even(x / 2) : 100 + IF(CYCLE); }
KERNEL void calls_even(int *p) { *p = even(*p); }
KERNEL void calls_odd(int *p) { *p = odd(*p); }

// Since gfx10, the padding before this loop depends on where the function starts.
#ifdef MOVED
static CALLED int before_loop(int x) { return x * 77777; }
#endif
static CALLED int loop(volatile int *p, int count) {
    int sum = 0;
#pragma nounroll
    for (int i = 0; i < count; i++) {
        sum = sum * p[i] + p[i + 7 + IF(LOOP)] * p[sum & 3];
        p[sum & 63] = sum / 3;
    }
    return sum;
}
#ifdef MOVED
KERNEL void also_added(int *p) { *p = loop(p, before_loop(*p)); }
#endif
KERNEL void calls_loop(int *p) { *p = loop(p, *p); }

KERNEL __attribute__((amdgpu_flat_work_group_size(1, 256 << IF(BOUNDS)))) void bounded() {}

struct Shape {
    DEVICE virtual int sides() { return 300 + IF(VIRTUAL); }
};
KERNEL void makes_shape(Shape *p) {
    Shape shape;
    __builtin_memcpy((void *)p, (void *)&shape, sizeof shape);
}

#ifndef MOVED
KERNEL void plain(int *p) { *p = 1000 + IF(BODY); }
#endif
