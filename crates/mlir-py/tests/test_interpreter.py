"""Python code that runs at awkward moments: threads, `fork`, signals, finalizers and exit."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mlir import ir
from mlir.passmanager import PassManager

PRELUDE = """
import gc, os, signal, threading
from mlir import ir
from mlir.passmanager import PassManager

def run_pass(module, body):
    manager = PassManager(context=module.context)
    manager.add(lambda op, _: body())
    manager.run(module)

def start(call):
    '''Starts a daemon thread, and waits until it has reached the function that it is given.'''
    reached = threading.Event()
    def spin(*_):
        reached.set()
        while True:
            reached.wait(0)
    threading.Thread(target=call, args=(spin,), daemon=True).start()
    reached.wait()

def show(module):
    try:
        print(module.operation.name, flush=True)
    except RuntimeError as error:
        print(error, flush=True)

busy, idle = (ir.Module.parse("", ir.Context()) for _ in range(2))
"""
GONE = "the MLIR context was in use by another thread when the process forked or began to exit\n"


def test_exit_while_daemon_threads_are_in_callbacks(run_python):
    script = """
import time, mlir.jit
source = "func.func private @host() func.func @f() { call @host() : () -> () return }"
start(lambda spin: mlir.jit.compile(source, symbols={"host": spin}).f())
start(lambda spin: run_pass(busy, spin))
start(idle.operation.walk)
start(lambda spin: ir.ArrayAttr.get((spin() for _ in "a"), idle.context))
start(lambda spin: idle.body.operations[type("Slow", (), {"__index__": spin})()])

class Last:
    def __del__(self):
        time.sleep(0.1)  # The threads now ask for the GIL.
        show(busy)

gc.disable()
last = Last()
last.cycle = last
del last
"""
    assert run_python(PRELUDE + script) == GONE


def test_fork_while_another_thread_is_in_a_pass(run_python):
    script = """
start(lambda spin: run_pass(busy, spin))
if os.fork() == 0:
    signal.alarm(60)
    show(busy), show(idle)
    os._exit(0)
os._exit(os.wait()[1])
"""
    assert run_python(PRELUDE + script) == GONE + "builtin.module\n"


def test_fork_in_a_pass_that_another_thread_waits_for(run_python):
    script = """
import time
children = []
def fork():
    threading.Thread(target=str, args=(busy,)).start()
    time.sleep(0.02)
    children.append(os.fork())
    signal.alarm(60)
run_pass(busy, fork)
if children == [0]:
    show(busy)
    os._exit(0)
os._exit(os.wait()[1])
"""
    assert run_python(PRELUDE + script) == "builtin.module\n"


def test_a_signal_ends_the_wait_for_a_context(run_python):
    script = """
start(lambda spin: run_pass(busy, spin))
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    show(busy)
except KeyboardInterrupt:
    print("interrupted")
"""
    assert run_python(PRELUDE + script) == "interrupted\n"


def test_passes_that_wait_for_each_others_contexts_raise():
    modules = [ir.Module.parse("", ir.Context()) for _ in range(2)]
    both_inside = threading.Barrier(2)

    def run(own, other):
        manager = PassManager(context=own.context)
        manager.add(lambda *_: (both_inside.wait(), str(other)))
        manager.run(own)

    with ThreadPoolExecutor(2) as threads:
        runs = [threads.submit(run, *pair) for pair in (modules, modules[::-1])]
    [error] = [run.exception() for run in runs if run.exception()]
    assert isinstance(error, RuntimeError) and "deadlock" in str(error)


def test_an_index_that_erases_the_op(function):
    outer = function.body.operations[0]

    class Erases:
        def __index__(self):
            outer.erase()
            return 0

    with pytest.raises(RuntimeError, match="invalidated"):
        outer.regions[0].blocks[0].operations[1].operands[Erases()]


def test_a_finalizer_that_runs_while_an_object_is_made_sees_the_same_object(ctx):
    module = ir.Module.parse("")
    operation, capsule = module.operation, module._CAPIPtr
    del module
    seen, thresholds = [], gc.get_threshold()

    def finalizer(phase, _):
        seen.append(ir.Module._CAPICreate(capsule))

    gc.callbacks.append(finalizer)
    gc.set_threshold(1)
    try:
        for _ in range(20):
            seen.clear()
            seen.append(ir.Module._CAPICreate(capsule))
            assert all(module is seen[0] for module in seen)
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(finalizer)
    assert seen[0].operation is operation


def test_a_replaced_constructor_is_not_trusted(run_python):
    script = """
