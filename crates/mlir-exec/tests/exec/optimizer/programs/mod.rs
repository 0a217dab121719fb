//! Draws random series of `linalg.generic` operations, some of them spelled out as loops.
//!
//! Unless a program is strict, its floats hold whole numbers that stay small enough to be exact,
//! so that no order of operations changes a result.

mod bodies;
mod spelled;

use std::fmt::Write;

use fastrand::Rng;
use mlir_exec::ElementType as E;

use super::arrays::{Array, Layout};

const LARGEST_INPUT: f64 = 3.0;
const MOST_ITERATIONS: usize = 150_000;
const SIZES: &[usize] = &[
    1, 2, 3, 3, 5, 6, 7, 8, 13, 16, 17, 31, 32, 33, 49, 64, 67, 100, 130, 257, 801, 2050, 40_001,
];

/// Sizes that products have schedules for, which chance would seldom give: few columns, few rows,
/// a tiny factor, and short runs of columns. The last is most often the reduction's.
const PRODUCTS: &[&[usize]] = &[
    &[140, 7, 135],
    &[3, 140, 67],
    &[7, 20, 801],
    &[3, 49, 5, 7],
    &[13, 9, 7, 33],
];

/// A loop that any operation may have. It is as long as `limit` if it is `fixed`.
#[derive(Clone, Copy)]
struct Dim {
    limit: usize,
    fixed: bool,
}

/// What runs along one dimension of a buffer.
#[derive(Clone, Copy, PartialEq)]
enum Axis {
    Plain(usize),
    /// `first * stride + second`, in a dimension with `slack` elements to spare.
    Window {
        first: usize,
        stride: usize,
        second: usize,
        slack: usize,
    },
}

#[derive(Clone)]
struct Buffer {
    element: E,
    axes: Vec<Axis>,
    layout: Layout,
    temporary: bool,
    /// No value in it is larger.
    bound: f64,
}

pub struct Program {
    pub source: String,
    dims: Vec<Dim>,
    buffers: Vec<Buffer>,
    strict: bool,
}

fn name(element: E) -> &'static str {
    match element {
        E::Bool => "i1",
        E::I8 => "i8",
        E::I16 => "i16",
        E::I32 => "i32",
        E::I64 => "i64",
        E::F16 => "f16",
        E::BF16 => "bf16",
        E::F32 => "f32",
        E::F64 => "f64",
        E::Complex32 => "complex<f32>",
        _ => "complex<f64>",
    }
}

fn is_int(element: E) -> bool {
    name(element).starts_with('i')
}

