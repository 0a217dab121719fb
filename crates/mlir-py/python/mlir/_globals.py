"""Finds the globals that a program's kernels may write, whose values a pickle would lose."""

from collections.abc import Iterator

from . import ir

# These do not write a memref or pointer operand, though their results may be views of it.
_READERS = {
    *("affine.load", "affine.vector_load", "llvm.getelementptr", "llvm.load", "arith.select"),
    *("memref.cast", "memref.collapse_shape", "memref.dim", "memref.expand_shape", "memref.load"),
    *("memref.reinterpret_cast", "memref.reshape", "memref.subview", "memref.transpose"),
    *("memref.view", "vector.gather", "vector.load", "vector.maskedload", "vector.transfer_read"),
}


def _descendants(op: ir.Operation) -> Iterator[ir.Operation]:
    pending = [op]
    while pending:
        yield (op := pending.pop())
        pending += (child.operation for region in op.regions for b in region for child in b)


def _calls_of(function: ir.Operation) -> Iterator[ir.Operation]:
    name = ir.StringAttr(function.attributes["sym_name"]).value
    for op in _descendants(function.parent or function):
        if op.name == "func.call" and ir.FlatSymbolRefAttr(op.attributes["callee"]).value == name:
            yield op


def _only_reads(op: ir.Operation, index: int) -> bool:
    if op.name.startswith("linalg."):
        if "operandSegmentSizes" in op.attributes:
            return index < ir.DenseI32ArrayAttr(op.attributes["operandSegmentSizes"])[0]
        return index < len(op.operands) - (len(op.operands) // 2 if "reduce" in op.name else 1)
    if op.name == "bufferization.to_tensor":
        return "writable" not in op.attributes
    return op.name in _READERS or (op.name, index) == ("memref.copy", 0)


def _may_be_written(memory: ir.Value, symbols: ir.SymbolTable) -> bool:
    pending, seen = [memory], {memory}
    while pending:
        for use in pending.pop().uses:
            op, aliases = use.owner.operation, list[ir.Value](use.owner.results)
            if op.name == "func.call":
                body = symbols[ir.FlatSymbolRefAttr(op.attributes["callee"]).value].regions[0]
                if not len(body.blocks):
                    return True
                aliases.append(body.blocks[0].arguments[use.operand_number])
            elif op.name == "func.return" and (function := op.parent):
                aliases += (call.results[use.operand_number] for call in _calls_of(function))
            elif not _only_reads(op, use.operand_number):
                return True
            pending += (new for new in aliases if new not in seen and _is_memory(new))
            seen.update(aliases)
    return False


def _is_memory(value: ir.Value) -> bool:
    return str(value.type).startswith(("memref<", "!llvm.ptr"))


def written_by(module: ir.Module, kernel: str) -> str | None:
    """The name of a global that the kernel may write, or one of the functions that it uses."""
    symbols = ir.SymbolTable(module.operation)
    pending, seen = [kernel], {kernel}
    while pending:
        for op in _descendants(symbols[pending.pop()].operation):
            for key in ("callee", "value", "name", "global", "global_name"):
                if key not in op.attributes or not ir.SymbolRefAttr.isinstance(op.attributes[key]):
                    continue
                name = ir.SymbolRefAttr(op.attributes[key]).value[0]
                if name not in symbols:
                    continue
                target = symbols[name].operation
                is_variable = (
                    target.name.endswith(".global") and "constant" not in target.attributes
                )
                if op.name.startswith("ml_program.global_store") or (
                    is_variable
                    and any(_is_memory(r) and _may_be_written(r, symbols) for r in op.results)
                ):
                    return name
                if name not in seen:
                    seen.add(name)
                    pending.append(name)
    return None
