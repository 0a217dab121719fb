//! Whole graphs of tensor ops: random ones beside the interpreter, and what particular rewrites promise.

mod layers;
mod network;

use mlir_exec::{Argument, Compiler, DynValue, Program};
use mlir_interpreter::{Array, Number, Reductions, Value};
use ndarray::{ArrayD, s};
use network::{MULTIPLY_ADD, Network, Tensor, Window, loops};

use crate::support::{compile, compile_with};

/// The interpreter takes too long over more iterations, so the unoptimized program stands in for it.
const MOST_INTERPRETED: i64 = 150_000;

fn call(program: &Program, arguments: &[ArrayD<f32>]) -> Vec<ArrayD<f32>> {
    let results = program
        .kernel("main")
        .unwrap()
        .call(Vec::from_iter(arguments.iter().map(Argument::from)));
    let array = |result: DynValue| result.into_typed().unwrap();
    results.unwrap().into_iter().map(array).collect()
}

fn interpret(source: &str, arguments: &[ArrayD<f32>]) -> Vec<ArrayD<f32>> {
    let mut ctx = mlir_core::Context::new();
    let module = ctx.parse_module(source).unwrap();
    let value = |array: &ArrayD<f32>| {
        Array::new(
            array.shape(),
            array.iter().map(|&x| Number::from(f64::from(x))),
        )
        .into()
    };
    let function = ctx.op(module).unwrap().lookup_symbol("main").unwrap();
    let results = mlir_interpreter::run(
        function,
        &Vec::<Value>::from_iter(arguments.iter().map(value)),
        Reductions::InOrder,
    );
    let float = |number| match number {
        Number::Float(float) => float.value as f32,
        other => panic!("{other} is not a float"),
    };
    let array = |value: Value| {
        ArrayD::from_shape_vec(
            value.shape(),
            value.numbers().into_iter().map(float).collect(),
        )
        .unwrap()
    };
    results.unwrap().into_iter().map(array).collect()
}

fn unoptimized(source: &str, arguments: &[ArrayD<f32>]) -> Vec<ArrayD<f32>> {
    call(
        &compile_with(Compiler::new().optimize(false), source),
        arguments,
    )
}

fn is_close(actual: &ArrayD<f32>, expected: &ArrayD<f32>) -> bool {
    let scale = expected.fold(1f32, |most, x| most.max(x.abs()));
    actual.shape() == expected.shape()
        && (actual.iter().zip(expected)).all(|(a, b)| (a - b).abs() <= 1e-4 * scale)
}

/// `MLIR_JUDGE_SEEDS=1000..2000` tries other graphs.
#[test]
fn random_graphs_agree_with_the_interpreter() {
    let seeds = std::env::var("MLIR_JUDGE_SEEDS").unwrap_or("0..60".into());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse::<u64>().unwrap() {
        let mut network = Network::new(seed);
        let source = network.random(if seed % 4 == 0 { 4 } else { 1 });
        let _case = Case(seed, &source);
        let reference = if network.work > MOST_INTERPRETED {
            unoptimized
        } else {
            interpret
        };
        let expected = reference(&source, &network.arguments);
        let compiler = Compiler::new()
            .max_vector_bits([512, 512, 256, 512, 128][seed as usize % 5])
            .strict(seed % 7 == 0);
        let program = compile_with(compiler, &source);

        let actual = call(&program, &network.arguments);
        assert_eq!(actual.len(), expected.len());
        for (actual, expected) in actual.iter().zip(&expected) {
            assert!(
                is_close(actual, expected),
                "{actual:.4}\nis not\n{expected:.4}"
            );
        }
    }
}

/// Shows its graph if the test fails.
struct Case<'a>(u64, &'a str);

impl Drop for Case<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let lines = self.1.lines().map(|line| {
                line.split('"')
                    .filter(|part| !part.starts_with("0x"))
                    .collect::<String>()
            });
            eprintln!(
                "the graph of seed {}:\n{}",
                self.0,
                Vec::from_iter(lines).join("\n")
            );
        }
    }
}

