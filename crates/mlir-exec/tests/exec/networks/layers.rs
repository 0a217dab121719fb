//! Random layers. Each gives nothing if its input does not suit it.

use super::network::{MULTIPLY_ADD, Network, Tensor, Window, list, loops};

type Layer = fn(&mut Network, &Tensor, &[Tensor]) -> Option<Tensor>;

const LAYERS: &[Layer] = &[
    convolution,
    convolution,
    depthwise,
    dense,
    dense,
    quantized,
    attend,
    attention,
    dequantized,
    spread,
    activate,
    activate,
    add_earlier,
    normalize,
    transpose,
    split,
    join,
    reshape,
    slice,
    pad,
    concatenate,
    gather,
    update,
];

impl Network {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn width(&mut self) -> i64 {
        self.pick(&[1, 3, 4, 8, 12, 16, 20, 32, 48, 70])
    }

    /// A constant, perhaps computed from another, or an argument.
    fn weights(&mut self, shape: &[i64], inputs: i64) -> Tensor {
        let scale = (3.0 / inputs.abs() as f32).sqrt();
        match self.rng.u8(..6) {
            _ if shape.iter().any(|&size| size < 0) => self.argument(shape, scale),
            0 | 1 => self.argument(shape, scale),
            2 => {
                let stored =
                    self.constant(&Vec::from_iter(shape.iter().rev().copied()), "f32", scale);
                self.permute(&stored, &Vec::from_iter((0..shape.len()).rev()))
            }
            3 => {
                let plain = self.constant(shape, "f32", scale);
                self.map(&[&plain], "f32", "%y = math.tanh %x0 : f32")
            }
            _ => self.constant(shape, "f32", scale),
        }
    }

    fn permute(&mut self, x: &Tensor, order: &[usize]) -> Tensor {
        let out = self.empty(
            &Vec::from_iter(order.iter().map(|&dim| x.shape[dim])),
            "f32",
        );
        let text = format!(
            "linalg.transpose ins({} : {}) outs({} : RESULT) permutation = [{}]",
            x.name,
            x.ty(),
            out.name,
            list(order)
        );
        self.op(&out.shape, "f32", &text)
    }

    fn window(&mut self, x: &Tensor) -> Option<(Window, i64)> {
        let window = Window {
            size: self.pick(&[1, 3, 3, 3, 5]),
            stride: self.pick(&[1, 1, 2]),
            channels_last: self.rng.bool(),
        };
        (x.rank() == 4).then(|| (window, x.shape[if window.channels_last { 3 } else { 1 }]))
    }

    /// The function's text. `scale` multiplies the sizes of its input.
    pub fn random(&mut self, scale: i64) -> String {
        let mut shape: Vec<_> = (0..self.pick(&[2, 3, 3, 4, 4, 4]))
            .map(|_| self.pick(&[1, 2, 4, 4, 6, 7, 8]) * scale)
            .collect();
        shape[0] = self.pick(&[1, 1, 2, 3, 7]);
        for size in &mut shape {
            *size *= if self.rng.u8(..8) == 0 { -1 } else { 1 };
        }
        let (mut made, count) = (vec![self.argument(&shape, 1.0)], self.rng.usize(3..12));
        while made.len() < count && self.work < 40_000 * scale.pow(5) {
            let from = if self.rng.u8(..5) == 0 {
                self.rng.usize(..made.len())
            } else {
                made.len() - 1
            };
            let layer = self.pick(LAYERS);
            let layer = if made[from].len() > 3000 * scale.pow(3) {
                slice
            } else {
                layer
            };
            made.extend(self.perhaps_subtracting(|net| layer(net, &made[from], &made)));
        }
        let extra = self
            .rng
            .bool()
            .then(|| made[self.rng.usize(..made.len())].clone());
        self.finish(&Vec::from_iter(made.pop().into_iter().chain(extra)))
    }
}

fn convolution(net: &mut Network, x: &Tensor, _: &[Tensor]) -> Option<Tensor> {
    let ((window, channels), outputs) = (net.window(x)?, net.width());
    let weights = net.weights(
        &[window.size, window.size, channels, outputs],
        window.size.pow(2) * channels,
    );
    Some(net.convolve(x, &weights, window))
}