fn is_complex(element: E) -> bool {
    name(element).starts_with('c')
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn list<T>(items: impl IntoIterator<Item = T>, text: impl Fn(T) -> String) -> String {
    items.into_iter().map(text).collect::<Vec<_>>().join(", ")
}

impl Axis {
    fn loops(self) -> Vec<usize> {
        match self {
            Self::Plain(dim) => vec![dim],
            Self::Window { first, second, .. } => vec![first, second],
        }
    }

    fn size(self, sizes: &[usize]) -> usize {
        match self {
            Self::Plain(dim) => sizes[dim],
            Self::Window {
                first,
                stride,
                second,
                slack,
            } => sizes[first].saturating_sub(1) * stride + sizes[second].max(1) + slack,
        }
    }
}

impl Program {
    pub fn draw(rng: &mut Rng, strict: bool) -> Self {
        let element = pick(
            rng,
            &[
                E::F32,
                E::F32,
                E::F32,
                E::F64,
                E::F16,
                E::BF16,
                E::I32,
                E::I8,
                E::I16,
                E::I64,
                E::Complex32,
                E::Complex64,
            ],
        );
        let mut room = MOST_ITERATIONS;
        let mut dims: Vec<_> = (0..rng.usize(1..=5))
            .map(|_| {
                let limit = pick(rng, &SIZES[..SIZES.partition_point(|&size| size <= room)]);
                room /= limit;
                Dim {
                    limit,
                    fixed: rng.usize(..4) == 0,
                }
            })
            .collect();
        rng.shuffle(&mut dims);
        if rng.usize(..4) == 0 {
            let limits = pick(rng, PRODUCTS).iter();
            dims = limits
                .map(|&limit| Dim {
                    limit,
                    fixed: rng.usize(..4) == 0,
                })
                .collect();
        }
        let mut program = Self {
            source: String::new(),
            dims,
            buffers: Vec::new(),
            strict,
        };
        let count = pick(rng, &[1, 1, 2, 3, 4]);
        let operations: String = (0..count)
            .map(|number| program.operation(rng, element, number + 1 == count))
            .collect();

        // One more argument for each loop gives the temporaries their sizes.
        let arguments = program
            .buffers
            .iter()
            .enumerate()
            .filter(|(_, buffer)| !buffer.temporary);
        let mut parameters: Vec<_> = arguments
            .map(|(number, buffer)| format!("%b{number}: {}", program.type_of(buffer)))
            .collect();
        let mut prologue =
            "  %c0 = arith.constant 0 : index\n  %c1 = arith.constant 1 : index\n".to_owned();
        for dim in 0..program.dims.len() {
            parameters.push(format!("%ruler{dim}: memref<?xi8>"));
            _ = writeln!(
                prologue,
                "  %n{dim} = memref.dim %ruler{dim}, %c0 : memref<?xi8>"
            );
        }
        for (number, buffer) in program
            .buffers
            .iter()
            .enumerate()
            .filter(|(_, buffer)| buffer.temporary)
        {
            let sizes = buffer
                .axes
                .iter()
                .map(|axis| axis.loops()[0])
                .filter(|&dim| !program.dims[dim].fixed);
            _ = writeln!(
                prologue,
                "  %b{number} = memref.alloc({}) : {}",
                list(sizes, |dim| format!("%n{dim}")),
                program.type_of(buffer)
            );
        }
        program.source = format!(
            "func.func @kernel({}) {{\n{prologue}{operations}  return\n}}\n",
            parameters.join(", ")
        );
        program
    }

    pub fn arguments(&self, rng: &mut Rng, largest: bool) -> Vec<Array> {
        let size = |dim: &Dim| match rng.usize(..12) {
            _ if dim.fixed || largest => dim.limit,
            0 => 0,
            1 => 1,
            _ => rng.usize(1..=dim.limit),
        };
        let sizes: Vec<_> = self.dims.iter().map(size).collect();
        let odd_values = rng.usize(..3) == 0;
        let mut arrays = Vec::new();
        for buffer in self.buffers.iter().filter(|buffer| !buffer.temporary) {
            let shape: Vec<_> = buffer.axes.iter().map(|axis| axis.size(&sizes)).collect();
            let odd_values = odd_values
                && !is_int(buffer.element)
                && (self.strict || !is_complex(buffer.element));
            arrays.push(Array::new(
                buffer.element,
                &shape,
                buffer.layout,
                rng,
                |rng| match rng.usize(..2000) {
                    0 if odd_values => pick(rng, &[f64::NAN, f64::INFINITY, f64::NEG_INFINITY]),
                    _ if self.strict => (rng.f64() - 0.5) * 2.0 * LARGEST_INPUT,
                    _ => rng.i32(-3..=3).into(),
                },
            ));
        }
        arrays.extend(
            sizes
                .iter()
                .map(|&size| Array::whole(E::I8, &[size], 0..=0, rng)),
        );
        arrays
    }

    fn type_of(&self, buffer: &Buffer) -> String {
        let limits: Vec<_> = self.dims.iter().map(|dim| dim.limit).collect();
        let size = |axis: &Axis| {
            if axis.loops().iter().all(|&dim| self.dims[dim].fixed) {
                format!("{}x", axis.size(&limits))
            } else {
                "?x".into()
            }
        };
        let rank = buffer.axes.len();
        let stride = |dim| {
            if buffer.layout == Layout::Padded && dim + 1 == rank {
                "1"
            } else {
                "?"
            }
            .to_owned()
        };
        let layout = if buffer.layout == Layout::Dense {
            String::new()
        } else {
            format!(", strided<[{}], offset: ?>", list(0..rank, stride))
        };
        format!(
            "memref<{}{}{layout}>",
            buffer.axes.iter().map(size).collect::<String>(),
            name(buffer.element)
        )
    }

    fn add_buffer(
        &mut self,
        rng: &mut Rng,
        element: E,
        mut axes: Vec<Axis>,
        temporary: bool,
    ) -> usize {
        if rng.usize(..3) == 0 {
            rng.shuffle(&mut axes);
        }
        let layout = if temporary {
            Layout::Dense
        } else {
            pick(
                rng,
                &[
                    Layout::Dense,
                    Layout::Dense,
                    Layout::Dense,
                    Layout::Dense,
                    Layout::Padded,
                    Layout::Scattered,
                ],
            )
        };
        self.buffers.push(Buffer {
            element,
            axes,
            layout,
            temporary,
            bound: LARGEST_INPUT,
        });
        self.buffers.len() - 1
    }

    fn inputs(&mut self, rng: &mut Rng, element: E, loops: &[usize], kept: &[usize]) -> Vec<usize> {
        let usable = |buffer: &Buffer| {
            buffer
                .axes
                .iter()
                .flat_map(|axis| axis.loops())
                .all(|dim| loops.contains(&dim))
        };
        let mut inputs: Vec<_> = (0..self.buffers.len())
            .rev()
            .filter(|&number| usable(&self.buffers[number]) && rng.usize(..3) > 0)
            .take(2)
            .collect();
        let narrower = match element {
            E::F32 => pick(rng, &[E::F16, E::BF16]),
            E::F64 => E::F32,
            E::I32 | E::I64 => E::I8,
            same => same,
        };
        // Two factors that each lack some of the kept loops make a contraction.
        let is_product =
            inputs.is_empty() && kept.len() > 1 && kept.len() < loops.len() && rng.usize(..4) > 0;
        let mut sides: Vec<_> = kept
            .iter()
            .enumerate()
            .map(|(at, _)| if at < 2 { at } else { rng.usize(..3) })
            .collect();
        rng.shuffle(&mut sides);
        for side in 0..if is_product {
            2
        } else {
            rng.usize(usize::from(inputs.is_empty())..=2)
        } {
            let lacks =
                |dim: usize, rng: &mut Rng| match kept.iter().position(|&other| other == dim) {
                    Some(at) if is_product => sides[at] == side,
                    _ => !is_product && rng.usize(..5) == 0,
                };
            let mut axes: Vec<_> = loops
                .iter()
                .filter(|&&dim| !lacks(dim, rng))
                .map(|&dim| Axis::Plain(dim))
                .collect();
            let find = |axes: &[Axis], wanted| {
                axes.iter()
                    .position(|axis| kept.contains(&axis.loops()[0]) == wanted)
            };
            if let (Some(first), Some(second), 0) =
                (find(&axes, true), find(&axes, false), rng.usize(..4))
            {
                axes[first] = Axis::Window {
                    first: axes[first].loops()[0],
                    stride: rng.usize(1..=3),
                    second: axes[second].loops()[0],
                    slack: rng.usize(..2),
                };
                axes.remove(second);
            }
            let element = if rng.usize(..4) == 0 {
                narrower
            } else {
                element
            };
            inputs.push(self.add_buffer(rng, element, axes, false));
        }
        inputs
    }

    fn operation(&mut self, rng: &mut Rng, element: E, is_last: bool) -> String {
        let previous = self.buffers.last().filter(|_| rng.bool());
        let mut loops: Vec<_> = previous.map_or_else(
            || (0..self.dims.len()).collect(),
            |buffer| buffer.axes.iter().flat_map(|axis| axis.loops()).collect(),
        );
        loops.sort_unstable();
        let kept: Vec<_> = match rng.usize(..5) {
            0 | 1 => loops.clone(),
            2 | 3 => loops[..loops.len().saturating_sub(1)].to_vec(),
            _ => loops.iter().copied().filter(|_| rng.bool()).collect(),
        };
        let mut inputs = self.inputs(rng, element, &loops, &kept);
        // Every loop needs an operand that gives its length, even one that is not read.
        let is_measured = |dim: &usize| {
            kept.contains(dim)
                || inputs
                    .iter()
                    .any(|&input| self.buffers[input].axes.contains(&Axis::Plain(*dim)))
        };
        let unmeasured: Vec<_> = loops
            .iter()
            .filter(|dim| !is_measured(dim))
            .map(|&dim| Axis::Plain(dim))
            .collect();
        let read = inputs.len();
        if !unmeasured.is_empty() {
            inputs.push(self.add_buffer(rng, element, unmeasured, false));
        }
        let axes: Vec<_> = kept.iter().map(|&dim| Axis::Plain(dim)).collect();
        let reduces = kept.len() < loops.len();
        let reusable = |number: &usize| {
            self.buffers[*number].element == element
                && self.buffers[*number].axes == axes
                && !(is_last && self.buffers[*number].temporary)
        };
        let reused = (0..self.buffers.len())
            .rfind(reusable)
            .filter(|_| rng.usize(..4) == 0);
        let temporary = !is_last && rng.usize(..3) > 0;
        let output = reused.unwrap_or_else(|| self.add_buffer(rng, element, axes, temporary));
        let (ty, mut text) = (name(element), String::new());
        let is_unset = reused.is_none() && temporary;
        if reduces && (is_unset || rng.bool()) {
            let one = if is_complex(element) {
                format!("complex.constant [1.0 : {0}, 0.0 : {0}]", &ty[8..11])
            } else {
                format!(
                    "arith.constant 1{}",
                    if is_int(element) { "" } else { ".0" }
                )
            };
            let value = format!("%one{}", rng.u32(..));
            _ = writeln!(
                text,
                "  {value} = {one} : {ty}\n  linalg.fill ins({value} : {ty}) outs(%b{output} : {})",
                self.type_of(&self.buffers[output])
            );
        }

        let count = loops
            .iter()
            .filter(|dim| !kept.contains(dim))
            .map(|&dim| self.dims[dim].limit as f64)
            .product();
        if rng.usize(..3) == 0 {
            rng.shuffle(&mut loops);
        }
        let aliased = reduces && inputs.contains(&output);
        let (body, bound) = self.body(
            rng,
            &inputs[..read],
            output,
            loops.len(),
            reduces.then_some(count),
            aliased,
        );
        self.buffers[output].bound = bound.max(self.buffers[output].bound);
        if rng.usize(..6) == 0 {
            let operation = spelled::Operation {
                inputs: &inputs[..read],
                output,
                loops: &loops,
                kept: &kept,
                body: &body,
            };
            return text + &self.spelled_out(rng, &operation);
        }
        let operands = || {
            inputs
                .iter()
                .chain([&output])
                .map(|&number| &self.buffers[number])
        };
        let index = |axis: &Axis| match *axis {
            Axis::Plain(dim) => format!("d{dim}"),
            Axis::Window {
                first,
                stride,
                second,
                ..
            } => format!("d{first} * {stride} + d{second}"),
        };
        let maps = list(operands(), |buffer| {
            format!(
                "affine_map<({}) -> ({})>",
                list(&loops, |dim| format!("d{dim}")),
                list(&buffer.axes, index)
            )
        });
        let iterators = list(&loops, |dim| {
            format!(
                "\"{}\"",
                if kept.contains(dim) {
                    "parallel"
                } else {
                    "reduction"
                }
            )
        });
        let (names, types) = (
            list(&inputs, |number| format!("%b{number}")),
            list(&inputs, |&number| self.type_of(&self.buffers[number])),
        );
        let arguments = list(operands().enumerate(), |(at, buffer)| {
            format!(
                "{}: {}",
                if at == inputs.len() {
                    "%old".into()
                } else {
                    format!("%in{at}")
                },
                name(buffer.element)
            )
        });
        let out_type = self.type_of(&self.buffers[output]);
        text + &format!(
            "  linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}\n      \
             ins({names} : {types}) outs(%b{output} : {out_type}) {{\n  ^bb0({arguments}):\n{body}  }}\n"
        )
    }
}
