"""Asking again for a type or an attribute gives what asking once would."""

import gc
import weakref

import numpy as np

from mlir import ir

TIMES = range(4)


def test_arguments_and_answers_may_change_between_calls(ctx):
    shape, array, f32 = [0, 8], np.zeros(3, "f4"), ir.F32Type.get()
    for size in [*TIMES, *TIMES]:
        shape[0] = array[2] = size
        for _ in TIMES:
            tensor = ir.RankedTensorType.get(shape, f32)
            assert tensor.shape == [size, 8]
            tensor.shape.clear()
            assert np.array(ir.DenseElementsAttr.get(array)).tolist() == [0, 0, size]
            assert (
                str(ir.DenseElementsAttr.get(array.view("i4").reshape(3, 1)).type)
                == "tensor<3x1xi32>"
            )


def test_an_argument_with_a_state_is_read_each_time(ctx):
    class Counter:
        count = 0

        def __index__(self):
            self.count += 1
            return self.count

    counter = Counter()
    assert [ir.IntegerType.get_signless(counter).width for _ in TIMES] == [1, 2, 3, 4]


def test_keywords_are_told_apart(ctx):
    a, b = [ir.F32Type.get()], [ir.IndexType.get()]
    for _ in TIMES:
        assert str(ir.FunctionType.get(inputs=a, results=b)) == "(f32) -> index"
        assert str(ir.FunctionType.get(results=a, inputs=b)) == "(index) -> f32"


def test_each_context_has_its_own_answers_and_is_not_kept_alive():
    with ir.Context() as outer:
        other = ir.Context()
        for _ in TIMES:
            assert ir.IndexType.get().context is outer
            assert ir.IndexType.get(other).context is other
            assert ir.StringAttr.get("a", other).value == "a"
        with other:
            assert all(ir.IndexType.get().context is other for _ in TIMES)
        gone = weakref.ref(other)
        del other
        gc.collect()
        assert gone() is None