/// A 3×3 convolution with constant weights, a bias and a padded result, and its input.
fn convolution(shape: [i64; 4]) -> (String, Vec<ArrayD<f32>>) {
    let mut network = Network::new(1);
    let (image, weights) = (
        network.argument(&shape, 1.0),
        network.constant(&[3, 3, shape[3], shape[3]], "f32", 0.1),
    );
    let window = Window {
        size: 3,
        stride: 1,
        channels_last: true,
    };
    let (sums, bias) = (
        network.convolve(&image, &weights, window),
        network.constant(&shape[3..], "f32", 1.0),
    );
    let biased = network.map(&[&sums, &bias], "f32", "%y = arith.addf %x0, %x1 : f32");
    let result = network.pad(&biased, &[[0, 0], [1, 2], [1, 0], [0, 0]], "7.0");
    (network.finish(&[result]), network.arguments)
}

#[test]
fn winograd_keeps_large_and_infinite_inputs_to_their_own_windows() {
    for (shape, words) in [
        ([1, 56, 56, 32], "4x4 outputs"),
        ([-2, 28, 28, 64], "4x4 outputs"),
        ([1, 28, 28, 128], "4x4 outputs"),
        ([1, 14, 14, 128], "2x2 outputs"),
    ] {
        let (source, mut arguments) = convolution(shape);
        let (program, reference) = (
            compile(&source),
            compile_with(Compiler::new().strict(true), &source),
        );
        assert!(
            program.explain().to_string().contains(words),
            "{}",
            program.explain()
        );
        for odd in [0.5, 1e30, f32::INFINITY, f32::NAN] {
            arguments[0].slice_mut(s![0, 5, 6, 7]).fill(odd);
            let [actual, expected] =
                [&program, &reference].map(|program| call(program, &arguments).remove(0));
            for (a, b) in actual.iter().zip(&expected) {
                assert!(
                    a == b
                        || (a - b).abs() <= 1e-4 * b.abs().max(1.0)
                        || (a.is_nan() && b.is_nan()),
                    "{a} is not {b} beside {odd}"
                );
            }
        }
    }
}

#[test]
fn weights_that_are_not_finite_reach_the_zeros_that_a_rewrite_would_skip() {
    type Layer = fn(&mut Network, &Tensor, &[Tensor]) -> Option<Tensor>;
    for layer in [layers::spread as Layer, layers::dequantized] {
        let mut has_nan = false;
        for seed in 0..6 {
            let mut net = Network::new(seed);
            net.first_weight = Some([f32::INFINITY, f32::NAN][seed as usize % 2]);
            let image = net.argument(&[1, 8, 8, 8], 1.0);
            let result = layer(&mut net, &image, &[]).unwrap();
            let source = net.finish(&[result]);
            for argument in net
                .arguments
                .iter_mut()
                .skip(1)
                .filter(|argument| argument.shape()[0] > 1)
            {
                *argument.first_mut().unwrap() = f32::INFINITY;
            }
            let [actual, expected] = [
                call(&compile(&source), &net.arguments),
                unoptimized(&source, &net.arguments),
            ]
            .map(|results| results[0].map(|x| (x.is_nan(), x.is_finite())));
            has_nan |= expected.iter().any(|&(is_nan, _)| is_nan);
            assert_eq!(actual, expected, "{source}");
        }
        assert!(has_nan);
    }
}

fn assert_runs_in_bands(source: &str, arguments: &[ArrayD<f32>]) {
    let program = compile(source);
    let explained = program.explain().to_string();
    assert!(explained.contains("run on each band"), "{explained}");
    assert!(is_close(
        &call(&program, arguments)[0],
        &unoptimized(source, arguments)[0]
    ));
}

