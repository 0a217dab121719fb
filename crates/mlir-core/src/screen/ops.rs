//! What the verifiers, printers and type inference of particular ops assume without checking.
//!
//! An op that lacks what a rule reads passes that rule: MLIR's own checks then refuse it.

use super::operands::{SIZES, integers};
use super::{devices, directives};
use crate::{AffineExprKind, Attribute, AttributeKind, Op, Region, Type, TypeKind, Value};

pub(super) fn flaw_of(op: Op<'_>) -> Option<String> {
    let (dialect, name) = op.name().split_once('.')?;
    let flaw = match dialect {
        "acc" => return directives::acc(op, name),
        "omp" => return directives::omp(op, name),
        "amdgpu" => devices::amdgpu(op, name),
        "nvgpu" => devices::nvgpu(op, name),
        "spirv" if name != "Switch" => devices::spirv(op, name),
        "xegpu" => devices::xegpu(op, name),
        "affine" if name == "for" => affine_for(op),
        "affine" if name == "parallel" => affine_parallel(op),
        "arith" => arith(op, name),
        "builtin" | "gpu" if name == "module" => module(op),
        "cf" | "llvm" | "spirv" if name.eq_ignore_ascii_case("switch") => switch(op, dialect),
        "gpu" if name == "launch" => gpu_launch(op),
        "linalg" => linalg(op, name),
        "llvm" => llvm(op, name),
        "sparse_tensor" => sparse_tensor(op, name),
        "tensor" if name == "concat" => {
            (integer(op, "dim")? < 0).then_some("cannot have a negative 'dim'")
        }
        "transform" if name == "structured.tile_using_for" => ["static_sizes", "scalable_sizes"]
            .into_iter()
            .any(|key| op.attribute(key).is_none())
            .then_some("needs 'static_sizes' and 'scalable_sizes'"),
        "transform" if name.starts_with("type_conversion.") => (op.parent()?.name()
            == "transform.named_sequence")
            .then_some("belongs in a 'transform.apply_conversion_patterns'"),
        "vector" if name.starts_with("transfer_") => masked_transfer(op, name),
        _ => None,
    };
    flaw.map(str::to_owned)
}

