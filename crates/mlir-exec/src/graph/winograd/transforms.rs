//! The matrices of Winograd's method, and the arithmetic that applies them to a square.

use crate::model::{Builder, NodeId, Opcode};

type Matrix = &'static [&'static [f64]];

pub(super) struct Transform {
    pub inputs: Matrix,
    pub weights: Matrix,
    pub outputs: Matrix,
}

/// It interpolates at 0, ±1 and infinity. Each output depends on its own window alone.
pub(super) const TWO: Transform = Transform {
    inputs: &[
        &[1., 0., -1., 0.],
        &[0., 1., 1., 0.],
        &[0., -1., 1., 0.],
        &[0., 1., 0., -1.],
    ],
    weights: &[
        &[1., 0., 0.],
        &[0.5, 0.5, 0.5],
        &[0.5, -0.5, 0.5],
        &[0., 0., 1.],
    ],
    outputs: &[&[1., 1., 1., 0.], &[0., 1., -1., -1.]],
};

/// It interpolates at 0, ±1, ±2 and infinity.
pub(super) const FOUR: Transform = Transform {
    inputs: &[
        &[4., 0., -5., 0., 1., 0.],
        &[0., -4., -4., 1., 1., 0.],
        &[0., 4., -4., -1., 1., 0.],
        &[0., -2., -1., 2., 1., 0.],
        &[0., 2., -1., -2., 1., 0.],
        &[0., 4., 0., -5., 0., 1.],
    ],
    weights: &[
        &[1. / 4., 0., 0.],
        &[-1. / 6., -1. / 6., -1. / 6.],
        &[-1. / 6., 1. / 6., -1. / 6.],
        &[1. / 24., 1. / 12., 1. / 6.],
        &[1. / 24., -1. / 12., 1. / 6.],
        &[0., 0., 1.],
    ],
    outputs: &[
        &[1., 1., 1., 1., 1., 0.],
        &[0., 1., -1., 2., -2., 0.],
        &[0., 1., 1., 4., 4., 0.],
        &[0., 1., -1., 8., -8., 1.],
    ],
};

/// The sum of `values` times `factors`.
fn combine(builder: &mut Builder, factors: &[f64], values: &[NodeId]) -> NodeId {
    let mut terms: Vec<_> = factors
        .iter()
        .zip(values)
        .filter(|term| *term.0 != 0.0)
        .collect();
    terms.sort_by_key(|term| *term.0 != 1.0);
    terms[1..]
        .iter()
        .fold(*terms[0].1, |sum, &(&factor, &value)| match factor {
            1.0 => builder.apply(Opcode::AddF, &[sum, value]),
            -1.0 => builder.apply(Opcode::SubF, &[sum, value]),
            _ => {
                let factor = builder.float(factor);
                builder.apply(Opcode::Fma, &[factor, value, sum])
            }
        })
}

/// Applies `change` to each row of a square, and then to each column.
pub(super) fn along_both(
    builder: &mut Builder,
    square: Vec<NodeId>,
    change: impl Fn(&mut Builder, &[NodeId]) -> Vec<NodeId>,
) -> Vec<NodeId> {
    let side = square.len().isqrt();
    (0..2).fold(square, |lines, _| {
        let changed: Vec<_> = lines
            .chunks(side)
            .map(|line| change(builder, line))
            .collect();
        (0..changed[0].len())
            .flat_map(|place| changed.iter().map(move |line| line[place]))
            .collect()
    })
}

pub(super) fn transformed(
    builder: &mut Builder,
    matrix: Matrix,
    square: Vec<NodeId>,
) -> Vec<NodeId> {
    along_both(builder, square, |builder, line| {
        matrix
            .iter()
            .map(|row| combine(builder, row, line))
            .collect()
    })
}