/// Or a pooling.
fn depthwise(net: &mut Network, x: &Tensor, _: &[Tensor]) -> Option<Tensor> {
    let (window, channels) = net.window(x)?;
    let (padded, read, shape, written) = net.slide(x, window, channels, "d3");
    let (weights, out) = (
        net.weights(&[channels, window.size, window.size], window.size.pow(2)),
        net.fill(&shape, "f32", "-0.5"),
    );
    let body = net.pick(&[MULTIPLY_ADD, "%y = arith.maximumf %x2, %x0 : f32"]);
    Some(net.generic(
        6,
        &[
            (&padded, read),
            (&weights, loops([3, 4, 5])),
            (&out, written),
        ],
        body,
    ))
}

/// Multiplies the last dimension of `x` by the first of `weights`.
fn project(
    net: &mut Network,
    x: &Tensor,
    weights: &Tensor,
    element: &'static str,
    body: &str,
) -> Tensor {
    let (last, zero) = (x.rank() - 1, if element == "f32" { "0.0" } else { "5" });
    let out = net.fill(
        &[&x.shape[..last], &weights.shape[1..]].concat(),
        element,
        zero,
    );
    let operands = [
        (x, loops((0..last).chain([last + 1]))),
        (weights, loops([last + 1, last])),
        (&out, loops(0..=last)),
    ];
    net.generic(last + 2, &operands, body)
}

fn dense(net: &mut Network, x: &Tensor, _: &[Tensor]) -> Option<Tensor> {
    let shape = [*x.shape.last()?, net.width()];
    let weights = net.weights(&shape, shape[0]);
    Some(project(net, x, &weights, "f32", MULTIPLY_ADD))
}

fn quantized(net: &mut Network, x: &Tensor, _: &[Tensor]) -> Option<Tensor> {
    let shape = [*x.shape.last().filter(|&&size| size > 0)?, net.width()];
    // The bytes come from an argument, since a rounding error before them would grow to a whole step.
    let fresh = net.argument(&x.shape, 127.0);
    let (bytes, weights) = (
        net.map(&[&fresh], "i8", "%y = arith.fptosi %x0 : f32 to i8"),
        net.constant(&shape, "i8", 0.0),
    );
    let ([left, right], sum) = (
        [(); 2].map(|()| net.pick(&["extsi", "extui"])),
        net.pick(&["i32", "i64"]),
    );
    let [a, b] = [(); 2].map(|()| net.pick(&[0, 0, -7, 128]));
    let body = format!(
        "%l = arith.{left} %x0 : i8 to {sum}  %r = arith.{right} %x1 : i8 to {sum}
    %a = arith.constant {a} : {sum}  %b = arith.constant {b} : {sum}
    %la = arith.subi %l, %a : {sum}  %rb = arith.subi %r, %b : {sum}
    %p = arith.muli %la, %rb : {sum}  %y = arith.addi %x2, %p : {sum}"
    );
    let sums = project(net, &bytes, &weights, sum, &body);
    let body = format!(
        "%f = arith.sitofp %x0 : {sum} to f32  %s = arith.constant 5.0e4 : f32  %y = arith.divf %f, %s : f32"
    );
    Some(net.map(&[&sums], "f32", &body))
}

/// A convolution of bytes that are turned into floats first.
pub fn dequantized(net: &mut Network, x: &Tensor, _: &[Tensor]) -> Option<Tensor> {
    let ((window, channels), outputs) = (net.window(x).filter(|window| window.1 > 0)?, net.width());
    let fresh = net.argument(&x.shape, 127.0);
    let bytes = net.map(&[&fresh], "i8", "%y = arith.fptosi %x0 : f32 to i8");
    let (extension, zero) = net.pick(&[("extsi", -5), ("extui", 200), ("extui", 0)]);
    let body = format!(
        "%w = arith.{extension} %x0 : i8 to i32  %z = arith.constant {zero} : i32  %d = arith.subi %w, %z : i32
    %f = arith.sitofp %d : i32 to f32  %s = arith.constant 0.01 : f32  %y = arith.mulf %f, %s : f32"
    );
    let image = net.map(&[&bytes], "f32", &body);
    let stored = net.constant(&[window.size, window.size, channels, outputs], "i8", 0.0);
    let scales = net.constant(&[outputs], "f32", 0.002);
    let weights = net.map(
        &[&stored, &scales],
        "f32",
        "%f = arith.sitofp %x0 : i8 to f32  %y = arith.mulf %f, %x1 : f32",
    );
    Some(net.convolve(&image, &weights, window))
}

