//! Libraries that are compiled ahead of time, for C and for Rust.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use mlir_exec::{Buffer, Compiler, ErrorKind};
use ndarray::{Array4, Ix2};

use crate::support::{in_own_process, kernel, refused};

/// How to build a program for one kind of processor, and run it.
struct Machine {
    compiler: Compiler,
    cc: &'static [&'static str],
    emulator: &'static [&'static str],
}

impl Machine {
    fn this() -> Self {
        Self {
            compiler: Compiler::new(),
            cc: &["cc", "-Wl,-rpath,$ORIGIN"],
            emulator: &["env"],
        }
    }

    fn arm() -> Self {
        Self {
            compiler: Compiler::new().target("aarch64-linux-gnu"),
            cc: &["aarch64-linux-gnu-gcc", "-Wl,-rpath,$ORIGIN"],
            emulator: &["qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu"],
        }
    }

    /// What the C program `host` prints. It is linked with `libraries`, which are in `folder`.
    fn run(&self, folder: &Path, host: &Path, libraries: &[&str]) -> String {
        let mut cc = Command::new(self.cc[0]);
        cc.current_dir(folder).args(&self.cc[1..]).arg(host);
        cc.args([
            "-std=c99",
            "-Wall",
            "-Wextra",
            "-pedantic",
            "-Werror",
            "-I.",
            "-Wl,--fatal-warnings",
        ]);
        output_of(cc.args(libraries).args(["-pthread", "-lm", "-ldl"]));
        output_of(
            Command::new(self.emulator[0])
                .args(&self.emulator[1..])
                .arg(folder.join("a.out")),
        )
    }

    fn passes_values(&self, libraries: [&str; 2]) {
        let folder = tempfile::tempdir().unwrap();
        for library in libraries {
            let source = in_crate("tests/exec/libraries/values.mlir");
            (self
                .compiler
                .write_library(source.as_path(), folder.path().join(library)))
            .unwrap();
        }
        let printed = self.run(
            folder.path(),
            &in_crate("tests/exec/libraries/values.c"),
            &libraries,
        );
        assert_eq!(printed, "414241");
    }

    fn runs_a_model(&self) {
        let (folder, model) = (tempfile::tempdir().unwrap(), classifier());
        self.compiler
            .write_library(model.as_str(), folder.path().join("libmodel.a"))
            .unwrap();
        let host = r#"#include <stdio.h>
            #include "model.h"
            int main(void) {
                static float image[2 * 12 * 12 * 16];
                for (int i = 0; i < 2 * 12 * 12 * 16; i++) image[i] = i % 7 - 3;
                DLTensor input = {image, {kDLCPU, 0}, 4, {kDLFloat, 32, 1}, (int64_t[]){2, 12, 12, 16}, 0, 0};
                DLManagedTensorVersioned *scores;
                if (model_classify(&input, &scores)) return fputs(model_last_error(), stderr), 1;
                for (int i = 0; i < 2 * 10; i++) printf("%.9g\n", ((float *)scores->dl_tensor.data)[i]);
            }
        "#;
        std::fs::write(folder.path().join("host.c"), host).unwrap();
        let printed = self.run(folder.path(), Path::new("host.c"), &["libmodel.a"]);
        let image = (0..2 * 12 * 12 * 16).map(|i| (i % 7 - 3) as f32).collect();
        let image = Array4::from_shape_vec((2, 12, 12, 16), image).unwrap();
        let expected: Buffer<f32, Ix2> = kernel(&model).call_as((&image,)).unwrap();
        assert_eq!(printed.lines().count(), expected.len());
        for (line, expected) in printed.lines().zip(expected.iter()) {
            assert!(
                (line.parse::<f32>().unwrap() - expected).abs() < 1e-5,
                "{line} is not {expected}"
            );
        }
    }
}

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let outcome = command
        .output()
        .unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    let complaints = String::from_utf8_lossy(&outcome.stderr);
    assert!(
        outcome.status.success(),
        "{command:?}: {}\n{complaints}",
        outcome.status
    );
    String::from_utf8(outcome.stdout).unwrap()
}

