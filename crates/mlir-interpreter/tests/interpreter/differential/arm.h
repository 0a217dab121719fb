/* What the programs that arm.rs writes share. They print raw bytes. */

#include <stdio.h>

#include "case.h"

static void put_elements(const DLTensor *array, int axis, const char *first) {
    int size = array->dtype.bits / 8;
    if (axis == array->ndim)
        fwrite(first, size, 1, stdout);
    else
        for (int64_t i = 0; i < array->shape[axis]; i++)
            put_elements(array, axis + 1, first + i * array->strides[axis] * size);
}

/* The rank, the sizes, and the elements in row-major order. */
static void put_array(DLManagedTensorVersioned *result) {
    const DLTensor *array = &result->dl_tensor;
    putchar(array->ndim);
    fwrite(array->shape, 8, array->ndim, stdout);
    put_elements(array, 0, (const char *)array->data + array->byte_offset);
    result->deleter(result);
}
