//! The ops, types and symbols that the checks cover. All else is refused.

use mlir_core::{AttributeKind, Context, Op, Type, TypeKind, Value};

use super::buffers::Output;
use crate::Result;
use crate::ir::{callee, error_at, is_generated, is_marked, is_memref};
use crate::signatures::{Access, ExternalAccess, Recorder, is_contiguous};

/// Why an op of this name is refused, if it is.
fn objection_to_name(name: &str) -> Option<&'static str> {
    let (dialect, op) = name.split_once('.').unwrap_or_default();
    let listed = match dialect {
        "arith" | "math" | "complex" | "index" | "cf" | "scf" | "tensor" | "linalg" => return None,
        "func" => "func call return",
        "ub" => "poison",
        "bufferization" => "alloc_tensor materialize_in_destination",
        "affine" => {
            "apply delinearize_index for if linearize_index load max min parallel store \
             vector_load vector_store yield"
        }
        "memref" => {
            "alloc alloca atomic_rmw cast collapse_shape copy dealloc dim expand_shape get_global \
             global load rank store subview transpose"
        }
        "vector" => {
            "bitcast broadcast compressstore constant_mask contract create_mask deinterleave \
             expandload extract extract_strided_slice fma from_elements gather insert \
             insert_strided_slice interleave load mask maskedload maskedstore multi_reduction \
             outerproduct reduction scan scatter shape_cast shuffle step store to_elements \
             transfer_read transfer_write transpose yield"
        }
        _ => return Some("its dialect is not checked"),
    };
    (!listed.split(' ').any(|listed| listed == op)).then_some("nothing checks what it does")
}

fn is_number(ctx: &Context, ty: Type) -> bool {
    match ty.kind(ctx) {
        Ok(TypeKind::Integer { width, .. }) => (1..=128).contains(&width),
        Ok(TypeKind::Float(kind)) => kind.width() <= 64,
        Ok(TypeKind::Complex(part)) => is_number(ctx, part),
        Ok(TypeKind::Index) => true,
        _ => false,
    }
}

/// Whether `ty` is a number, or a plain array of numbers with a rank.
fn is_plain(ctx: &Context, ty: Type) -> bool {
    match ty.kind(ctx) {
        Ok(TypeKind::Vector {
            scalable, element, ..
        }) => !scalable.contains(&true) && is_number(ctx, element),
        Ok(TypeKind::Tensor {
            element,
            encoding: None,
            ..
        }) => is_number(ctx, element),
        Ok(TypeKind::MemRef {
            element,
            memory_space: None,
            ..
        }) => is_number(ctx, element) && ty.strides_and_offset(ctx).is_ok(),
        _ => is_number(ctx, ty),
    }
}

/// Whether a symbol of this name could stand in for one that generated code calls.
fn is_reserved(name: &str) -> bool {
    let is_systems = |rest: &str| rest.starts_with(|c: char| c == '_' || c.is_ascii_uppercase());
    // Bufferization gives this prefix to its constants.
    (name.strip_prefix('_').is_some_and(is_systems) && !name.starts_with("__constant"))
        || ["mlir_exec", "mlir_kernel", "_mlir", "llvm.", "."]
            .iter()
            .any(|prefix| name.starts_with(prefix))
        || name.contains(char::is_control)
}

struct Screen<'c, 'a> {
    module: Op<'c>,
    callbacks: &'a [&'a str],
    recorder: Recorder<'c, 'a>,
}

impl<'c> Screen<'c, '_> {
    fn objection(&self, op: Op<'c>) -> Option<String> {
        let ctx = op.context();
        let blocks = op.regions().flat_map(|region| region.blocks());
        let arguments = blocks.flat_map(|block| block.arguments());
        let mut types = op.results().chain(arguments).map(Value::ty);
        if let Some(reason) = objection_to_name(op.name()) {
            return Some(reason.into());
        }
        if let Some(ty) = types.find(|&ty| !is_plain(ctx, ty)) {
            let ty = ty.to_text(ctx).unwrap_or_default();
            return Some(format!("the checks do not cover the type `{ty}`"));
        }
        if let Some(name) = op.symbol_name().filter(|name| is_reserved(name)) {
            return Some(format!("the name {name:?} is reserved"));
        }
        self.objection_to_use(op).map(str::to_owned)
    }

    fn objection_to_use(&self, op: Op<'c>) -> Option<&'static str> {
        let ctx = op.context();
        let rank = |array: Value<'_>| Some(array.ty().shape(ctx).ok()??.len());
        Some(match op.name() {
            _ if is_marked(op) || is_generated(op) => "its location claims that it was checked",
            "func.func" | "memref.global" if op.parent() != Some(self.module) => {
                "it is inside another op"
            }
            "func.func" if op.body().is_err() && !self.callbacks.contains(&op.symbol_name()?) => {
                "it has no body, and no callback defines it"
            }
            "memref.global" if op.attribute("constant").is_none() => {
                "calls from two threads would race on a global that is not `constant`"
            }
            "memref.global" if !has_elements(op) => "it has no value",
            "memref.get_global" if self.may_be_written(op) => "the constant may be written",
            "memref.alloc" | "memref.alloca" | "memref.get_global"
                if op.results().any(|array| !is_contiguous(ctx, array.ty())) =>
            {
                "its array has a layout"
            }
            "vector.gather" | "vector.scatter"
                if op.operands().next().and_then(rank) != Some(1) =>
            {
                "its array has several dimensions"
            }
            "ub.poison" if op.results().any(is_memref) => "it is an array with no memory",
            "arith.select" => return None,
            name if name.starts_with("arith.") && op.results().any(is_memref) => {
                "it changes the type of an array's elements"
            }
            name if name != "linalg.generic" && Output::all(op).contains(&Output::PartlySet) => {
                "it may leave elements of its result unset"
            }
            _ => return None,
        })
    }

    fn may_be_written(&self, get_global: Op<'c>) -> bool {
        // The search for writes does not follow an array out to a function's callers.
        let hands_back = |function: Op<'_>| {
            let mut calls = self.module.descendants();
            calls.any(|op| callee(op) == function.symbol_name() && op.results().any(is_memref))
        };
        let function = get_global.ancestors().find(|op| op.name() == "func.func");
        (get_global.results()).any(|array| self.recorder.access(array) == Access::Write)
            || function.is_none_or(hands_back)
    }
}

fn has_elements(global: Op<'_>) -> bool {
    let value = global.attribute("initial_value");
    value.is_some_and(|value| !matches!(value.kind(global.context()), Ok(AttributeKind::Unit)))
}

pub(super) fn screen(module: Op<'_>, callbacks: &[&str], access: ExternalAccess<'_>) -> Result<()> {
    let screen = Screen {
        module,
        callbacks,
        recorder: Recorder::new(module, access),
    };
    module.descendants().try_for_each(|op| {
        screen.objection(op).map_or(Ok(()), |reason| {
            let message = format!("'{}' cannot be compiled safely: {reason}", op.name());
            Err(error_at(op, message))
        })
    })
}
