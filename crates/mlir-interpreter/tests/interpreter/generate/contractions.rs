//! Steps that apply `linalg`'s named products, convolutions and poolings.

use std::collections::HashMap;

use itertools::Itertools;

use super::types::{Element, is_complex, list, projection};
use super::{Generator, Step};

pub const STEPS: &[Step] = &[
    |g| g.contraction(g.one_of(&PRODUCTS)),
    |g| g.contraction(g.one_of(&PRODUCTS)),
    |g| g.contraction(g.one_of(&WINDOWS)),
];

/// An op, and the loops that index its two inputs and its output.
type Form = (&'static str, [&'static str; 3]);

const PRODUCTS: [Form; 13] = [
    ("matmul", ["mk", "kn", "mn"]),
    ("matmul", ["mk", "kn", "mn"]),
    ("matvec", ["mk", "k", "m"]),
    ("vecmat", ["k", "kn", "n"]),
    ("dot", ["k", "k", ""]),
    ("batch_matmul", ["bmk", "bkn", "bmn"]),
    ("batch_matvec", ["bmk", "bk", "bm"]),
    ("batch_reduce_matmul", ["bmk", "bkn", "mn"]),
    ("mmt4d", ["abmk", "cbnk", "acmn"]),
    ("contract", ["mk", "nk", "mn"]),
    ("contract", ["km", "kn", "nm"]),
    ("contract", ["mkb", "knb", "mnb"]),
    ("contract", ["amk", "kn", "man"]),
];

/// A capital letter is that of an output's position, plus a window's: `y` goes with `H`, and `x` with `W`.
const WINDOWS: [Form; 10] = [
    ("conv_1d_nwc_wcf", ["nWc", "xcf", "nwf"]),
    ("conv_1d_ncw_fcw", ["ncW", "fcx", "nfw"]),
    ("conv_2d_nhwc_hwcf", ["nHWc", "yxcf", "nhwf"]),
    ("conv_2d_nhwc_fhwc", ["nHWc", "fyxc", "nhwf"]),
    ("conv_2d_nchw_fchw", ["ncHW", "fcyx", "nfhw"]),
    ("depthwise_conv_2d_nhwc_hwc", ["nHWc", "yxc", "nhwc"]),
    ("pooling_nhwc_sum", ["nHWc", "yx", "nhwc"]),
    ("pooling_nhwc_max", ["nHWc", "yx", "nhwc"]),
    ("pooling_nchw_max", ["ncHW", "yx", "nchw"]),
    ("pooling_nwc_min", ["nWc", "x", "nwc"]),
];

impl Generator {
    fn contraction(&self, (op, operands): Form) -> Option<()> {
        let letters = operands
            .concat()
            .chars()
            .filter(char::is_ascii_lowercase)
            .unique()
            .collect_vec();
        let mut sizes: HashMap<_, _> = letters
            .iter()
            .copied()
            .zip(self.sizes(letters.len(), 2 * self.most_elements))
            .collect();
        let x = self.array();
        if x.ty.rank() == operands[0].len() {
            sizes.extend(operands[0].chars().zip(x.ty.sizes()));
        }
        let (mut strides, mut dilations) = (Vec::new(), Vec::new());
        for (input, output, window) in [('H', 'h', 'y'), ('W', 'w', 'x')] {
            if operands[0].contains(input) {
                let (stride, dilation, taps) = (
                    self.one_of(&[1, 1, 2]),
                    self.one_of(&[1, 1, 2]),
                    self.between(1, 3),
                );
                let reach = (taps - 1) * dilation + 1;
                let size = *sizes.get(&input).unwrap_or(&(sizes[&output] + reach));
                sizes.extend([
                    (input, size),
                    (window, taps),
                    (output, size.checked_sub(reach)? / stride + 1),
                ]);
                strides.push(stride);
                dilations.push(dilation);
            }
        }
        let work: usize = letters.iter().map(|letter| sizes[letter]).product();
        let element = x.ty.element;
        (work <= 8 * self.most_elements && element != "index").then_some(())?;
        (strides.is_empty() || !(is_complex(element) || element == "i1" || work == 0))
            .then_some(())?;
        let [a, b, c] =
            operands.map(|letters| letters.chars().map(|letter| sizes[&letter]).collect_vec());
        let out = self.limited(self.shaped(x.ty.kind, self.accumulator(element), &c))?;
        let mut ins = [a, b]
            .map(|sizes| self.sized(x.ty.kind, element, &sizes))
            .to_vec();
        let mut op = op;
        if op == "matmul" && (element, out.element) == ("i8", "i32") && self.chance(0.5) {
            op = "quantized_matmul";
            ins.extend([self.scalar("i32"), self.scalar("i32")]);
        }
        let attributes = if op == "contract" {
            let map = |operand: &str| {
                projection(
                    letters.len(),
                    &operand
                        .chars()
                        .flat_map(|c| letters.iter().position(|&l| l == c))
                        .collect_vec(),
                )
            };
            format!("indexing_maps = [{}]", list(operands.map(map)))
        } else if op == "matmul" && element.starts_with('i') {
            self.maybe(0.4, "{cast = #linalg.type_fn<cast_unsigned>}")
        } else if strides.is_empty() {
            String::new()
        } else {
            format!(
                "{{strides = dense<{strides:?}> : tensor<{0}xi64>, dilations = dense<{dilations:?}> : tensor<{0}xi64>}}",
                strides.len()
            )
        };
        self.named(
            &format!("{op} {attributes}"),
            &ins,
            &self.destination(&out, &ins, true),
        );
        Some(())
    }

    fn accumulator(&self, element: Element) -> Element {
        match element {
            "i8" | "i16" => self.one_of(&[element, "i32", "i32"]),
            "f16" | "bf16" => self.one_of(&[element, "f32"]),
            "f32" => self.one_of(&["f32", "f32", "f32", "f64"]),
            _ => element,
        }
    }
}
