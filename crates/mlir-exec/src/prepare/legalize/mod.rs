//! Rewrites the ops that MLIR folds or lowers wrongly, or not at all, into ones that it gets right.

mod complex;
mod control;
mod elementwise;
mod empty;
mod floats;
mod globals;
mod packing;
mod poison;
mod resources;
mod scatter;
mod shapes;
mod slices;
mod transfers;
mod vectors;

pub(crate) use resources::spell_out_small_resources;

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
            "ml_program.global" => globals::global,
            "ml_program.global_load" | "ml_program.global_load_const" => globals::load,
            "ml_program.global_store" => globals::store,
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
            "memref.subview" | "tensor.extract_slice" => slices::extract,
            "tensor.insert_slice" | "tensor.parallel_insert_slice" => slices::insert,
            "ub.poison" => poison::to_zero,
            "vector.extract" | "vector.insert" | "vector.shuffle" => poison::to_first_lane,
            "vector.mask" => vectors::tell_masked_apart,
            "vector.transfer_read" => transfers::read,
            "vector.transfer_write" => transfers::write,
            _ => return None,
        })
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
            "complex.abs" => complex::abs,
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
            "vector.outerproduct" => vectors::outer_product,
            "vector.reduction" | "vector.multi_reduction" => vectors::masked_extremum,
            "vector.scan" => vectors::scan,
            "vector.load" | "vector.store" => vectors::to_transfer,
            "math.sincos" => floats::sine_and_cosine,
            "scf.for" => control::count_in_indices,
            "scf.index_switch" => control::index_switch,
            _ => return None,
        })
    })
}