/// A convolution, an activation, pooling, a dense layer and a softmax, with weights too large for LLVM.
fn classifier() -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    let [filter, weights] = [3 * 3 * 16 * 32, 800 * 10].map(|count| {
        let bytes = (0..count).flat_map(|_| ((rng.f32() - 0.5) / 8.0).to_le_bytes());
        bytes.fold(String::new(), |mut text, byte| {
            (_ = write!(text, "{byte:02X}"), text).1
        })
    });
    format!(
        r#"!maps = tensor<2x10x10x32xf32>
        !pooled = tensor<2x5x5x32xf32>
        !scores = tensor<2x10xf32>
        func.func @classify(%image: tensor<2x12x12x16xf32>) -> !scores {{
          %filter = arith.constant dense<"0x{filter}"> : tensor<3x3x16x32xf32>
          %weights = arith.constant dense<"0x{weights}"> : tensor<800x10xf32>
          %no_maps = arith.constant dense<0.0> : !maps
          %lowest = arith.constant dense<-1.0> : !pooled
          %bias = arith.constant dense<0.5> : !scores
          %window = tensor.empty() : tensor<2x2xf32>
          %maps = linalg.conv_2d_nhwc_hwcf ins(%image, %filter : tensor<2x12x12x16xf32>, tensor<3x3x16x32xf32>)
              outs(%no_maps : !maps) -> !maps
          %active = math.tanh %maps : !maps
          %pooled = linalg.pooling_nhwc_max {{strides = dense<2> : tensor<2xi64>}}
              ins(%active, %window : !maps, tensor<2x2xf32>) outs(%lowest : !pooled) -> !pooled
          %flat = tensor.collapse_shape %pooled [[0], [1, 2, 3]] : !pooled into tensor<2x800xf32>
          %logits = linalg.matmul ins(%flat, %weights : tensor<2x800xf32>, tensor<800x10xf32>)
              outs(%bias : !scores) -> !scores
          %scores = linalg.softmax dimension(1) ins(%logits : !scores) outs(%bias : !scores) -> !scores
          return %scores : !scores
        }}"#
    )
}

const NOTHING: &str = "func.func @nothing() { return }";

#[test]
fn two_libraries_take_and_return_every_kind_of_value() {
    Machine::this().passes_values(["libfirst.a", "libsecond.a"]);
    Machine::this().passes_values(["libfirst.so", "libsecond.a"]);
}

#[test]
fn the_manuals_program_prints_what_it_says() {
    let page = std::fs::read_to_string(in_crate("../../docs/shipping.md")).unwrap();
    let block = |start: &str| {
        page.split(start)
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap()
    };
    let (folder, source) = (
        tempfile::tempdir().unwrap(),
        in_crate("../../examples/embedded/src/kernels.mlir"),
    );
    Compiler::new()
        .write_library(source.as_path(), folder.path().join("libdemo.so"))
        .unwrap();
    std::fs::write(folder.path().join("main.c"), block("```c\n")).unwrap();
    let printed = Machine::this().run(folder.path(), Path::new("main.c"), &["libdemo.so"]);
    assert_eq!(printed, block("$ ./a.out\n"));
}

#[test]
fn a_library_carries_its_weights() {
    Machine::this().runs_a_model();
}

#[test]
#[ignore = "needs qemu-aarch64-static and aarch64-linux-gnu-gcc"]
fn arm_libraries_run_under_qemu() {
    Machine::arm().passes_values(["libfirst.so", "libsecond.a"]);
    Machine::arm().runs_a_model();
}

