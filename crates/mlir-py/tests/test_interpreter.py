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
try:
    idle.operation.opview
except TypeError as error:
    print(error)
"""
    assert run_python(PRELUDE + script) == "expected a new ModuleOp, got float\n"
