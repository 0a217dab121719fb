//! Rewrites the ops that MLIR folds or lowers wrongly, or not at all, into ones that it gets right.

mod complex;
mod control;
mod elementwise;
mod empty;
mod floats;
mod in_place;
mod packing;
mod poison;
mod resources;
mod scalable;
mod scatter;
mod shapes;
mod slices;
mod transfers;
mod vectors;

pub(crate) use in_place::copy_before;
pub(crate) use resources::spell_out_small_resources;
pub(super) use scalable::fix_vector_lengths;

use crate::Result;
use crate::ir::{Emitter, Module, Subject};

type Rewrite = fn(&mut Emitter<'_>, &Subject) -> Result<()>;

fn apply(module: &mut Module<'_>, table: fn(&str) -> Option<Rewrite>) -> Result<()> {
    module.rewrite(
        |op| table(op.name()).is_some(),
        |emit, op| table(&op.name).map_or(Ok(()), |rewrite| rewrite(emit, op)),
    )
}

pub(super) fn elementwise(module: &mut Module<'_>) -> Result<()> {
    module.rewrite(elementwise::applies, elementwise::to_generic)
}

/// For ops that bufferization refuses or gets wrong. What they become still needs checks.
pub(super) fn high_level(module: &mut Module<'_>) -> Result<()> {
    apply(module, |name| {
        Some(match name {
            "tensor.gather" => scatter::gather,
            "tensor.scatter" => scatter::scatter,
            "linalg.softmax" => shapes::one_type_for_softmax,
            "linalg.pack" => packing::pack,
            "linalg.unpack" => packing::unpack,
            "tensor.bitcast" => elementwise::bitcast,
            "ub.poison" => empty::poison,
            "vector.mask" => vectors::pass_through,
            "cf.switch" => control::switch_on_tensors,
            "scf.execute_region" => control::single_exit,
            "memref.alloca_scope" => control::scope_of_tensors,
            _ => return None,
        })
    })
}

/// For ops whose folds are wrong. Unlike a pattern, a fold cannot be left out, and most passes fold.
pub(super) fn before_folding(module: &mut Module<'_>) -> Result<()> {
    module.rewrite(slices::has_strides, slices::raise_least_stride)?;
    apply(module, |name| {
        Some(match name {
            "complex.sub" => complex::sub,
            "complex.constant" => complex::constant,
            "complex.log" => complex::log,
            "linalg.generic" => shapes::hide_result_shape,
            "math.clampf" => floats::clamp,
            "memref.cast" | "tensor.cast" => shapes::impossible_cast,
            "memref.dim" | "tensor.dim" => shapes::size_of_scalar,
            "memref.subview" | "tensor.extract_slice" => slices::extract,
            "tensor.insert_slice" | "tensor.parallel_insert_slice" => slices::insert,
            "ub.poison" => poison::to_zero,
            "vector.extract" | "vector.insert" | "vector.shuffle" => poison::to_first_lane,
            "vector.mask" => vectors::tell_masked_apart,
            "vector.bitcast" => vectors::bitcast_indices,
            "vector.transfer_read" => transfers::read,
            "vector.transfer_write" => transfers::write,
            _ => return None,
        })
    })
}

/// For ops whose tensors bufferization would wrongly update in place, or wrongly measure.
pub(crate) fn before_bufferization(module: &mut Module<'_>) -> Result<()> {
    apply(module, |name| match name {
        "linalg.generic" | "linalg.reduce" => Some(in_place::keep_unwritten_elements),
        "vector.transfer_write" => Some(in_place::keep_other_rows),
        "func.return" => Some(in_place::copy_returned_constants),
        "tensor.extract_slice" => Some(slices::drop_every_unit),
        "scf.while" => Some(in_place::copy_fed_back_tensors),
        _ => None,
    })
}

/// For the subviews that bufferization makes, before they are folded.
pub(crate) fn legalize_subviews(module: &mut Module<'_>) -> Result<()> {
    module.rewrite(|op| op.name() == "memref.subview", slices::extract)
}

/// For ops whose lowering is wrong or missing.
pub(super) fn before_lowering(module: &mut Module<'_>) -> Result<()> {
    module.rewrite(poison::has_promises, poison::drop_promises)?;
    apply(module, |name| {
        Some(match name {
            "arith.truncf" => floats::truncate,
            "arith.scaling_extf" | "arith.scaling_truncf" => floats::scale,
            "complex.atan2" => complex::atan2,
            "complex.abs" => complex::abs,
            "complex.bitcast" => complex::bitcast,
            "complex.exp" => complex::exp,
            "complex.expm1" => complex::expm1,
            "complex.log1p" => complex::log1p,
            "complex.pow" => complex::pow,
            "complex.sign" => complex::sign,
            "complex.sin" | "complex.cos" => complex::sine,
            "complex.tan" | "complex.tanh" => complex::tangent,
            "arith.addui_extended"
            | "arith.mulsi_extended"
            | "arith.mului_extended"
            | "math.absi"
            | "math.ctlz"
            | "math.cttz"
            | "math.isnan"
            | "math.isfinite"
            | "math.isnormal" => vectors::on_flat_integers,
            "tensor.collapse_shape" => empty::collapse,
            "tensor.concat" => empty::concat,
            "tensor.pad" => empty::pad,
            "vector.fma" => vectors::fma,
            "vector.gather" => vectors::masked_gather,
            "vector.outerproduct" => vectors::outer_product,
            "vector.reduction" | "vector.multi_reduction" => vectors::masked_reduction,
            "vector.scan" => vectors::scan,
            "vector.load" | "vector.store" => vectors::to_transfer,
            "math.sincos" => floats::sine_and_cosine,
            "scf.for" => control::count_in_indices,
            "scf.index_switch" => control::index_switch,
            _ => return None,
        })
    })
}