#[test]
fn an_inverted_bottleneck_runs_in_bands() {
    let window = |size, stride, channels_last| Window {
        size,
        stride,
        channels_last,
    };
    for (shape, middle, is_projected) in [
        ([1, 16, 96, 90], window(3, 1, false), true),
        ([-2, 96, 51, 16], window(5, 2, true), true),
        ([1, 16, 96, 90], window(3, 2, false), false),
    ] {
        let mut net = Network::new(2);
        let (input, narrow) = (
            net.argument(&shape, 1.0),
            window(1, 1, middle.channels_last),
        );
        let image = net.map(&[&input], "f32", "%y = math.tanh %x0 : f32");
        let weights =
            [[1, 1, 16, 80], [1, 1, 80, 24]].map(|shape| net.constant(&shape, "f32", 0.3));
        let sums = net.convolve(&image, &weights[0], narrow);
        let wide = net.map(&[&sums], "f32", "%y = math.tanh %x0 : f32");
        let (padded, read, shape, written) = net.slide(&wide, middle, 80, "d3");
        let (taps, out) = (
            net.constant(&[80, middle.size, middle.size], "f32", 0.3),
            net.fill(&shape, "f32", "0.0"),
        );
        let filtered = net.generic(
            6,
            &[(&padded, read), (&taps, loops([3, 4, 5])), (&out, written)],
            MULTIPLY_ADD,
        );
        let projected = net.convolve(&filtered, &weights[1], narrow);
        let other = (!is_projected).then(|| net.convolve(&filtered, &weights[1], narrow));
        let other = other.map(|other| {
            net.map(
                &[&other, &projected],
                "f32",
                "%y = arith.mulf %x0, %x1 : f32",
            )
        });
        let source = net.finish(&[other.unwrap_or(projected)]);
        assert_runs_in_bands(&source, &net.arguments);
    }
}

#[test]
fn attention_runs_by_head_or_by_bands_of_rows() {
    for shape in [&[-3, 4, 40, 24][..], &[2, 256, 16], &[384, 32]] {
        let mut net = Network::new(3);
        let x = net.argument(shape, 1.0);
        let scores = layers::attend(&mut net, &x, &[]).unwrap();
        let scores = net.map(&[&scores], "f32", "%y = math.tanh %x0 : f32");
        let result = layers::weigh(&mut net, &scores, &x);
        let source = net.finish(&[result]);
        assert_runs_in_bands(&source, &net.arguments);
    }
}

#[test]
fn packed_and_folded_weights_survive_saving() {
    for shape in [[1, 3, 3, 20], [1, 14, 14, 128]] {
        let (source, arguments) = convolution(shape);
        let program = compile(&source);
        assert!(program.explain().to_string().contains("packed once"));
        assert!(!program.has_variables());
        assert_eq!(program.source(), source.as_bytes());
        let loaded = unsafe { Compiler::new().load_bytes(program.to_bytes().unwrap()) }.unwrap();
        assert_eq!(call(&loaded, &arguments), call(&program, &arguments));
    }
}

#[test]
fn large_literals_mean_the_same_however_they_are_spelled_or_used() {
    let numbers = ArrayD::from_shape_fn(vec![9000], |at| at[0] as f32 + 0.3);
    let digits =
        const_hex::encode_upper(Vec::from_iter(numbers.iter().flat_map(|x| x.to_le_bytes())));
    let source = |digits: &str, more: &str| {
        format!(
            "func.func @main() -> tensor<9000xf32> {more} {{
               %c = arith.constant dense<\"0x{digits}\"> : tensor<9000xf32>
               return %c : tensor<9000xf32>
             }}"
        )
    };
    let (upper, lower) = digits.split_at(40_000);
    for source in [
        source(&digits, ""),
        source(&format!("{upper}{}", lower.to_lowercase()), ""),
        source(
            &digits,
            &format!("attributes {{other = dense<\"0x{digits}\"> : tensor<9000xi32>}}"),
        ),
        source(&digits, &format!("// dense<\"0x{digits}\">\n")),
    ] {
        let program = compile(&source);
        assert_eq!(call(&program, &[]), std::slice::from_ref(&numbers));
        assert_eq!(program.source(), source.as_bytes());
    }
    let outcome = unsafe { Compiler::new().compile(&source(&format!("{digits}00000000"), "")) };
    assert!(
        outcome
            .unwrap_err()
            .to_string()
            .contains("hex data size is invalid")
    );
}
