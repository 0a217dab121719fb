//! Cuts the rows of nests into bands, of which a task keeps one at a time.

use crate::model::{Access, BufferId, Index, Nest, Size};

/// The loops and extents that give `nest` first loops over the images and the bands. `outer` are its
/// loops over the images and the rows. A band has `rows` of those, and starts at `first + step * band`.
pub(super) fn in_bands(
    nest: &Nest,
    outer: &[usize],
    bands: i64,
    [first, step, rows]: [i64; 3],
) -> (Vec<Index>, Vec<Size>) {
    let (row, band) = (outer[outer.len() - 1], outer.len() - 1);
    let order: Vec<_> = (outer.iter().copied())
        .chain(nest.loops().filter(|level| !outer.contains(level)))
        .collect();
    let mut loops = vec![Index::default(); order.len()];
    (0..)
        .zip(&order)
        .for_each(|(new, &old)| loops[old] = Index::of(new + usize::from(new >= band)));
    loops[row] = Index {
        terms: vec![(band, step), (band + 1, 1)],
        ..Index::constant(first)
    };
    let mut extents: Vec<_> = order.iter().map(|&old| nest.extents[old].clone()).collect();
    extents.splice(band..=band, [bands, rows].map(Size::Known));
    (loops, extents)
}

/// Makes `access` one of `local`, which has a dimension for the bands before that for the rows.
pub(super) fn move_to_band(access: &mut Access, local: BufferId, dim: usize) {
    access.buffer = local;
    access.indices[dim].terms.retain(|term| term.0 != dim);
    access.indices.insert(dim, Index::of(dim));
}
