//! Writes functions on tensors, layer by layer, as model importers do.

use std::fmt::Write;

use fastrand::Rng;
use ndarray::ArrayD;

/// A dimension is dynamic in its type if its size is negative.
#[derive(Clone)]
pub struct Tensor {
    pub name: String,
    pub shape: Vec<i64>,
    pub element: &'static str,
}

impl Tensor {
    pub fn ty(&self) -> String {
        let size = |&size: &i64| {
            if size < 0 {
                "?x".into()
            } else {
                format!("{size}x")
            }
        };
        format!(
            "tensor<{}{}>",
            String::from_iter(self.shape.iter().map(size)),
            self.element
        )
    }

    pub fn len(&self) -> i64 {
        self.shape.iter().product::<i64>().abs()
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }
}

pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

pub fn loops(all: impl IntoIterator<Item = usize>) -> Vec<String> {
    all.into_iter().map(|level| format!("d{level}")).collect()
}

/// A convolution with a square window over two dimensions.
#[derive(Clone, Copy)]
pub struct Window {
    pub size: i64,
    pub stride: i64,
    pub channels_last: bool,
}

pub struct Network {
    pub rng: Rng,
    pub arguments: Vec<ArrayD<f32>>,
    /// How many iterations its ops have.
    pub work: i64,
    /// If set, the first element of each constant of floats.
    pub first_weight: Option<f32>,
    parameters: Vec<String>,
    body: String,
    names: usize,
}

