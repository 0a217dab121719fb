"""Translates a Python function of loops over arrays to MLIR, as a small language would.

Every loop becomes an `scf.for`, and a variable that is assigned twice lives in a `memref.alloca`.
"""

import ast
import inspect
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

TYPES = {"float32": "f32", "float64": "f64", "uint8": "i8", "int32": "i32", "int64": "i64"}
# Each operator's op for integers, and for floats.
ARITHMETIC = {
    "Add": ("addi", "addf"),
    "Sub": ("subi", "subf"),
    "Mult": ("muli", "mulf"),
    "Div": ("", "divf"),
    "FloorDiv": ("divsi", ""),
    "Mod": ("remsi", ""),
    "min": ("minsi", "minimumf"),
    "max": ("maxsi", "maximumf"),
}
PREDICATES = {
    "Lt": ("slt", "olt"),
    "Gt": ("sgt", "ogt"),
    "Eq": ("eq", "oeq"),
    "LtE": ("sle", "ole"),
}


class Value(NamedTuple):
    name: str
    type: str

    @property
    def element(self) -> str:
        return self.type.removesuffix(">").rpartition("?x")[2].removeprefix("memref<")


def type_of(argument: Any) -> str:
    if isinstance(argument, int):
        return "index"
    element = TYPES[np.asarray(argument).dtype.name]
    return f"memref<{'?x' * argument.ndim}{element}>" if np.ndim(argument) else element


