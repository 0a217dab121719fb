//! Computes 3×3 convolutions with Winograd's F(2,3) or F(4,3), where that takes less time.
//!
//! A tile of `m × m` outputs takes `(m + 2)²` products in place of `9 m²`. The transforms mix a
//! tile's inputs, so a flag is raised if that could matter, and the direct convolution then runs too.

mod contrast;
mod transforms;

use transforms::{FOUR, TWO, Transform, transformed};

use super::products::Weighted;
use super::program::{Memory, Program, Scalar, Step, likely};
use crate::Target;
use crate::model::{
    Access, Block, BufferId, Builder, Contraction, Index, Kind, Nest, NodeId, Opcode, Operation,
    Output, Role, Size, Ty,
};

/// Roughly what one core gets from memory in a cycle.
const BYTES_PER_CYCLE: i64 = 4;
/// Fewer tiles in a band do not repay fetching weights that overflow the core's own cache.
const FEWEST_TILES: i64 = 24;

/// The loops of a convolution with a 3×3 window, and neither strides nor dilations.
struct Convolution<'n> {
    nest: &'n Nest,
    product: Weighted,
    /// The loops over the images, then those over a row's position and a column's.
    images: Vec<usize>,
    pixels: [usize; 2],
    window: [usize; 2],
    channel: usize,
}

/// How a convolution is cut up.
struct Tiling {
    transform: &'static Transform,
    /// The outputs along a side of a tile, and the inputs.
    outputs: i64,
    inputs: i64,
    /// The rows of tiles that a thread takes through all the steps at once, if it does that.
    band: Option<i64>,
    /// The loops over the tiles: the images, the bands, the rows in a band and the columns.
    extents: Vec<Size>,
}

/// The statement that raises `flag` where `condition` holds.
fn raise(builder: &mut Builder, flag: BufferId, condition: NodeId) -> NodeId {
    let one = builder.push(Ty::I32, Kind::Int(1));
    let then = Block {
        nodes: vec![builder.push(Ty::I32, Kind::Store(flag, vec![one]))],
        ..Block::default()
    };
    builder.push(
        Ty::BOOL,
        Kind::If {
            operands: vec![condition],
            then,
            otherwise: Block::default(),
            results: Vec::new(),
        },
    )
}

fn places(side: i64) -> impl Iterator<Item = [i64; 2]> {
    (0..side * side).map(move |place| [place / side, place % side])
}

