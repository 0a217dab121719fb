//! Computes 3×3 convolutions with Winograd's F(2,3) or F(4,3), where that takes less time.
//!
//! A tile of `m × m` outputs takes `(m + 2)²` products in place of `9 m²`. The transforms mix a
//! tile's inputs, so a flag is raised if that could matter, and the direct convolution then runs too.

use super::products::Weighted;
use super::program::{Memory, Program, Scalar, Step, likely};
use crate::Target;
use crate::model::{
    Access, Accumulator, Block, BufferId, Builder, Contraction, Index, Kind, Nest, NodeId, Opcode,
    Operation, Output, Role, Size, Ty,
};

/// The most that an input of a tile may exceed the largest in one of its windows by.
const MOST_CONTRAST: f64 = 32.0;
/// Roughly what one core gets from memory in a cycle.
const BYTES_PER_CYCLE: i64 = 4;
/// Fewer tiles in a band do not repay fetching weights that overflow the core's own cache.
const FEWEST_TILES: i64 = 24;
/// Predicates, as `arith` numbers them.
const EQUAL: i64 = 0;
const GREATER: i64 = 2;

type Matrix = &'static [&'static [f64]];

struct Transform {
    inputs: Matrix,
    weights: Matrix,
    outputs: Matrix,
}

/// It interpolates at 0, ±1 and infinity. Each output depends on its own window alone.
const TWO: Transform = Transform {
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
const FOUR: Transform = Transform {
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

fn float(builder: &mut Builder, value: f64) -> NodeId {
    builder.push(Ty::F32, Kind::float(value))
}

fn compare(builder: &mut Builder, opcode: Opcode, predicate: i64, operands: [NodeId; 2]) -> NodeId {
    builder.push(
        Ty::BOOL,
        Kind::Apply(
            Operation {
                predicate,
                ..opcode.into()
            },
            operands.to_vec(),
        ),
    )
}

fn fold(builder: &mut Builder, opcode: Opcode, values: &[NodeId]) -> NodeId {
    values[1..]
        .iter()
        .fold(values[0], |all, &one| builder.apply(opcode, &[all, one]))
}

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
                let factor = float(builder, factor);
                builder.apply(Opcode::Fma, &[factor, value, sum])
            }
        })
}

/// Applies `change` to each row of a square, and then to each column.
fn along_both(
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

fn transformed(builder: &mut Builder, matrix: Matrix, square: Vec<NodeId>) -> Vec<NodeId> {
    along_both(builder, square, |builder, line| {
        matrix
            .iter()
            .map(|row| combine(builder, row, line))
            .collect()
    })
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
            if step.shared_loops == 0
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
        let all = fold(&mut builder, Opcode::AddF, &values);
        let nothing = builder.apply(Opcode::SubF, &[all, all]);
        let is_spoilt = builder.push(Ty::BOOL, Kind::Apply(Opcode::IsNan.into(), vec![nothing]));
        let body = vec![raise(&mut builder, flag, is_spoilt)];
        Nest {
            body,
            ..builder.finish(
                tiling.with(&[convolution.size(convolution.product.column)]),
                outputs,
            )
        }
    }

    /// Raises `flag` if the rounding errors of a tile's largest input could swamp one of its outputs.
    fn check_contrast(&mut self, convolution: &Convolution<'_>, tiling: &Tiling, flag: BufferId) {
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
        let (size, current) = (
            builder.cast(Opcode::Bitcast, size, Ty::I32),
            builder.push(Ty::I32, Kind::Bound),
        );
        let accumulator = Some(Accumulator {
            current,
            initial: builder.push(Ty::I32, Kind::Int(0)),
        });
        let value = builder.apply(Opcode::MaxSI, &[current, size]);
        let access = Access::along(largest, 0..rank);
        self.steps.push(Step::of(builder.finish(
            extents,
            vec![Output {
                access,
                value,
                accumulator,
            }],
        )));

        let (mut builder, pixel) = (Builder::default(), Access::along(largest, outer));
        let sizes: Vec<_> = places(tiling.inputs)
            .map(|place| self.read(&mut builder, pixel.at(&convolution.loops_at(tiling, place))))
            .collect();
        let windows = along_both(&mut builder, sizes, |builder, line| {
            line.windows(3)
                .map(|three| fold(builder, Opcode::MaxSI, three))
                .collect()
        });
        let [least, most] = [Opcode::MinSI, Opcode::MaxSI].map(|opcode| {
            let bits = fold(&mut builder, opcode, &windows);
            builder.cast(Opcode::Bitcast, bits, Ty::F32)
        });
        let contrast = float(&mut builder, MOST_CONTRAST);
        let limit = builder.apply(Opcode::MulF, &[least, contrast]);
        let is_steep = compare(&mut builder, Opcode::CmpF, GREATER, [most, limit]);
        let body = vec![raise(&mut builder, flag, is_steep)];
        self.steps.push(Step::of(Nest {
            body,
            ..builder.finish(tiling.extents.clone(), Vec::new())
        }));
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
    let mut weight = float(&mut builder, 0.0);
    for place in places(3) {
        let factors = [0, 1].map(|side| {
            loops[convolution.window[side]] = Index::constant(place[side]);
            let (position, none) = (
                builder.push(Ty::I64, Kind::Position(sides[side])),
                float(&mut builder, 0.0),
            );
            (0..)
                .zip(tiling.transform.weights)
                .fold(none, |otherwise, (tap, row)| {
                    let (tap, factor) = (
                        builder.push(Ty::I64, Kind::Int(tap)),
                        float(&mut builder, row[place[side] as usize]),
                    );
                    let is_here = compare(&mut builder, Opcode::CmpI, EQUAL, [position, tap]);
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