class Translator:
    def __init__(self, function: ast.FunctionDef, parameters: list[Value]) -> None:
        self.lines: list[str] = []
        self.slots: list[str] = []
        self.names = {
            name.arg: value for name, value in zip(function.args.args, parameters, strict=True)
        }
        self.real = next((v.element for v in parameters if v.element.startswith("f")), "f64")
        statements = [
            node for node in ast.walk(function) if isinstance(node, ast.Assign | ast.AugAssign)
        ]
        targets = [s.targets[0] if isinstance(s, ast.Assign) else s.target for s in statements]
        assignments = Counter(target.id for target in targets if isinstance(target, ast.Name))
        self.variables = {name for name, count in assignments.items() if count > 1}

    def op(self, text: str, type: str) -> Value:
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return Value(f"%v{len(self.lines) - 1}", type)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.lines.append(head + " {")
        yield
        self.lines.append("}")

    def convert(self, value: Value, to: str) -> Value:
        if value.type == to:
            return value
        if value.type.startswith("f") != to.startswith("f"):
            if "index" in (value.type, to):
                return self.convert(self.convert(value, "i64"), to)
            name = "sitofp" if to.startswith("f") else "fptosi"
        else:
            name = "index_castui" if value.type == "i8" else "index_cast"
        return self.op(f"arith.{name} {value.name} : {value.type} to {to}", to)

    def constant(self, number: float, type: str) -> Value:
        return self.op(
            f"arith.constant {f'{number:.17e}' if type[0] == 'f' else number} : {type}", type
        )

    def alike(self, left: ast.expr, right: ast.expr) -> tuple[Value, Value]:
        if isinstance(left, ast.Constant):
            second = self.value(right)
            return self.value(left, second.type), second
        first = self.value(left)
        return first, self.value(right, first.type)

    def arithmetic(self, operator: str, a: Value, b: Value) -> Value:
        return self.op(
            f"arith.{ARITHMETIC[operator][a.type[0] == 'f']} {a.name}, {b.name} : {a.type}", a.type
        )

    def place(self, node: ast.expr) -> tuple[str, str]:
        """The text that names an element, and that element's type."""
        if isinstance(node, ast.Name):
            slot = self.names[node.id]
            return f"{slot.name}[] : {slot.type}", slot.element
        assert isinstance(node, ast.Subscript)
        array, indices = self.value(node.value), getattr(node.slice, "elts", [node.slice])
        spelled = ", ".join(self.value(index, "index").name for index in indices)
        return f"{array.name}[{spelled}] : {array.type}", array.element

    def value(self, node: ast.expr, type: str | None = None) -> Value:
        match node:
            case ast.Constant(value=int(number) | float(number)):
                return self.constant(
                    number, type or (self.real if isinstance(number, float) else "index")
                )
            case ast.Name(id=name) if name not in self.variables:
                value = self.names[name]
            case ast.Subscript(value=ast.Attribute(value=whole), slice=axis):
                array = self.value(whole)
                value = self.op(
                    f"memref.dim {array.name}, {self.value(axis).name} : {array.type}", "index"
                )
            case ast.Name() | ast.Subscript():
                place, element = self.place(node)
                value = self.op(f"memref.load {place}", element)
            case ast.BinOp(left, operator, right):
                value = self.arithmetic(operator.__class__.__name__, *self.alike(left, right))
            case ast.Compare(left, [operator], [right]):
                a, b = self.alike(left, right)
                kind, predicate = "if"[a.type[0] == "f"], PREDICATES[operator.__class__.__name__]
                value = self.op(
                    f"arith.cmp{kind} {predicate[kind == 'f']}, {a.name}, {b.name} : {a.type}", "i1"
                )
            case ast.IfExp(test, then, otherwise):
                condition, (a, b) = self.value(test), self.alike(then, otherwise)
                value = self.op(
                    f"arith.select {condition.name}, {a.name}, {b.name} : {a.type}", a.type
                )
            case ast.Call(ast.Name(id="min" | "max" as name), [left, right]):
                value = self.arithmetic(name, *self.alike(left, right))
            case ast.Call(ast.Name(id="int"), [operand]):
                value = self.value(operand, "index")
            case ast.Call(ast.Attribute(attr="float32" | "float64" as name), [operand]):
                value = self.value(operand, TYPES[name])
            case ast.Call(ast.Attribute(attr="empty"), [shape, ast.Attribute(value=like)]):
                sizes = [self.value(size).name for size in getattr(shape, "elts", [shape])]
                memref = f"memref<{'?x' * len(sizes)}{self.value(like).element}>"
                value = self.op(f"memref.alloc({', '.join(sizes)}) : {memref}", memref)
            case ast.Call(ast.Attribute(attr=name), [operand]):
                a = self.value(operand)
                value = self.op(f"math.{name} {a.name} : {a.type}", a.type)
            case _:
                raise SyntaxError(f"the language lacks {ast.unparse(node)}")
        return self.convert(value, type or value.type)

    def run(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Assign([ast.Name(id=name)], source) if name not in self.variables:
                    self.names[name] = self.value(source)
                case ast.Assign([ast.Name(id=name)], source) if name not in self.names:
                    first = self.value(source)
                    self.names[name] = Value(f"%{name}", f"memref<{first.type}>")
                    self.slots.append(f"%{name} = memref.alloca() : memref<{first.type}>")
                    self.lines.append(
                        f"memref.store {first.name}, %{name}[] : memref<{first.type}>"
                    )
                case ast.Assign([target], source):
                    place, element = self.place(target)
                    self.lines.append(f"memref.store {self.value(source, element).name}, {place}")
                case ast.AugAssign(target, operator, source):
                    place, element = self.place(target)
                    term, old = (
                        self.value(source, element),
                        self.op(f"memref.load {place}", element),
                    )
                    new = self.arithmetic(operator.__class__.__name__, old, term)
                    self.lines.append(f"memref.store {new.name}, {place}")
                case ast.For(ast.Name(id=name), ast.Call(args=bounds), body):
                    start, end = (
                        self.value(b, "index").name for b in [ast.Constant(0), *bounds][-2:]
                    )
                    step = self.constant(1, "index").name
                    counter = self.names[name] = Value(f"%i{len(self.lines)}", "index")
                    with self.block(f"scf.for {counter.name} = {start} to {end} step {step}"):
                        self.run(body)
                case ast.If(test, then, otherwise):
                    with self.block(f"scf.if {self.value(test).name}"):
                        self.run(then)
                    with self.block("else"):
                        self.run(otherwise)
                case _:
                    raise SyntaxError(f"the language lacks {ast.unparse(statement)}")


def translate(function: Callable[..., None], arguments: Sequence[Any]) -> str:
    """The source of `@kernel`, which does what `function` does to arguments of these types."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    assert isinstance(tree, ast.FunctionDef)
    parameters = [Value(f"%p{at}", type_of(argument)) for at, argument in enumerate(arguments)]
    translator = Translator(tree, parameters)
    translator.run(tree.body)
    head = ", ".join(f"{value.name}: {value.type}" for value in parameters)
    return "\n".join(
        [f"func.func @kernel({head}) {{", *translator.slots, *translator.lines, "return }"]
    )