impl Convolution<'_> {
    fn size(&self, level: usize) -> i64 {
        likely(&self.nest.extents[level])
    }

    /// The way that takes the fewest cycles, unless that is the direct one.
    fn tiling(&self, target: &Target) -> Option<Tiling> {
        let ([height, width], lanes) = (
            self.pixels.map(|level| self.size(level)),
            i64::from(target.lanes(Ty::F32)),
        );
        let (channels, filters) = (self.size(self.channel), self.size(self.product.column));
        let images = self
            .images
            .iter()
            .map(|&level| self.nest.extents[level].known().unwrap_or(4))
            .fold(1, i64::saturating_mul);
        let pixels = (images as f64) * height as f64 * width as f64;
        let products = |taps: i64, rows: f64| {
            (taps * channels * filters) as f64
                * (rows / (2 * lanes) as f64).max(4.0 / BYTES_PER_CYCLE as f64)
        };
        let mut best = (products(9, pixels) * 0.85, None);
        for transform in [&TWO, &FOUR] {
            let (outputs, inputs) = (
                transform.outputs.len() as i64,
                transform.inputs.len() as i64,
            );
            if height % outputs != 0 || width % outputs != 0 {
                continue;
            }
            let ([rows, columns], taps) = ([height / outputs, width / outputs], inputs * inputs);
            let (tile_bytes, cache) = (4 * taps * (channels + filters), target.level2_bytes);
            let fewest = if 4 * taps * channels * filters <= cache * 3 / 4 {
                FEWEST_TILES / 2
            } else {
                FEWEST_TILES
            };
            let band = (1..=rows).find(|band| rows % band == 0 && band * columns >= fewest);
            let band = band.filter(|band| {
                band * columns * tile_bytes <= cache && images.saturating_mul(rows / band) >= 6
            });
            let tiles = pixels / (outputs * outputs) as f64;
            let moves =
                tiles * (tile_bytes / (4 * lanes)) as f64 * if band.is_some() { 3.0 } else { 8.0 };
            let cycles = products(taps, tiles) + moves;
            if cycles < best.0 {
                let (each, images) = (
                    band.unwrap_or(rows),
                    self.images
                        .iter()
                        .map(|&level| self.nest.extents[level].clone()),
                );
                let extents = images
                    .chain([rows / each, each, columns].map(Size::Known))
                    .collect();
                best = (
                    cycles,
                    Some(Tiling {
                        transform,
                        outputs,
                        inputs,
                        band,
                        extents,
                    }),
                );
            }
        }
        best.1
    }

    /// The convolution's loops at this place in a tile, for a nest over the tiles and then the channels or filters.
    fn loops_at(&self, tiling: &Tiling, place: [i64; 2]) -> Vec<Index> {
        let (mut loops, band) = (
            vec![Index::default(); self.nest.extents.len()],
            self.images.len(),
        );
        (0..)
            .zip(&self.images)
            .for_each(|(new, &old)| loops[old] = Index::of(new));
        let (side, rows) = (tiling.outputs, likely(&tiling.extents[band + 1]));
        let terms = [
            vec![(band, rows * side), (band + 1, side)],
            vec![(band + 2, side)],
        ];
        for ((level, terms), constant) in self.pixels.into_iter().zip(terms).zip(place) {
            loops[level] = Index {
                terms,
                ..Index::constant(constant)
            };
        }
        (loops[self.channel], loops[self.product.column]) =
            (Index::of(band + 3), Index::of(band + 3));
        loops
    }
}

impl Tiling {
    /// An element of a transformed tile, in a nest whose first loops are those over the tiles.
    fn access(&self, buffer: BufferId, tap: Index, channel: usize) -> Access {
        let tiles = (0..self.extents.len()).map(Index::of);
        Access {
            buffer,
            indices: tiles.chain([tap, Index::of(channel)]).collect(),
        }
    }

    fn with(&self, more: &[i64]) -> Vec<Size> {
        self.extents
            .iter()
            .cloned()
            .chain(more.iter().copied().map(Size::Known))
            .collect()
    }
}

impl Program {
    pub fn use_winograd(&mut self, is_constant: &[bool], target: &Target) {
        for mut step in std::mem::take(&mut self.steps) {
            if step.is_unconstrained()
                && let Some(convolution) = self.convolution(&step.nest, is_constant, target)
                && let Some(tiling) = convolution.tiling(target)
            {
                let flag = self.add_steps(&convolution, &tiling);
                let note = format!(
                    "by Winograd's method, {0}x{0} outputs at a time",
                    tiling.outputs
                );
                self.notes
                    .extend(step.origins.last().map(|origin| (origin.clone(), note)));
                let product = self.steps.len() - 2;
                self.steps[product].origins = std::mem::take(&mut step.origins);
                step.condition = Some(self.add_scalar(Ty::I32, Scalar::Element(flag)));
            }
            self.steps.push(step);
        }
    }

