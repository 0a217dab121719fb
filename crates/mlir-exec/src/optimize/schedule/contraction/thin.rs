//! A product with one row or one column is a plain reduction, bound by memory.

use super::Contraction;
use crate::optimize::model::{Nest, Size};
use crate::optimize::schedule::single;
use crate::optimize::vectorize::Codegen;

/// Writes the code for `nest`, given that its loop `unit` has one iteration.
pub(super) fn generate(codegen: &Codegen<'_>, nest: &Nest, shape: &Contraction, unit: usize) {
    let (mut operands, mut views) = (codegen.operands.clone(), codegen.views.clone());
    for access in nest.accesses() {
        let buffer = &mut operands.buffers[access.buffer];
        let Some(dim) = access.dim_of(unit) else {
            continue;
        };
        buffer.shape[dim] = Size::Known(1);
        if let (true, 1.., Some(stride)) = (buffer.dense, dim, buffer.strides[dim]) {
            buffer.strides[dim - 1] = Some(stride);
            let view = views[access.buffer]
                .as_mut()
                .expect("buffers in use are bound");
            view.strides[dim - 1] = codegen.emitter.int(stride);
        }
    }
    let scalars = codegen.scalars.clone();
    let codegen = Codegen {
        operands: &operands,
        views,
        scalars,
        cost: 0.0.into(),
        ..*codegen
    };

    run_plainly(&codegen, nest, shape, Some(unit));
}

/// Writes `nest` as a reduction followed by its epilogue, both without the loop `removed`.
pub(super) fn run_plainly(
    codegen: &Codegen<'_>,
    nest: &Nest,
    shape: &Contraction,
    removed: Option<usize>,
) {
    let mut product = nest.clone();
    let epilogue = product.epilogue.take();
    removed.into_iter().for_each(|of| product.remove_loop(of));
    single::generate_briefly(codegen, &product);
    if let Some(mut epilogue) = epilogue {
        for of in nest
            .loops()
            .rev()
            .filter(|of| Some(*of) == removed || shape.k.contains(of))
        {
            epilogue.remove_loop(of);
        }
        single::generate_briefly(codegen, &epilogue);
    }
}
