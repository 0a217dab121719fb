/* Calls two libraries that were both compiled from values.mlir. */

#include <assert.h>
#include <stddef.h>
#include <string.h>

#include "first.h"
#include "second.h"

#define F32(data, rank, strides, ...) \
    (&(DLTensor){data, {kDLCPU, 0}, rank, {kDLFloat, 32, 1}, (int64_t[]){__VA_ARGS__}, strides, 0})
#define FAILS(call, words) assert(first_##call != 0 && strstr(first_last_error(), words))

int32_t from_host(int32_t x) { return 3 * x; }

static void scalars(void) {
    int64_t number;
    assert(!first_count(&number) && !first_count(&number) && number == 42);
    assert(!second_count(&number) && number == 41);
    int32_t answer;
    assert(!second_ask(5, &answer) && answer == 15);

    bool a;
    int8_t b[2] = {0, 77};
    uint16_t c;
    float d[2];
    double e[2];
    assert(!first_same__(true, -3, 0x3c00, 1, 2, 3, 4, -5, &a, b, &c, d, e, &number));
    assert(a && b[0] == -3 && b[1] == 77 && c == 0x3c00 && number == -5);
    assert(d[0] == 1 && d[1] == 2 && e[0] == 3 && e[1] == 4);
}

static void overlapping_and_strided_arrays(void) {
    float x[] = {1, 2, 3, 4}, y[2];
    assert(!first_double(F32(x, 1, NULL, 3), F32(x + 1, 1, NULL, 3)));
    assert(x[1] == 2 && x[2] == 4 && x[3] == 6);
    assert(!first_double(F32(x + 3, 1, (int64_t[]){-3}, 2), F32(y, 1, NULL, 2)));
    assert(y[0] == 12 && y[1] == 2);
    assert(!first_double(F32(NULL, 1, NULL, 0), F32(NULL, 1, NULL, 0)));
}

static void a_parallel_product(void) {
    static float a[999 * 64];
    for (int i = 0; i < 999 * 64; i++) a[i] = i % 5;
    DLManagedTensorVersioned *d;
    assert(!second_product(F32(a, 2, NULL, 999, 64), F32(a, 2, NULL, 64, 64), F32(a, 2, NULL, 999, 64), &d));
    assert(d->dl_tensor.shape[0] == 999 && d->dl_tensor.strides[0] == 64);
    for (int i = 0; i < 999 * 64; i++) {
        float sum = a[i];
        for (int k = 0; k < 64; k++) sum += a[i / 64 * 64 + k] * a[k * 64 + i % 64];
        assert(((float *)d->dl_tensor.data)[i] == sum);
    }
    d->deleter(d);
    FAILS(product(F32(a, 2, NULL, 9, 64), F32(a, 2, NULL, 64, 64), F32(a, 2, NULL, 8, 64), &d), "values.mlir:");
    assert(d == NULL);
}

static void mistakes(void) {
    float x[4] = {0};
    int64_t depth;
    DLTensor *good = F32(x, 1, NULL, 4), on_gpu = *good, in_lanes = *good;
    on_gpu.device.device_type = 2, in_lanes.dtype.lanes = 4;
    FAILS(double(NULL, good), "argument 0 of @double: expected memref<?xf32>, but was given a null pointer");
    FAILS(double(good, &on_gpu), "not on the CPU");
    FAILS(double(good, &in_lanes), "dtype {2, 32, 4}");
    FAILS(double(good, F32(x, -1, NULL, 4)), "rank -1");
    FAILS(double(good, F32(x, 1, NULL, -4)), "impossible shape [-4]");
    FAILS(double(good, F32(NULL, 1, NULL, 4)), "data is null");
    FAILS(count(NULL), "result 0 of @count is null");
    assert(!first_depth(100, &depth) && depth == 100);
    FAILS(depth(INT64_MAX, &depth), "stack");
    assert(*second_last_error() == 0);
}

int main(void) {
    scalars();
    overlapping_and_strided_arrays();
    a_parallel_product();
    mistakes();
    return 0;
}