    fn convolution<'n>(
        &self,
        nest: &'n Nest,
        is_constant: &[bool],
        target: &Target,
    ) -> Option<Convolution<'n>> {
        let product = self.weighted(nest, is_constant, target)?;
        let (&[first, second, channel], Kind::Read(image)) =
            (&product.steps[..], &nest.graph[product.left.node].kind)
        else {
            return None;
        };
        let pixel = |tap: usize| {
            let mut indices = image.indices.iter().filter(|index| index.uses(tap));
            match (
                &indices.next()?.terms[..],
                indices.next(),
                nest.extents[tap].known(),
            ) {
                (&[(a, 1), (b, 1)], None, Some(3)) => Some(if a == tap { b } else { a }),
                _ => None,
            }
        };
        let (pixels, mut images) = (
            [pixel(first)?, pixel(second)?],
            nest.row_loops(&product.right, &self.operands),
        );
        let count = images.len();
        images.retain(|level| !pixels.contains(level));
        let is_once = |level: &usize| {
            nest.extents[*level].known().is_some()
                && image
                    .indices
                    .iter()
                    .filter(|index| index.uses(*level))
                    .count()
                    == 1
        };
        let suits = images.len() + 2 == count
            && pixels.iter().all(is_once)
            && product.right.loops.len() == 4
            && image.likely_stride(channel, &self.operands) == 1
            && nest.graph[product.left.node].ty == Ty::F32
            && target.fused_multiply_add
            && Contraction::recognize(nest, &self.operands).is_some();
        suits.then_some(Convolution {
            nest,
            product,
            images,
            pixels,
            window: [first, second],
            channel,
        })
    }

    /// Gives the flag that they raise.
    fn add_steps(&mut self, convolution: &Convolution<'_>, tiling: &Tiling) -> BufferId {
        let (flag, mut builder) = (
            self.add_array(Memory::Temporary, Ty::I32, Vec::new()),
            Builder::default(),
        );
        let zero = builder.push(Ty::I32, Kind::Int(0));
        self.steps.push(Step::of(builder.elementwise(
            Vec::new(),
            Access::along(flag, []),
            zero,
        )));
        if tiling.outputs > 2 {
            self.check_contrast(convolution, tiling, flag);
        }
        // The spare tap keeps the rows of a register tile in different cache sets.
        let [inputs, sums] = [convolution.channel, convolution.product.column].map(|level| {
            let shape = tiling.with(&[tiling.inputs * tiling.inputs + 1, convolution.size(level)]);
            self.add_array(Memory::Temporary, Ty::F32, shape)
        });
        let nests = [
            transform_inputs(convolution, tiling, inputs),
            multiply(convolution, tiling, [inputs, sums]),
            self.transform_outputs(convolution, tiling, sums, flag),
        ];
        let shared = tiling.band.map_or(0, |_| convolution.images.len() + 1);
        for (place, mut nest) in nests.into_iter().enumerate() {
            nest.loops().skip(shared).rev().for_each(|level| {
                if nest.extents[level].known() == Some(1) {
                    nest.remove_loop(level)
                }
            });
            self.steps.push(Step {
                shared_loops: shared,
                follows: shared > 0 && place > 0,
                ..Step::of(nest)
            });
        }
        for array in [inputs, sums].into_iter().filter(|_| shared > 0) {
            self.operands.buffers[array].role = Role::Band;
        }
        flag
    }

    fn transform_outputs(
        &self,
        convolution: &Convolution<'_>,
        tiling: &Tiling,
        sums: BufferId,
        flag: BufferId,
    ) -> Nest {
        let (nest, mut builder, filter) =
            (convolution.nest, Builder::default(), tiling.extents.len());
        let taps = (0..tiling.inputs * tiling.inputs)
            .map(|tap| {
                self.read(
                    &mut builder,
                    tiling.access(sums, Index::constant(tap), filter),
                )
            })
            .collect();
        let values = transformed(&mut builder, tiling.transform.outputs, taps);
        let (own, mut outputs) = (&nest.outputs[0], Vec::new());
        for (place, &value) in places(tiling.outputs).zip(&values) {
            let loops = convolution.loops_at(tiling, place);
            let initial = builder.import_at(
                &nest.graph,
                own.accumulator.expect("it is a sum").initial,
                &loops,
            );
            let total = builder.apply(Opcode::AddF, &[initial, value]);
            let mut write = |access: &Access, value| {
                outputs.push(Output {
                    access: access.at(&loops),
                    value,
                    accumulator: None,
                })
            };
            if self.buffer(own.access.buffer).role != Role::Scratch {
                write(&own.access, total);
            }
            if let Some(epilogue) = &nest.epilogue {
                let value = builder.import(
                    &epilogue.graph,
                    epilogue.outputs[0].value,
                    &mut |builder, node| match &node.kind {
                        Kind::Read(access) if *access == own.access => Some(total),
                        _ => builder.moved(node, &loops),
                    },
                );
                write(&epilogue.outputs[0].access, value);
            }
        }
        // A transform turns an infinity into NaN, and spreads that over the tile.
        let all = builder.fold(Opcode::AddF, &values);
        let is_spoilt = builder.is_not_finite(all);
        let body = vec![raise(&mut builder, flag, is_spoilt)];
        Nest {
            body,
            ..builder.finish(
                tiling.with(&[convolution.size(convolution.product.column)]),
                outputs,
            )
        }
    }
}

