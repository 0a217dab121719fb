"""Random edits, passes and drops through the Python API, checked against a plain model.

No rule keeps a handle in a local that outlives it, so the model knows all that Python holds.
"""

import gc
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from mlir import ir, rewrite
from mlir.passmanager import PassManager

PICKS = st.integers(0, 1 << 16)
REFUSALS = (RuntimeError, ValueError, ir.MLIRError)


@dataclass(eq=False)
class Node:
    """A module, which is always a root, or an op with one result and one block."""

    context: int
    tag: int
    is_module: bool = False
    symbol: str | None = None
    operands: list["Node"] = field(default_factory=list)
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)
    #: Handles from another epoch are stale. It is `None` once the op is erased or freed.
    epoch: int | None = 0

    def outwards(self):
        return [self, *(self.parent.outwards() if self.parent else ())]

    def tree(self):
        return [self, *(node for child in self.children for node in child.tree())]

    def place(self, parent, index=None):
        if self.parent:
            self.parent.children.remove(self)
        self.parent = parent
        if parent:
            parent.children.insert(len(parent.children) if index is None else index(), self)

    def root(self):
        return self.outwards()[-1]

    def describe(self):
        operands = [operand.tag for operand in self.operands]
        return self.tag, operands, [child.describe() for child in self.children]


def tag(op):
    return op.attributes["t.tag"].value


def body(op):
    return op.regions[0].blocks[0]


def describe(op):
    operands = [tag(operand.owner) for operand in op.operands]
    return tag(op), operands, [describe(child) for child in body(op)]


# Each kind of handle: how to get one from an `Operation`, and the way back.
KINDS = {
    "operation": (lambda op: op, lambda op: op),
    "view": (lambda op: op.opview, lambda view: view.operation),
    "block": (body, lambda block: block.owner.operation),
    "region": (lambda op: op.regions[0], lambda region: region.owner.operation),
    "point": (lambda op: ir.InsertionPoint(body(op)), lambda point: point.block.owner.operation),
    "value": (lambda op: op.result, lambda value: value.owner.operation),
    "module": (lambda op: ir.Module._CAPICreate(module_capsule(op)), lambda it: it.operation),
}


def module_capsule(op):
    return op.context.module_capsules[tag(op)]