impl Network {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            arguments: Vec::new(),
            work: 0,
            first_weight: None,
            parameters: Vec::new(),
            body: String::new(),
            names: 0,
        }
    }

    /// Runs `layer`, and now and then makes its products subtract their terms.
    pub fn perhaps_subtracting<T>(&mut self, layer: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.body.len();
        let (result, mut text) = (layer(self), self.body.split_off(start));
        if self.rng.u8(..5) == 0 && !text.contains("rsqrt") {
            text = text.replace("addf %x2, %p", "subf %x2, %p");
            text = text.replace("addi %x2, %p", "subi %x2, %p");
        }
        self.body += &text;
        result
    }

    pub fn finish(&self, results: &[Tensor]) -> String {
        let (names, types) = (
            list(results.iter().map(|result| &result.name)),
            list(results.iter().map(Tensor::ty)),
        );
        format!(
            "func.func @main({}) -> ({types}) {{\n{}  return {names} : {types}\n}}",
            list(&self.parameters),
            self.body
        )
    }

    pub fn value(&mut self, text: &str) -> String {
        self.names += 1;
        writeln!(self.body, "  %v{} = {text}", self.names).unwrap();
        format!("%v{}", self.names)
    }

    /// `text` has `RESULT` for the type.
    pub fn op(&mut self, shape: &[i64], element: &'static str, text: &str) -> Tensor {
        let mut tensor = Tensor {
            name: String::new(),
            shape: shape.into(),
            element,
        };
        tensor.name = self.value(&text.replace("RESULT", &tensor.ty()));
        tensor
    }

    pub fn argument(&mut self, shape: &[i64], scale: f32) -> Tensor {
        let tensor = Tensor {
            name: format!("%a{}", self.arguments.len()),
            shape: shape.into(),
            element: "f32",
        };
        let sizes = Vec::from_iter(shape.iter().map(|size| size.unsigned_abs() as usize));
        self.arguments.push(ArrayD::from_shape_simple_fn(sizes, || {
            scale * (2.0 * self.rng.f32() - 1.0)
        }));
        self.parameters
            .push(format!("{}: {}", tensor.name, tensor.ty()));
        tensor
    }

    /// Of `f32`s up to `scale`, or of any bytes.
    pub fn constant(&mut self, shape: &[i64], element: &'static str, scale: f32) -> Tensor {
        let number = |at| match element {
            "i8" => vec![self.rng.u8(..)],
            _ if let (0, Some(first)) = (at, self.first_weight) => first.to_le_bytes().into(),
            _ => (scale * (2.0 * self.rng.f32() - 1.0)).to_le_bytes().into(),
        };
        let digits =
            const_hex::encode_upper(Vec::from_iter((0..shape.iter().product()).flat_map(number)));
        self.op(
            shape,
            element,
            &format!("arith.constant dense<\"0x{digits}\"> : RESULT"),
        )
    }

    /// The operands that give the dynamic sizes of `shape`, which differ from call to call for all the compiler knows.
    pub fn sizes(&mut self, shape: &[i64]) -> Vec<String> {
        let mut size = |size: i64| {
            let holder = self.argument(&[size], 0.0);
            let zero = self.value("arith.constant 0 : index");
            self.value(&format!(
                "tensor.dim {}, {zero} : tensor<?xf32>",
                holder.name
            ))
        };
        shape
            .iter()
            .map(|&each| {
                if each < 0 {
                    size(each)
                } else {
                    each.to_string()
                }
            })
            .collect()
    }

    pub fn empty(&mut self, shape: &[i64], element: &'static str) -> Tensor {
        let sizes = list(
            self.sizes(shape)
                .into_iter()
                .filter(|size| size.starts_with('%')),
        );
        self.op(shape, element, &format!("tensor.empty({sizes}) : RESULT"))
    }

    pub fn fill(&mut self, shape: &[i64], element: &'static str, number: &str) -> Tensor {
        let (value, empty) = (
            self.value(&format!("arith.constant {number} : {element}")),
            self.empty(shape, element),
        );
        self.op(
            shape,
            element,
            &format!(
                "linalg.fill ins({value} : {element}) outs({} : RESULT) -> RESULT",
                empty.name
            ),
        )
    }

    /// The last operand is the output. `body` computes `%y` from `%x0`, `%x1` and so on.
    pub fn generic(
        &mut self,
        rank: usize,
        operands: &[(&Tensor, Vec<String>)],
        body: &str,
    ) -> Tensor {
        let ((out, written), inputs) = operands.split_last().unwrap();
        let maps = list(operands.iter().map(|(_, indices)| {
            format!(
                "affine_map<({}) -> ({})>",
                list(loops(0..rank)),
                list(indices)
            )
        }));
        let kinds = list(loops(0..rank).iter().map(|level| {
            if written.contains(level) {
                "\"parallel\""
            } else {
                "\"reduction\""
            }
        }));
        let (names, types) = (
            list(inputs.iter().map(|input| &input.0.name)),
            list(inputs.iter().map(|input| input.0.ty())),
        );
        let arguments = list(
            operands
                .iter()
                .enumerate()
                .map(|(number, operand)| format!("%x{number}: {}", operand.0.element)),
        );
        let extent = |level: &String| {
            let mut dims = operands
                .iter()
                .flat_map(|(tensor, indices)| indices.iter().zip(&tensor.shape));
            dims.find(|dim| dim.0 == level).unwrap().1.abs()
        };
        self.work += loops(0..rank).iter().map(extent).product::<i64>();
        let text = format!(
            "linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} ins({names} : {types}) outs({} : RESULT) {{
  ^bb0({arguments}):
    {body}
    linalg.yield %y : {}
  }} -> RESULT",
            out.name, out.element
        );
        self.op(&out.shape, out.element, &text)
    }

    /// Each input has the first one's shape, or its last dimensions.
    pub fn map(&mut self, inputs: &[&Tensor], element: &'static str, body: &str) -> Tensor {
        let (out, rank) = (self.empty(&inputs[0].shape, element), inputs[0].rank());
        let operands = inputs
            .iter()
            .copied()
            .chain([&out])
            .map(|tensor| (tensor, loops(rank - tensor.rank()..rank)));
        self.generic(rank, &operands.collect::<Vec<_>>(), body)
    }

    pub fn pad(&mut self, x: &Tensor, edges: &[[i64; 2]], number: &str) -> Tensor {
        let shape = Vec::from_iter(
            x.shape
                .iter()
                .zip(edges)
                .map(|(size, [low, high])| size + size.signum() * (low + high)),
        );
        let (value, [lows, highs]) = (
            self.value(&format!("arith.constant {number} : {}", x.element)),
            [0, 1].map(|side| list(edges.iter().map(|edge| edge[side]))),
        );
        let indices = list((0..x.rank()).map(|dim| format!("%i{dim}: index")));
        let region = format!(
            "{{ ^bb0({indices}): tensor.yield {value} : {} }}",
            x.element
        );
        self.op(
            &shape,
            x.element,
            &format!(
                "tensor.pad {} low[{lows}] high[{highs}] {region} : {} to RESULT",
                x.name,
                x.ty()
            ),
        )
    }

    /// The padded image with its indices, the output's shape and its indices. The loops are over
    /// the images, rows, columns and outputs, then the window, then `channel`.
    pub fn slide(
        &mut self,
        x: &Tensor,
        window: Window,
        outputs: i64,
        channel: &str,
    ) -> (Tensor, Vec<String>, Vec<i64>, Vec<String>) {
        fn arranged<T>(window: Window, [n, h, w, c]: [T; 4]) -> Vec<T> {
            if window.channels_last {
                vec![n, h, w, c]
            } else {
                vec![n, c, h, w]
            }
        }
        let (edge, first) = (
            [window.size / 2; 2],
            if window.channels_last { 1 } else { 2 },
        );
        let padded = self.pad(
            x,
            &arranged(window, [[0; 2], edge, edge, [0; 2]]),
            if x.element == "i8" { "3" } else { "0.0" },
        );
        let side = |size: i64| ((size.abs() - 1) / window.stride + 1) * size.signum();
        let moving = |at: usize| format!("d{at} * {} + d{}", window.stride, at + 3);
        (
            padded,
            arranged(window, ["d0".into(), moving(1), moving(2), channel.into()]),
            arranged(
                window,
                [
                    x.shape[0],
                    side(x.shape[first]),
                    side(x.shape[first + 1]),
                    outputs,
                ],
            ),
            arranged(window, ["d0", "d1", "d2", "d3"].map(String::from)),
        )
    }

    /// `weights` is over the window, the channels and the outputs.
    pub fn convolve(&mut self, x: &Tensor, weights: &Tensor, window: Window) -> Tensor {
        let (padded, read, shape, written) = self.slide(x, window, weights.shape[3], "d6");
        let out = self.fill(&shape, "f32", "0.25");
        self.generic(
            7,
            &[
                (&padded, read),
                (weights, loops([4, 5, 6, 3])),
                (&out, written),
            ],
            MULTIPLY_ADD,
        )
    }
}

pub const MULTIPLY_ADD: &str = "%p = arith.mulf %x0, %x1 : f32  %y = arith.addf %x2, %p : f32";