/// A transposed convolution.
pub fn spread(net: &mut Network, x: &Tensor, _: &[Tensor]) -> Option<Tensor> {
    let (&[images, height, width, channels], step, side) =
        (&x.shape[..], net.pick(&[2, 2, 3]), net.pick(&[2, 3, 4]))
    else {
        return None;
    };
    (height > 0 && width > 0).then_some(())?;
    let (start, outputs) = (net.rng.i64(0..side), net.width());
    let zeros = net.fill(
        &[
            images,
            height * step + side,
            width * step + side + 1,
            channels,
        ],
        "f32",
        "0.0",
    );
    let part = format!(
        "[0, {start}, 1, 0] [{}] [1, {step}, {step}, 1]",
        list(net.sizes(&x.shape))
    );
    let image = net.op(
        &zeros.shape,
        "f32",
        &format!(
            "tensor.insert_slice {} into {}{part} : {} into RESULT",
            x.name,
            zeros.name,
            x.ty()
        ),
    );
    let weights = net.weights(&[side, side, channels, outputs], channels);
    let out = net.fill(
        &[images, height * step + 1, width * step + 2, outputs],
        "f32",
        "0.5",
    );
    let read = ["d0", "d1 + d4", "d2 + d5", "d6"].map(String::from).into();
    Some(net.generic(
        7,
        &[
            (&image, read),
            (&weights, loops([4, 5, 6, 3])),
            (&out, loops(0..4)),
        ],
        MULTIPLY_ADD,
    ))
}

fn attention(net: &mut Network, x: &Tensor, _: &[Tensor]) -> Option<Tensor> {
    let products = attend(net, x, &[])?;
    let scores = activate(net, &products, &[])?;
    let scaled = normalize(net, &scores, &[]).filter(|scaled| scaled.shape == scores.shape);
    Some(weigh(net, &scaled.unwrap_or(scores), x))
}

/// Sums of the rows of `x`, with `scores` for their weights.
pub fn weigh(net: &mut Network, scores: &Tensor, x: &Tensor) -> Tensor {
    let (row, out) = (x.rank() - 2, net.fill(&x.shape, "f32", "0.0"));
    let side = |own: [usize; 2]| loops((0..row).chain(own));
    let operands = [
        (scores, side([row, row + 2])),
        (x, side([row + 2, row + 1])),
        (&out, loops(0..row + 2)),
    ];
    net.generic(row + 3, &operands, MULTIPLY_ADD)
}

/// The products of the rows of `x` with each other.
pub fn attend(net: &mut Network, x: &Tensor, _: &[Tensor]) -> Option<Tensor> {
    let row = x.rank().checked_sub(2)?;
    let small = net.map(&[x], "f32", "%y = math.tanh %x0 : f32");
    let out = net.fill(&[&x.shape[..=row], &[x.shape[row]]].concat(), "f32", "0.0");
    let side = |own| loops((0..row).chain([own, row + 2]));
    Some(net.generic(
        row + 3,
        &[
            (x, side(row)),
            (&small, side(row + 1)),
            (&out, loops(0..row + 2)),
        ],
        MULTIPLY_ADD,
    ))
}

fn activate(net: &mut Network, x: &Tensor, _: &[Tensor]) -> Option<Tensor> {
    let bias = net.weights(&x.shape[x.rank().checked_sub(1)?..], 3);
    let step = net.pick(&[
        "arith.maximumf %s, %x1",
        "math.tanh %s",
        "arith.mulf %s, %x1",
    ]);
    Some(net.map(
        &[x, &bias],
        "f32",
        &format!("%s = arith.addf %x0, %x1 : f32  %y = {step} : f32"),
    ))
}