@dataclass(eq=False)
class Held:
    node: Node
    epoch: int
    kind: str
    handle: Any = field(repr=False)

    def is_valid(self):
        # A pass also replaces what is directly inside the module that it ran on.
        return self.epoch == self.node.epoch and not self.is_lost

    is_lost = False

    def op(self):
        op = KINDS[self.kind][1](self.handle)
        op.name  # noqa: B018 (it raises if the op is stale)
        return op


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        gc.collect()
        self.contexts_before = ir.Context._get_live_count()
        self.numbers = itertools.count()
        self.nodes: list[Node] = []
        self.held: list[Held] = []
        # Handles that only the garbage collector will free, without the objects themselves.
        self.in_cycles: list[Held] = []
        self.capsules: list[Held] = []
        self.other_thread = ThreadPoolExecutor(1)
        self.elsewhere = False

    # Helpers

    def pick(self, number, keep=lambda held: True, near=None):
        """Mostly a handle that will work, and now and then any."""
        usable = [
            held
            for held in self.held
            if held.is_valid() and keep(held) and (not near or held.node.context == near.context)
        ]
        choices = usable if number % 8 < 7 else [held for held in self.held if keep(held)]
        return choices[number // 8 % len(choices)] if choices else None

    def pick_op(self, number, near=None):
        return self.pick(number, lambda held: not held.node.is_module, near)

    def attempt(self, allowed, action):
        """Runs `action` on one of two threads. It must be refused just if the model says so."""

        def refusal():
            try:
                action()
            except REFUSALS as error:
                return repr(error)

        refused = self.other_thread.submit(refusal).result() if self.elsewhere else refusal()
        assert (refused is None) == bool(allowed), refused or "it was not refused"
        return allowed

    def usable(self, *handles):
        same_context = len({held.node.context for held in handles}) == 1
        return same_context and all(held.is_valid() for held in handles)

    def hold(self, node, op, kind="operation"):
        if kind == ("value" if node.is_module else "module"):
            kind = "view"
        self.held.append(Held(node, node.epoch, kind, KINDS[kind][0](op)))

    def adopt(self, op, context, **fields):
        """Gives a new op its tag and its node."""
        node = Node(context, next(self.numbers), **fields)
        i64 = ir.IntegerType.get_signless(64, op.context)
        op.attributes["t.tag"] = ir.IntegerAttr.get(i64, node.tag)
        self.nodes.append(node)
        return node

    def new_op(self, context, operands=(), ip=False, **attributes):
        with context, ir.Location.unknown():
            results = [ir.IndexType.get()]
            op = ir.Operation.create("t.op", results, operands, attributes, regions=1, ip=ip)
            op.regions[0].blocks.append()
        return op

    def users_outside(self, root):
        tree = root.tree()
        return [node for node in self.nodes if node not in tree and set(node.operands) & set(tree)]

    def forget(self, nodes):
        for node in nodes:
            node.epoch = None
            self.nodes.remove(node)

    def verifies(self, module):
        symbols = [child.symbol for child in module.children if child.symbol]
        return len(symbols) == len(set(symbols)) and all(
            operand.parent in node.outwards()[1:]
            for node in module.tree()
            for operand in node.operands
        )

    # Making things

    @initialize()
    def start(self):
        self.parse(7, True)

    @rule(number=PICKS, nested=st.booleans())
    def parse(self, number, nested):
        source = self.pick(number) if number % 4 < 3 else None
        if source and source.is_valid():
            context, key = source.op().context, source.node.context
        else:
            context, key = ir.Context(), next(self.numbers)
            context.allow_unregistered_dialects, context.module_capsules = True, {}
        inner = '%c = "t.op"(%a) ({^b:}) : (index) -> index' if nested else ""
        text = f"""%a = "t.op"() ({{^b:}}) : () -> index
                   %b = "t.op"(%a) ({{^b: {inner} }}) : (index) -> index"""
        module = ir.Module.parse(text, context)
        root = self.adopt(module.operation, key, is_module=True)
        context.module_capsules[root.tag] = module._CAPIPtr
        self.hold(root, module.operation, "module")
        first, second = module.body
        for op, outer in [(first, None), (second, None), *((op, second) for op in body(second))]:
            node = self.adopt(op, key, operands=root.children[:1])
            node.place(root.children[1] if outer else root)
            self.hold(node, op.operation)

    @precondition(lambda self: self.held)
    @rule(at=PICKS, uses=st.lists(PICKS, max_size=2), detached=st.booleans())
    def create(self, at, uses, detached):
        if not (parent := self.pick(at)):
            return
        operands = [held for use in uses if (held := self.pick_op(use, parent.node))]

        def action():
            ip = not detached and ir.InsertionPoint(body(parent.op()))
            op = self.new_op(parent.op().context, [held.op().result for held in operands], ip)
            node = self.adopt(op, parent.node.context, operands=[held.node for held in operands])
            node.place(None if detached else parent.node)
            self.hold(node, op)

        self.attempt(self.usable(parent, *operands), action)

    @precondition(lambda self: len(self.nodes) < 60)
    @rule(number=PICKS)
    def clone(self, number):
        if not (held := self.pick_op(number)):
            return

        def action():
            originals, ops = held.node.tree(), []
            copy = held.op().clone(ip=False)
            copy.walk(lambda op: ops.append(op) or ir.WalkResult.ADVANCE, ir.WalkOrder.PRE_ORDER)
            copies = {
                node: self.adopt(op, node.context, symbol=node.symbol)
                for node, op in zip(originals, ops, strict=True)
            }
            for node, twin in copies.items():
                twin.operands = [copies.get(operand, operand) for operand in node.operands]
                twin.place(copies.get(node.parent))
            self.hold(copies[held.node], copy.operation)

        self.attempt(held.is_valid(), action)

    @rule(number=PICKS, to=PICKS, kind=st.sampled_from(sorted(KINDS)))
    def navigate(self, number, to, kind):
        if not (held := self.pick(number)):
            return
        node = held.node
        ways = [(node, lambda op: op)]
        ways += [(node.parent, lambda op: op.parent)] * bool(node.parent)
        ways += [(n, lambda op, i=i: body(op).operations[i]) for i, n in enumerate(node.children)]
        ways += [(n, lambda op, i=i: op.operands[i].owner) for i, n in enumerate(node.operands)]
        target, way = ways[to % len(ways)]
        self.attempt(held.is_valid(), lambda: self.hold(target, way(held.op()).operation, kind))

    # Edits

    @rule(number=PICKS, to=PICKS, how=st.sampled_from(["append", "move_before", "move_after"]))
    def move(self, number, to, how):
        if not (held := self.pick_op(number)) or not (other := self.pick(to, near=held.node)):
            return
        node, parent = held.node, other.node if how == "append" else other.node.parent
        allowed = self.usable(held, other) and parent and node not in parent.outwards()
        if how == "append":
            if self.attempt(allowed, lambda: body(other.op()).append(held.op())):
                node.place(parent)
        elif self.attempt(allowed, lambda: getattr(held.op(), how)(other.op())):
            if node is not other.node:
                after = how == "move_after"
                node.place(parent, lambda: parent.children.index(other.node) + after)

    @rule(number=PICKS)
    def detach(self, number):
        if held := self.pick_op(number):
            allowed = held.is_valid() and held.node.parent
            if self.attempt(allowed, lambda: held.op().detach_from_parent()):
                held.node.place(None)

    @rule(number=PICKS)
    def erase(self, number):
        if held := self.pick(number):
            allowed = held.is_valid() and not self.users_outside(held.node)
            if self.attempt(allowed, lambda: held.op().erase()):
                held.node.place(None)
                self.forget(held.node.tree())

    @rule(number=PICKS, by=PICKS)
    def replace_uses(self, number, by):
        if not (old := self.pick_op(number)) or not (new := self.pick_op(by, old.node)):
            return
        if self.attempt(
            self.usable(old, new), lambda: old.op().result.replace_all_uses_with(new.op().result)
        ):
            for node in self.nodes:
                node.operands = [new.node if use is old.node else use for use in node.operands]

    @rule(number=PICKS, name=st.sampled_from("ab"), delete=st.booleans())
    def edit_symbols(self, number, name, delete):
        if not (held := self.pick(number, lambda held: held.node.is_module)):
            return
        symbols = [child.symbol for child in held.node.children if child.symbol]
        allowed = held.is_valid() and len(symbols) == len(set(symbols))
        found = next((child for child in held.node.children if child.symbol == name), None)

        def insert():
            table, context = ir.SymbolTable(held.op()), held.op().context
            assert (tag(table[name]) if name in table else None) == (found and found.tag)
            op = self.new_op(context, sym_name=ir.StringAttr.get(name, context))
            given = table.insert(op).value
            assert given not in symbols and (found or given == name)
            self.adopt(op, held.node.context, symbol=given).place(held.node)

        if not (delete and found):
            self.attempt(allowed, insert)
        elif self.attempt(
            allowed and not self.users_outside(found),
            lambda: ir.SymbolTable(held.op()).__delitem__(name),
        ):
            found.place(None)
            self.forget(found.tree())

    # Passes

    @rule(number=PICKS, how=st.sampled_from(["cse", "keep", "erase", "race", "greedy"]), drop=PICKS)
    def run_pass(self, number, how, drop):
        if not (held := self.pick(number, lambda held: held.node.is_module)):
            return
        module = held.node
        last = module.children[-1] if module.children else None
        victim = last if how == "erase" and last and not self.users_outside(last) else None
        threads = []

        def python_pass(op, _):
            if victim:
                body(op).operations[-1].erase()
            elif how == "keep" and last:
                self.hold(last, body(op).operations[-1].operation, "value")
                self.held[-1].is_lost = True
            elif how == "race":
                # One thread drops a handle, which must not wait. Another reads, which must.
                self.other_drops(drop, spare=held)
                threads.append(threading.Thread(target=describe, args=(op,)))
                threads[0].start()

        def action():
            op = held.op()
            if how == "greedy":
                patterns = rewrite.RewritePatternSet(op.context)
                patterns.add("t.op", lambda op, _: True)
                return rewrite.apply_patterns_and_fold_greedily(op, patterns.freeze())
            manager = PassManager("builtin.module", op.context)
            manager.add("cse" if how == "cse" else python_pass)
            manager.run(op)

        allowed = held.is_valid() and self.verifies(module) and not self.users_outside(module)
        if self.attempt(allowed, action):
            for thread in threads:
                thread.join()
            for node in module.tree()[1:]:
                node.epoch += 1
            for other in self.held + self.in_cycles:
                other.is_lost |= other.node is module and other.kind in ("block", "point")
            if victim:
                victim.place(None)
                self.forget(victim.tree())

    def other_drops(self, number, spare):
        if (held := self.pick(number)) and held is not spare:
            self.held.remove(held)
            thread = threading.Thread(target=setattr, args=(held, "handle", None))
            thread.start()
            thread.join()

    # Capsules, references and threads

    @rule(number=PICKS)
    def make_capsule(self, number):
        if (held := self.pick(number)) and held.is_valid():
            self.capsules.append(Held(held.node, held.epoch, "capsule", held.op()._CAPIPtr))

    @precondition(lambda self: self.capsules)
    @rule(number=PICKS)
    def open_capsule(self, number):
        capsule = self.capsules[number % len(self.capsules)]
        self.attempt(
            capsule.is_valid(),
            lambda: self.hold(capsule.node, ir.Operation._CAPICreate(capsule.handle)),
        )

    @rule(numbers=st.lists(PICKS, min_size=1, max_size=4), into_cycle=st.booleans())
    def drop(self, numbers, into_cycle):
        for number in numbers:
            if held := self.pick(number):
                self.held.remove(held)
                if into_cycle:
                    cycle = [held.handle]
                    cycle.append(cycle)
                    self.in_cycles.append(held)
                self.attempt(True, lambda held=held: setattr(held, "handle", None))

    @rule()
    def collect(self):
        self.attempt(True, gc.collect)
        self.in_cycles.clear()

    @rule()
    def switch_threads(self):
        self.elsewhere = not self.elsewhere

    # Checks

    def free_unreachable_trees(self):
        kept = {held.node.root() for held in self.held + self.in_cycles if held.is_valid()}
        pending = list(kept)
        while pending:
            used = {use.root() for node in pending.pop().tree() for use in node.operands} - kept
            kept |= used
            pending += used
        self.forget([node for node in self.nodes if node.root() not in kept])

    @invariant()
    def agrees_with_the_model(self):
        self.free_unreachable_trees()
        objects, described = {}, set()
        for held in self.held:
            if not held.is_valid():
                with pytest.raises(RuntimeError, match="invalidated"):
                    held.op()
                continue
            op = held.op()
            assert tag(op) == held.node.tag and objects.setdefault(held.node, op) is op
            if (root := held.node.root()) not in described:
                described.add(root)
                while op.parent is not None:
                    op = op.parent
                assert describe(op) == root.describe()
        contexts = {node.context: op.context for node, op in objects.items()}
        objects = op = None

        everything = self.held + self.in_cycles
        alive = len({held.node.context for held in everything})
        assert ir.Context._get_live_count() - self.contexts_before == alive
        for key, context in contexts.items():
            mine = [held for held in everything if held.node.context == key]
            ops = {(h.node, h.epoch, h.is_lost) for h in mine if h.kind in ("operation", "view")}
            modules = {held.node for held in mine if held.kind == "module"}
            assert context._get_live_operation_count() == len(ops)
            assert context._get_live_module_count() == len(modules)

    def teardown(self):
        self.other_thread.shutdown()
        self.held.clear()
        gc.collect()
        assert ir.Context._get_live_count() <= self.contexts_before


@pytest.mark.hypothesis
def test_the_api_agrees_with_a_model():
    # The collector runs only when a rule says so, and then passes over what is here already.
    gc.collect()
    gc.freeze()
    gc.disable()
    try:
        limits = settings(max_examples=12, stateful_step_count=60)
        run_state_machine_as_test(Machine, settings=limits)
    finally:
        gc.enable()
        gc.unfreeze()
