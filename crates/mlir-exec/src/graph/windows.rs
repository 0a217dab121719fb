//! Spells out the small windows of poolings and depthwise convolutions. They are then elementwise,
//! so what follows them joins them.

use super::program::Program;
use crate::model::{Access, Builder, Index, Kind, Nest, Operation};

/// A longer window stays a loop.
const MOST_TAPS: i64 = 49;

impl Program {
    pub fn unroll_windows(&mut self) {
        for step in &mut self.steps {
            if let Some(nest) = unrolled(&step.nest) {
                step.nest = nest;
            }
        }
    }
}

fn unrolled(nest: &Nest) -> Option<Nest> {
    let ([output], true) = (&nest.outputs[..], nest.is_straight()) else {
        return None;
    };
    let (sum, (window, kept)): (_, (Vec<_>, Vec<_>)) = (
        output.accumulator?,
        nest.loops().partition(|&level| nest.reduces(level)),
    );
    let sizes: Vec<_> = window
        .iter()
        .map(|&level| nest.extents[level].known())
        .collect::<Option<_>>()?;
    let taps = sizes.iter().copied().fold(1, i64::saturating_mul);
    let slides = |access: &Access| {
        let moves = |level: &usize| {
            access
                .indices
                .iter()
                .any(|index| index.terms.len() > 1 && index.uses(*level))
        };
        window.iter().all(moves) && kept.iter().all(|&level| access.uses(level))
    };
    let ty = nest.graph[output.value].ty;
    // A sum of 16-bit floats keeps more precision than its type has.
    if taps > MOST_TAPS
        || ty != ty.computed_as()
        || nest.live().len() > 8
        || !nest.reads().any(|read| slides(read.1))
    {
        return None;
    }
    let mut loops = vec![Default::default(); nest.extents.len()];
    (kept.iter().enumerate()).for_each(|(new, &old)| loops[old] = Index::of(new));
    // The accumulation may still be a fused multiply-add.
    let mut graph = nest.graph.clone();
    for id in nest.accumulations().into_iter().flat_map(<[_; 2]>::from) {
        if let Kind::Apply(Operation { contracts, .. }, _) = &mut graph.nodes[id].kind {
            *contracts = true;
        }
    }
    let mut builder = Builder::default();
    let mut value = builder.import_at(&graph, sum.initial, &loops);
    for mut tap in 0..taps {
        for (&level, size) in window.iter().zip(&sizes).rev() {
            (loops[level], tap) = (Index::constant(tap % size), tap / size);
        }
        value = builder.import(&graph, output.value, &mut |builder, node| match node.kind {
            Kind::Bound => Some(value),
            _ => builder.moved(node, &loops),
        });
    }
    let extents = kept
        .iter()
        .map(|&level| nest.extents[level].clone())
        .collect();
    Some(builder.elementwise(extents, output.access.at(&loops), value))
}