idle.operation.opview
ir.OpView.__new__ = lambda cls: 3.5
view = idle.operation.opview
print(type(view).__name__, view.operation is idle.operation)
"""
    assert run_python(PRELUDE + script) == "ModuleOp True\n"


LEAVE_ROOM = """
import resource

def leave_room(megabytes):
    with open("/proc/self/statm") as file:
        used = int(file.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), resource.RLIM_INFINITY))
"""


def test_large_data_that_does_not_fit_is_a_memory_error(run_python):
    script = """
import io, numpy as np
with ir.Context(), ir.Location.unknown():
    weights, module = np.arange(10_000_000, dtype="i4"), ir.Module.create()
    dense, other, text = ir.DenseElementsAttr.get(weights), weights + 1, "x" * 40_000_000
    module.operation.attributes["a.b"] = ir.DenseResourceElementsAttr.get_from_buffer(
        weights, "weights", dense.type
    )
    module.operation.write_bytecode(stored := io.BytesIO())
    bytecode, manager = stored.getvalue(), PassManager.parse("builtin.module(cse)")
    manager.enable_ir_printing(print_before_all=True)
    leave_room(30)
    for work in (
        lambda: str(module),
        lambda: str(dense),
        lambda: manager.run(module.operation),
        lambda: module.operation.write_bytecode(io.BytesIO()),
        lambda: ir.Module.parse(bytecode),
        lambda: ir.DenseElementsAttr.get(other),
        lambda: ir.StringAttr.get(text),
    ):
        try:
            work()
        except MemoryError:
            print(end=".")
    print("dense_resource" in module.operation.get_asm(large_resource_limit=10))
"""
    assert run_python(PRELUDE + LEAVE_ROOM + script) == ".......True\n"


def test_passes_run_when_no_thread_can_start(run_python):
    script = """
with ir.Context() as context:
    context.enable_multithreading(False)
    body = "{ %0 = arith.constant 1 : i32 return }"
    module = ir.Module.parse("".join(f"func.func @f{i}() {body}" for i in range(8)))
    manager = PassManager.parse("builtin.module(func.func(cse))")
    context.enable_multithreading(True)
    leave_room(3)
    manager.run(module.operation)
    print("constant" in str(module))
"""
    assert run_python(PRELUDE + LEAVE_ROOM + script) == "False\n"


def test_the_pools_stacks_do_not_depend_on_the_systems_default(run_python):
    script = """
import ctypes
libc, options = ctypes.CDLL(None), ctypes.create_string_buffer(128)
libc.pthread_attr_init(options)
libc.pthread_attr_setstacksize(options, ctypes.c_size_t(64 << 10))
assert libc.pthread_setattr_default_np(options) == 0
body = "scf.execute_region {" * 1000 + "scf.yield }" * 1000
with ir.Context():
    module = ir.Module.parse("".join(f"func.func @f{i}() {{ {body} return }}" for i in range(16)))
    PassManager.parse("builtin.module(func.func(cse))").run(module.operation)
    print(len(module.body.operations))
"""
    assert run_python(PRELUDE + script) == "16\n"


def test_too_deep_a_recursion_in_a_pass_on_a_small_thread_raises(run_python):
    script = """
def recurse():
    nested = []
    for _ in range(200_000):
        nested = [nested]
    try:
        repr(nested)
    except RecursionError:
        print(end=".")

threading.stack_size(4 << 20)
thread = threading.Thread(target=lambda: (run_pass(idle, recurse), recurse()))
thread.start()
thread.join()
"""
    assert run_python(PRELUDE + script) == ".."