pub(super) fn inference_flaw_of(op: Op<'_>) -> Option<&'static str> {
    let rank = |value: Value<'_>| Some(value.ty().shape(op.context()).ok()??.len() as i64);
    match op.name() {
        "tosa.avg_pool2d" | "tosa.max_pool2d" => rank(op.operand(0).ok()?)
            .is_none()
            .then_some("needs a ranked input"),
        "tosa.concat" => {
            let axis = integer(op, "axis")?;
            op.operands()
                .filter_map(rank)
                .any(|rank| !(0..rank).contains(&axis))
                .then_some("has an 'axis' that an input lacks")
        }
        _ => None,
    }
}

fn integer(op: Op<'_>, attribute: &str) -> Option<i64> {
    op.attribute(attribute)?.to_i64(op.context()).ok()
}

fn kind(value: Value<'_>) -> TypeKind {
    value.ty().kind(value.context()).unwrap_or(TypeKind::Other)
}

fn affine_for(op: Op<'_>) -> Option<&'static str> {
    let ctx = op.context();
    if op.body().is_ok_and(|body| body.argument_count() == 0) {
        return Some("needs an argument in its body, for the induction variable");
    }
    if integer(op, "step").is_some_and(|step| step < 1) {
        return Some("needs a positive step");
    }
    let misfits = |key, given| {
        let map = op.attribute(key)?.to_affine_map(ctx).ok()?;
        ((map.dim_count(ctx).ok()? + map.symbol_count(ctx).ok()?) as i64 != given).then_some(())
    };
    let &[lower, upper, _] = integers(op, SIZES)?.as_slice() else {
        return None;
    };
    misfits("lowerBoundMap", lower)
        .or(misfits("upperBoundMap", upper))
        .map(|()| "needs an operand for each input of its 'lowerBoundMap' and 'upperBoundMap'")
}

fn affine_parallel(op: Op<'_>) -> Option<&'static str> {
    let steps = op.attribute("steps")?.to_array(op.context()).ok()?;
    let mut steps = steps
        .iter()
        .filter_map(|step| step.to_i64(op.context()).ok());
    steps.any(|step| step < 1).then_some("needs positive steps")
}

fn module(op: Op<'_>) -> Option<&'static str> {
    let ctx = op.context();
    let is_string = |value: Attribute| matches!(value.kind(ctx), Ok(AttributeKind::String(_)));
    if !op.attribute("llvm.target_triple").is_none_or(is_string) {
        return Some("needs a string as its 'llvm.target_triple'");
    }
    let libraries = op.attribute("llvm.dependent_libraries")?.to_array(ctx);
    (!libraries.is_ok_and(|names| names.into_iter().all(is_string)))
        .then_some("needs a list of strings as its 'llvm.dependent_libraries'")
}

fn arith(op: Op<'_>, name: &str) -> Option<&'static str> {
    let (input, output) = (op.operand(0).ok()?, op.result(0).ok()?);
    let unranked = |value| matches!(kind(value), TypeKind::UnrankedTensor(_));
    let shaped = |ty: Type| matches!(ty.element(op.context()), Ok(Some(_)));
    let is_cast = ["ext", "trunc", "tofp", "fpto", "cast"]
        .iter()
        .any(|part| name.contains(part));
    if is_cast && (unranked(input) || unranked(output)) {
        return Some("cannot cast an unranked tensor");
    }
    (name == "select" && shaped(input.ty()) && !shaped(output.ty()))
        .then_some("has a shaped condition, but a result that is not shaped")
}

fn switch(op: Op<'_>, dialect: &str) -> Option<&'static str> {
    let cases = op.successor_count().checked_sub(1)?;
    if dialect == "spirv" && cases > 0 && op.attribute("literals").is_none() {
        return Some("has cases, but no 'literals'");
    }
    if dialect == "cf" && cases > 0 && op.attribute("case_values").is_none() {
        return Some("has cases, but no 'case_values'");
    }
    (integers(op, "case_operand_segments")?.len() < cases)
        .then_some("needs one of its 'case_operand_segments' for each case")
}

fn gpu_launch(op: Op<'_>) -> Option<&'static str> {
    /// The ids and sizes of blocks and threads, which come before the attributions.
    const CONFIGURATION: i64 = 12;
    let Ok(body) = op.body() else {
        return Some("needs a body");
    };
    let room = body.argument_count() as i64 - CONFIGURATION;
    integer(op, "workgroup_attributions")
        .filter(|&count| count != 0 && !(0..=room).contains(&count))
        .map(|_| "needs an argument in its body for each of its 'workgroup_attributions'")
}

fn linalg(op: Op<'_>, name: &str) -> Option<&'static str> {
    let count = op.operand_count();
    let inputs = match name {
        "reduce" if count == 0 || !count.is_multiple_of(2) => {
            return Some("needs as many inits as inputs, and at least one");
        }
        "reduce" => count / 2,
        _ => match *integers(op, SIZES)?.as_slice() {
            [_, 0] if name != "generic" => return Some("needs an output operand"),
            [_, _]
                if count != 3
                    && matches!(
                        name,
                        "matmul" | "batch_matmul" | "batch_reduce_matmul" | "contract"
                    ) =>
            {
                return Some("needs two inputs and an output");
            }
            [inputs, _] => inputs as usize,
            _ => return None,
        },
    };
    let is_tensor = |&output: &Value<'_>| {
        matches!(
            kind(output),
            TypeKind::Tensor { .. } | TypeKind::UnrankedTensor(_)
        )
    };
    if count > inputs.saturating_add(1)
        && op
            .operands()
            .skip(inputs)
            .skip_while(is_tensor)
            .any(|output| is_tensor(&output))
    {
        return Some("must list its tensor outputs before the others");
    }
    let maps = op
        .attribute("indexing_maps")
        .filter(|_| name != "generic")?;
    (maps.to_array(op.context()).ok()?.len() != count)
        .then_some("needs one of its 'indexing_maps' for each operand")
}

fn llvm(op: Op<'_>, name: &str) -> Option<&'static str> {
    let is_vector = |value| matches!(kind(value), TypeKind::Vector { .. });
    let is_atomic = |value| {
        matches!(
            kind(value),
            TypeKind::Integer { .. } | TypeKind::Float(_) | TypeKind::Vector { .. }
        ) || value
            .ty()
            .to_text(op.context())
            .is_ok_and(|text| text.starts_with("!llvm.ptr"))
    };
    match name {
        "call" | "invoke" if op.attribute("callee").is_none() => (integers(op, SIZES)?.first()
            == Some(&0))
        .then_some("needs a 'callee', or a pointer to call"),
        "indirectbr" => (integers(op, "indbr_operand_segments")?.len() < op.successor_count())
            .then_some("needs one of its 'indbr_operand_segments' for each successor"),
        "atomicrmw" if !op.operands().chain(op.results()).all(is_atomic) => {
            Some("works only on integers, floats, pointers and vectors")
        }
        "intr.vector.interleave2" if !op.operands().chain(op.results()).all(is_vector) => {
            Some("works only on vectors")
        }
        _ => None,
    }
}

fn sparse_tensor(op: Op<'_>, name: &str) -> Option<&'static str> {
    if op
        .regions()
        .flat_map(Region::blocks)
        .any(|block| block.first_op().is_none())
    {
        return Some("has a block with no terminator");
    }
    match name {
        "coiterate" if op.region_count() == 0 => Some("needs at least one case"),
        "iterate" => (op.body().ok()?.argument_count() < op.operand_count())
            .then_some("needs an argument in its body for the iterator and for each carried value"),
        _ => None,
    }
}

/// The verifier works out the mask's type from the map before it checks the map.
fn masked_transfer(op: Op<'_>, name: &str) -> Option<&'static str> {
    let ctx = op.context();
    integers(op, SIZES)?.last().filter(|&&masks| masks > 0)?;
    let vector = if name == "transfer_read" {
        op.result(0)
    } else {
        op.operand(0)
    };
    let rank = vector.ok()?.ty().shape(ctx).ok()??.len();
    let results = op
        .attribute("permutation_map")?
        .to_affine_map(ctx)
        .ok()?
        .results(ctx)
        .ok()?;
    let mut kinds = results.iter().map(|result| result.kind(ctx));
    let projects = kinds.all(|kind| {
        matches!(
            kind,
            Ok(AffineExprKind::Dim(_) | AffineExprKind::Constant(0))
        )
    });
    (results.len() != rank || !projects).then_some(
        "has a mask, so its 'permutation_map' needs a dimension or 0 for each axis of the vector",
    )
}