#[test]
#[ignore = "needs qemu-aarch64-static and aarch64-linux-gnu-gcc"]
fn an_older_processor_gets_an_error_under_qemu() {
    let machine = Machine {
        emulator: &[
            "qemu-aarch64-static",
            "-L",
            "/usr/aarch64-linux-gnu",
            "-cpu",
            "cortex-a53",
        ],
        ..Machine::arm()
    };
    let folder = tempfile::tempdir().unwrap();
    let compiler = machine.compiler.clone().cpu("neoverse-n1");
    compiler
        .write_library(NOTHING, folder.path().join("libnew.a"))
        .unwrap();
    let host = "#include <stdio.h>\n#include \"new.h\"\nint main(void) { if (new_nothing()) puts(new_last_error()); }\n";
    std::fs::write(folder.path().join("host.c"), host).unwrap();
    let printed = machine.run(folder.path(), Path::new("host.c"), &["libnew.a"]);
    assert!(
        printed.contains("dotprod") && printed.contains("this processor lacks"),
        "{printed}"
    );
}

#[test]
fn what_cannot_be_a_library_is_refused_before_a_file_is_written() {
    use ErrorKind::{InvalidOption, Link, Unsupported};
    let folder = tempfile::tempdir().unwrap();
    let write = |compiler: Compiler, source: &str, file: &str| {
        compiler.write_library(source, folder.path().join(file))
    };
    let new = Compiler::new;
    refused(
        write(new(), NOTHING, "libx.dll"),
        InvalidOption,
        &["libNAME.so"],
    );
    refused(
        write(new(), NOTHING, "lib2\"x.a"),
        InvalidOption,
        &["start with a letter"],
    );
    refused(
        write(new().target("wasm32-wasi"), NOTHING, "libx.a"),
        InvalidOption,
        &["wasm32-wasi"],
    );
    for cpu in ["", "help", "pentium4", "neoverse-n1"] {
        let compiler = new().target("x86_64-linux-gnu").cpu(cpu);
        refused(
            write(compiler, NOTHING, "libx.a"),
            InvalidOption,
            &["x86-64-v3"],
        );
    }
    refused(
        write(new().callback("f", || ()), NOTHING, "libx.a"),
        InvalidOption,
        &["`f`"],
    );
    let clash = "func.func @a.b() { return } func.func @a_b() { return }";
    refused(write(new(), clash, "libx.a"), Link, &["@a.b", "x_a_b"]);
    refused(
        write(new(), "func.func @last_error() { return }", "libx.a"),
        Link,
        &["x_last_error"],
    );
    refused(
        write(new(), "func.func @f(%x: i7) { return }", "libx.a"),
        Unsupported,
        &["i7"],
    );
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    refused(
        unsafe { new().cpu("native").compile(NOTHING) },
        InvalidOption,
        &["`cpu`"],
    );
}

/// This test is the example's build script, since a real one would build the compiler a second time.
#[test]
fn the_embedded_example_needs_only_the_runtime() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("embedded");
    let (example, out) = (
        in_crate("../../examples/embedded/src"),
        folder.to_str().unwrap(),
    );
    in_own_process(
        &[("OUT_DIR", out), ("HOST", "same"), ("TARGET", "same")],
        || {
            std::fs::create_dir_all(&folder).unwrap();
            Compiler::new()
                .build_into_crate(example.join("kernels.mlir").as_path(), "kernels")
                .unwrap();
            let manifest = format!(
                r#"workspace = {{}}
            package = {{ name = "embedded", edition = "2024" }}
            bin = [{{ name = "embedded", path = {:?} }}]
            dependencies.mlir-runtime.path = {:?}
            profile.dev.debug = false"#,
                example.join("main.rs"),
                in_crate("../mlir-runtime"),
            );
            std::fs::write(folder.join("Cargo.toml"), manifest).unwrap();
            std::fs::copy(in_crate("../../Cargo.lock"), folder.join("Cargo.lock")).unwrap();
            let mut cargo = Command::new(env!("CARGO"));
            cargo
                .current_dir(&folder)
                .args(["rustc", "--offline", "--target-dir", "target"]);
            output_of(cargo.args(["--", "-Dwarnings", "-lstatic=kernels", "-L", out]));
            let printed = output_of(&mut Command::new(folder.join("target/debug/embedded")));
            assert!(printed.starts_with("3 squares: [1, 4, 9]\n"), "{printed}");
            assert!(printed.contains("kernels.mlir:16"), "{printed}");
        },
    );
}