fn add_earlier(net: &mut Network, x: &Tensor, earlier: &[Tensor]) -> Option<Tensor> {
    let other = earlier
        .iter()
        .find(|other| x.shape.ends_with(&other.shape))?;
    Some(net.map(&[x, other], "f32", "%y = arith.addf %x0, %x1 : f32"))
}

/// Divides by a sum of squares along one dimension, or gives that sum.
fn normalize(net: &mut Network, x: &Tensor, _: &[Tensor]) -> Option<Tensor> {
    let (rank, along) = (x.rank(), net.rng.usize(..=x.rank().checked_sub(2)? + 1));
    let kept = Vec::from_iter((0..rank).filter(|&dim| dim != along));
    let out = net.fill(
        &Vec::from_iter(kept.iter().map(|&dim| x.shape[dim])),
        "f32",
        "1.0",
    );
    let sums = net.generic(
        rank,
        &[
            (x, loops(0..rank)),
            (x, loops(0..rank)),
            (&out, loops(kept.clone())),
        ],
        MULTIPLY_ADD,
    );
    let (out, body) = (
        net.empty(&x.shape, "f32"),
        "%r = math.rsqrt %x1 : f32  %y = arith.mulf %x0, %r : f32",
    );
    let scaled = net.generic(
        rank,
        &[
            (x, loops(0..rank)),
            (&sums, loops(kept)),
            (&out, loops(0..rank)),
        ],
        body,
    );
    Some(if net.rng.u8(..4) == 0 { sums } else { scaled })
}

fn transpose(net: &mut Network, x: &Tensor, _: &[Tensor]) -> Option<Tensor> {
    let mut order = Vec::from_iter(0..x.rank());
    net.rng.shuffle(&mut order);
    Some(net.permute(x, &order))
}

/// The groups of `rank` dimensions in which `first` and the next are one.
fn groups(rank: usize, first: usize) -> String {
    list(
        (0..rank)
            .filter(|&dim| dim != first + 1)
            .map(|dim| format!("[{}]", list(dim..=dim + usize::from(dim == first)))),
    )
}

fn split(net: &mut Network, x: &Tensor, _: &[Tensor]) -> Option<Tensor> {
    let (dim, factor, mut shape) = (
        net.rng.usize(..x.rank()),
        net.pick(&[1, 2, 2, 3, 4]),
        x.shape.clone(),
    );
    (x.rank() < 5 && shape[dim] % factor == 0).then_some(())?;
    shape[dim] /= factor;
    shape.insert(dim + net.rng.usize(..2), factor);
    let sizes = list(net.sizes(&shape));
    Some(net.op(
        &shape,
        "f32",
        &format!(
            "tensor.expand_shape {} [{}] output_shape [{sizes}] : {} into RESULT",
            x.name,
            groups(shape.len(), dim),
            x.ty()
        ),
    ))
}

fn join(net: &mut Network, x: &Tensor, _: &[Tensor]) -> Option<Tensor> {
    let (dim, mut shape) = (net.rng.usize(..=x.rank().checked_sub(2)?), x.shape.clone());
    let inner = shape.remove(dim + 1);
    shape[dim] = (shape[dim] * inner).abs() * shape[dim].min(inner).signum();
    Some(net.op(
        &shape,
        "f32",
        &format!(
            "tensor.collapse_shape {} [{}] : {} into RESULT",
            x.name,
            groups(x.rank(), dim),
            x.ty()
        ),
    ))
}

/// To the same sizes in another order.
fn reshape(net: &mut Network, x: &Tensor, _: &[Tensor]) -> Option<Tensor> {
    let mut shape = x.shape.clone();
    net.rng.shuffle(&mut shape);
    let sizes = net.sizes(&shape).into_iter();
    let sizes = Vec::from_iter(sizes.map(|size| {
        if size.starts_with('%') {
            size
        } else {
            net.value(&format!("arith.constant {size} : index"))
        }
    }));
    let sizes = net.op(
        &[x.rank() as i64],
        "index",
        &format!("tensor.from_elements {} : RESULT", list(sizes)),
    );
    Some(net.op(
        &shape,
        "f32",
        &format!(
            "tensor.reshape {}({}) : ({}, {}) -> RESULT",
            x.name,
            sizes.name,
            x.ty(),
            sizes.ty()
        ),
    ))
}

