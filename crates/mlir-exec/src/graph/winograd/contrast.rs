//! Tests whether a tile's inputs differ too much in size to be mixed.

use super::transforms::along_both;
use super::{Convolution, Tiling, places, raise};
use crate::graph::program::{Memory, Program, Step};
use crate::model::{Access, BufferId, Builder, Index, Nest, Opcode, Operation, Size, Ty};

/// The most that an input of a tile may exceed the largest in one of its windows by.
const MOST_CONTRAST: f64 = 32.0;

impl Program {
    /// Raises `flag` if the rounding errors of a tile's largest input could swamp one of its outputs.
    pub(super) fn check_contrast(
        &mut self,
        convolution: &Convolution<'_>,
        tiling: &Tiling,
        flag: BufferId,
    ) {
        let (nest, mut builder, rank) = (
            convolution.nest,
            Builder::default(),
            convolution.images.len() + 2,
        );
        let outer: Vec<_> = convolution
            .images
            .iter()
            .chain(&convolution.pixels)
            .copied()
            .collect();
        let mut loops = vec![Index::default(); nest.extents.len()];
        let mut extents = Vec::new();
        for (new, &old) in outer.iter().chain([&convolution.channel]).enumerate() {
            loops[old] = Index::of(new);
            extents.push(if convolution.pixels.contains(&old) {
                Size::Known(convolution.size(old) + 2)
            } else {
                nest.extents[old].clone()
            });
        }
        let largest = self.add_array(Memory::Temporary, Ty::I32, extents[..rank].to_vec());
        let input = builder.import_at(&nest.graph, convolution.product.left.node, &loops);
        // The bits of magnitudes are in their order, and NaN is left to the test of the outputs.
        let size = builder.apply(Opcode::AbsF, &[input]);
        let size = builder.cast(Opcode::Bitcast, size, Ty::I32);
        let access = Access::along(largest, 0..rank);
        self.steps.push(Step::of(builder.reduce(
            Opcode::MaxSI,
            extents,
            access,
            size,
        )));

        let (mut builder, pixel) = (Builder::default(), Access::along(largest, outer));
        let sizes: Vec<_> = places(tiling.inputs)
            .map(|place| self.read(&mut builder, pixel.at(&convolution.loops_at(tiling, place))))
            .collect();
        let windows = along_both(&mut builder, sizes, |builder, line| {
            line.windows(3)
                .map(|three| builder.fold(Opcode::MaxSI, three))
                .collect()
        });
        let [least, most] = [Opcode::MinSI, Opcode::MaxSI].map(|opcode| {
            let bits = builder.fold(opcode, &windows);
            builder.cast(Opcode::Bitcast, bits, Ty::F32)
        });
        let contrast = builder.float(MOST_CONTRAST);
        let limit = builder.apply(Opcode::MulF, &[least, contrast]);
        let is_steep = builder.compare(Opcode::CmpF, Operation::GREATER, [most, limit]);
        let body = vec![raise(&mut builder, flag, is_steep)];
        self.steps.push(Step::of(Nest {
            body,
            ..builder.finish(tiling.extents.clone(), Vec::new())
        }));
    }
}