fn transform_inputs(convolution: &Convolution<'_>, tiling: &Tiling, inputs: BufferId) -> Nest {
    let (graph, mut builder) = (&convolution.nest.graph, Builder::default());
    let read = |place| {
        builder.import_at(
            graph,
            convolution.product.left.node,
            &convolution.loops_at(tiling, place),
        )
    };
    let square = places(tiling.inputs).map(read).collect();
    let output = |(tap, value)| Output {
        access: tiling.access(inputs, Index::constant(tap), tiling.extents.len()),
        value,
        accumulator: None,
    };
    let outputs = (0..)
        .zip(transformed(&mut builder, tiling.transform.inputs, square))
        .map(output)
        .collect();
    builder.finish(
        tiling.with(&[convolution.size(convolution.channel)]),
        outputs,
    )
}

/// One product for each tap. Its right factor is the formula for the transformed weights, which packing computes.
fn multiply(convolution: &Convolution<'_>, tiling: &Tiling, [inputs, sums]: [BufferId; 2]) -> Nest {
    let (nest, mut builder, first) = (convolution.nest, Builder::default(), tiling.extents.len());
    let (sides, filter, channel) = ([first, first + 1], first + 2, first + 3);
    let mut loops = vec![Index::default(); nest.extents.len()];
    (
        loops[convolution.product.column],
        loops[convolution.channel],
    ) = (Index::of(filter), Index::of(channel));
    let mut weight = builder.float(0.0);
    for place in places(3) {
        let factors = [0, 1].map(|side| {
            loops[convolution.window[side]] = Index::constant(place[side]);
            let (position, none) = (
                builder.push(Ty::I64, Kind::Position(sides[side])),
                builder.float(0.0),
            );
            (0..)
                .zip(tiling.transform.weights)
                .fold(none, |otherwise, (tap, row)| {
                    let (tap, factor) = (
                        builder.push(Ty::I64, Kind::Int(tap)),
                        builder.float(row[place[side] as usize]),
                    );
                    let is_here = builder.compare(Opcode::CmpI, Operation::EQUAL, [position, tap]);
                    builder.apply(Opcode::Select, &[is_here, factor, otherwise])
                })
        });
        let (factor, value) = (
            builder.apply(Opcode::MulF, &factors),
            builder.import_at(&nest.graph, convolution.product.right.node, &loops),
        );
        weight = builder.apply(Opcode::Fma, &[factor, value, weight]);
    }
    let tap = Index {
        terms: vec![(sides[0], tiling.inputs), (sides[1], 1)],
        ..Index::constant(0)
    };
    let input = builder.push(
        Ty::F32,
        Kind::Read(tiling.access(inputs, tap.clone(), channel)),
    );
    let term = builder.apply(Opcode::MulF, &[input, weight]);
    let sizes = [
        tiling.inputs,
        tiling.inputs,
        convolution.size(convolution.product.column),
        convolution.size(convolution.channel),
    ];
    builder.sum(tiling.with(&sizes), tiling.access(sums, tap, filter), term)
}