/// A shape within that of `x`, and its offsets, sizes and steps.
fn part(net: &mut Network, x: &Tensor) -> (Vec<i64>, String) {
    let (mut shape, mut starts, mut steps) =
        (x.shape.clone(), vec![0; x.rank()], vec![1; x.rank()]);
    for dim in [(); 2].map(|()| net.rng.usize(..x.rank())) {
        (starts[dim], steps[dim]) = (net.rng.i64(0..x.shape[dim].abs()), net.pick(&[1, 1, 2]));
        shape[dim] = net
            .rng
            .i64(1..=(x.shape[dim].abs() - 1 - starts[dim]) / steps[dim] + 1);
    }
    let starts = Vec::from_iter(
        starts
            .into_iter()
            .map(|start| if net.rng.u8(..8) == 0 { -start } else { start }),
    );
    let text = format!(
        "[{}] [{}] [{}]",
        list(net.sizes(&starts)),
        list(net.sizes(&shape)),
        list(steps)
    );
    (shape, text)
}

fn slice(net: &mut Network, x: &Tensor, _: &[Tensor]) -> Option<Tensor> {
    let (shape, part) = part(net, x);
    Some(net.op(
        &shape,
        "f32",
        &format!(
            "tensor.extract_slice {}{part} : {} to RESULT",
            x.name,
            x.ty()
        ),
    ))
}

/// Overwrites a part of `x`, or of a splat.
fn update(net: &mut Network, x: &Tensor, _: &[Tensor]) -> Option<Tensor> {
    let (shape, part) = part(net, x);
    let (fresh, whole) = (
        net.argument(&shape, 1.0),
        if net.rng.bool() {
            x.clone()
        } else {
            net.fill(&x.shape, "f32", "0.5")
        },
    );
    let new = activate(net, &fresh, &[])?;
    Some(net.op(
        &x.shape,
        "f32",
        &format!(
            "tensor.insert_slice {} into {}{part} : {} into RESULT",
            new.name,
            whole.name,
            new.ty()
        ),
    ))
}

fn pad(net: &mut Network, x: &Tensor, _: &[Tensor]) -> Option<Tensor> {
    let edges = Vec::from_iter((0..x.rank()).map(|_| [(); 2].map(|()| net.pick(&[0, 0, 0, 1, 2]))));
    Some(net.pad(x, &edges, "1.5"))
}

fn concatenate(net: &mut Network, x: &Tensor, earlier: &[Tensor]) -> Option<Tensor> {
    let (dim, mut shape) = (net.rng.usize(..x.rank()), x.shape.clone());
    let fits = |other: &&Tensor| {
        other.rank() == x.rank()
            && (0..x.rank()).all(|at| at == dim || other.shape[at] == x.shape[at])
    };
    let other = earlier.iter().find(fits)?;
    shape[dim] =
        (shape[dim].abs() + other.shape[dim].abs()) * shape[dim].min(other.shape[dim]).signum();
    Some(net.op(
        &shape,
        "f32",
        &format!(
            "tensor.concat dim({dim}) {}, {} : ({}, {}) -> RESULT",
            x.name,
            other.name,
            x.ty(),
            other.ty()
        ),
    ))
}

/// Repeats each element along one dimension, as upsampling does.
fn gather(net: &mut Network, x: &Tensor, _: &[Tensor]) -> Option<Tensor> {
    let (dim, mut shape) = (net.rng.usize(..x.rank()), x.shape.clone());
    shape[dim] *= 2;
    let (out, unused) = (net.empty(&shape, "f32"), net.fill(&[], "f32", "0.0"));
    let positions =
        String::from_iter((0..x.rank()).map(|at| format!("%i{at} = linalg.index {at} : index  ")));
    let indices = list((0..x.rank()).map(|at| {
        if at == dim {
            "%half".into()
        } else {
            format!("%i{at}")
        }
    }));
    let body = format!(
        "{positions}%two = arith.constant 2 : index  %half = arith.divui %i{dim}, %two : index  %y = tensor.extract {}[{indices}] : {}",
        x.name,
        x.ty()
    );
    Some(net.generic(
        x.rank(),
        &[(&unused, Vec::new()), (&out, loops(0..x.rank()))],
        &body,
    ))
}
