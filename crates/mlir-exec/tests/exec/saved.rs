use std::path::Path;

use mlir_exec::{Buffer, Compiler, ErrorKind, Program};
use ndarray::{Array1, Array2, Ix1};

use crate::support::{benchmark_kernel, compile, compile_with, in_own_process, refused};

const COUNTER: &str = r#"
memref.global "private" @count : memref<i64> = dense<3>
func.func private @step() -> i64
func.func @next() -> i64 {
  %cell = memref.get_global @count : memref<i64>
  %old = memref.load %cell[] : memref<i64>
  %step = call @step() : () -> i64
  %new = arith.addi %old, %step : i64
  memref.store %new, %cell[] : memref<i64>
  return %new : i64
}
func.func @pick(%a: memref<?xf32>, %i: index) -> f32 {
  %x = memref.load %a[%i] : memref<?xf32>
  return %x : f32
}"#;

fn stepping(step: i64) -> Compiler {
    Compiler::new().callback("step", move || step)
}

fn next(program: &Program) -> i64 {
    program.kernel("next").unwrap().call_as(()).unwrap()
}

pub fn was_compiled(program: &Program) -> bool {
    program
        .timings()
        .stages()
        .iter()
        .any(|stage| stage.0 == "engine")
}

#[test]
fn a_loaded_kernel_needs_no_compilation_and_is_checked() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("größe 1.mlirp");
    let source = std::fs::read_to_string(benchmark_kernel("matmul_f32")).unwrap();
    let program = compile_with(Compiler::new().max_vector_bits(256), &source);
    program.save(&path).unwrap();
    let loaded = unsafe { Program::load(&path) }.unwrap();
    assert!(was_compiled(&program) && !was_compiled(&loaded));
    assert_eq!(loaded.source(), source.as_bytes());
    assert_eq!(loaded.explain().to_string(), program.explain().to_string());
    let kernel = loaded.kernel("kernel").unwrap();
    for (m, k, n) in [(200, 150, 130), (1, 70, 9), (50, 3, 3)] {
        let a = Array2::from_shape_fn((m, k), |(i, j)| ((i + 2 * j) % 5) as f32);
        let b = Array2::from_shape_fn((k, n), |(i, j)| ((3 * i + j) % 7) as f32);
        let mut c = Array2::<f32>::ones((m, n));
        kernel.call((&a, &b, &mut c)).unwrap();
        assert_eq!(c, a.dot(&b));
        refused(kernel.call((&a, &a, &mut c)), ErrorKind::Shape, &["7:3"]);
    }
}

#[test]
fn variables_are_saved_and_callbacks_are_the_loaders() {
    let program = compile_with(stepping(1), COUNTER);
    assert_eq!(next(&program), 4);
    let bytes = program.to_bytes().unwrap();
    // Polling makes other code, as another processor would.
    for (compiler, compiles) in [
        (stepping(10), false),
        (stepping(10).interrupt_check(|| Ok(())), true),
    ] {
        let loaded = unsafe { compiler.load_bytes(&bytes) }.unwrap();
        assert_eq!((next(&loaded), was_compiled(&loaded)), (14, compiles));
    }
    assert_eq!(next(&program), 5);
    refused(
        unsafe { Compiler::new().load_bytes(&bytes) },
        ErrorKind::Link,
        &["`step`"],
    );
}

#[test]
fn a_changed_global_of_the_llvm_dialect_is_not_lost() {
    let program = compile(
        "llvm.mlir.global internal @level(0 : i64) : i64
        func.func @swap(%new: i64) -> i64 {
          %cell = llvm.mlir.addressof @level : !llvm.ptr
          %old = llvm.load %cell : !llvm.ptr -> i64
          llvm.store %new, %cell : i64, !llvm.ptr
          return %old : i64
        }",
    );
    program.to_bytes().unwrap();
    program.kernel("swap").unwrap().call((7_i64,)).unwrap();
    refused(program.to_bytes(), ErrorKind::Unsupported, &["would lose"]);
}

/// A release wrote this file. Never write it anew: add one for a new version.
#[test]
fn version_1_stays_readable_and_every_damage_is_refused() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/saved/version_1.mlirp");
    let program = unsafe { stepping(2).load(&path) }.unwrap();
    assert_eq!(next(&program), 6);
    let outside = program
        .kernel("pick")
        .unwrap()
        .call((&Array1::<f32>::zeros(2), 2_usize));
    refused(outside, ErrorKind::Kernel, &["counter.mlir:13"]);

    let bytes = std::fs::read(&path).unwrap();
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1;
        for damaged in [&flipped, &bytes[..at]] {
            refused(
                unsafe { stepping(2).load_bytes(damaged) },
                ErrorKind::Io,
                &["saved program"],
            );
        }
    }
    refused(
        unsafe { Program::load("no such file") },
        ErrorKind::Io,
        &["no such file"],
    );
}

/// A function that adds `count` weights to its argument, and those weights.
fn with_weights(count: usize, upper_case: bool) -> (String, Array1<i32>) {
    let weights: Array1<i32> = (0..count as i32)
        .map(|index| (index - 40).max(0).wrapping_mul(77_773))
        .collect();
    let bytes: Vec<_> = weights
        .iter()
        .flat_map(|weight| weight.to_le_bytes())
        .collect();
    let digits = if upper_case {
        const_hex::encode_upper(bytes)
    } else {
        const_hex::encode(bytes)
    };
    let ty = format!("tensor<{count}xi32>");
    let source = format!(
        "func.func @shift(%x: {ty}) -> {ty} {{
          %w = arith.constant dense<\"0x{digits}\"> : {ty}
          %y = arith.addi %x, %w : {ty}
          return %y : {ty}
        }}"
    );
    (source, weights)
}

fn to_bytecode(text: &str) -> Vec<u8> {
    let mut ctx = mlir_core::Context::new();
    let module = ctx.parse_module(text).unwrap();
    ctx.op(module).unwrap().to_bytecode().unwrap()
}

#[test]
fn weights_are_saved_once_and_the_source_stays_whole() {
    let ((upper, weights), lower) = (with_weights(100_000, true), with_weights(100_000, false).0);
    for source in [to_bytecode(&upper), upper.into_bytes(), lower.into_bytes()] {
        let program = unsafe { Compiler::new().compile(&source) }.unwrap();
        let bytes = program.to_bytes().unwrap();
        assert!(bytes.len() < source.len() + 50_000, "{} bytes", bytes.len());
        for program in [
            program,
            unsafe { Compiler::new().load_bytes(&bytes) }.unwrap(),
        ] {
            assert!(program.source() == source);
            let sums: Buffer<i32, Ix1> = program
                .kernel("shift")
                .unwrap()
                .call_as((&Array1::<i32>::zeros(100_000),))
                .unwrap();
            assert_eq!(sums.view(), weights);
        }
    }
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn programs_hold_their_weights_once() {
    in_own_process(&[], || {
        let source = to_bytecode(&with_weights(2_500_000, true).0);
        let compile = || unsafe { Compiler::new().compile(&source) }.unwrap();
        let resident = || {
            unsafe { libc::malloc_trim(0) };
            let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
            pages.split(' ').nth(1).unwrap().parse::<i64>().unwrap() / 256
        };
        let (_first, before) = (compile(), resident());
        let _programs: Vec<_> = (0..10).map(|_| compile()).collect();
        let megabytes = resident() - before;
        assert!(
            (50..140).contains(&megabytes),
            "ten programs of 10 MB took {megabytes} MB"
        );
    });
}

#[test]
fn weights_that_resemble_each_other_keep_their_values() {
    let blob =
        |count: usize, last: &str| format!("0x04000000{}{last}", "00000000".repeat(count - 1));
    let source = format!(
        r#"func.func @get() -> (tensor<4096xi32>, tensor<65536xi32>, tensor<8192xi32>) {{
          %a = arith.constant dense_resource<a> : tensor<4096xi32>
          %b = arith.constant dense_resource<b> : tensor<65536xi32>
          %c = arith.constant dense_resource<c> : tensor<8192xi32>
          return %a, %b, %c : tensor<4096xi32>, tensor<65536xi32>, tensor<8192xi32>
        }}
        {{-# dialect_resources: {{builtin: {{b: "{}", a: "{}", c: "{}"}}}} #-}}"#,
        blob(65536, "07000000"),
        blob(4096, "00000000"),
        blob(8192, "07000000"),
    );
    let loaded =
        unsafe { Compiler::new().load_bytes(compile(&source).to_bytes().unwrap()) }.unwrap();
    type Row = Buffer<i32, Ix1>;
    let (a, b, c): (Row, Row, Row) = loaded.kernel("get").unwrap().call_as(()).unwrap();
    assert_eq!(
        [a.sum(), b.sum(), b[65535], c.sum(), c[8191]],
        [0, 7, 7, 7, 7]
    );
    assert!(loaded.source() == source.as_bytes());
}

#[test]
fn saving_again_keeps_a_files_mode_and_a_constructor_undoes_no_saved_value() {
    use std::os::unix::fs::PermissionsExt;
    let source = COUNTER.to_owned()
        + r#"llvm.mlir.global_ctors ctors = [@start], priorities = [0 : i32], data = [#llvm.zero]
        llvm.func @start() {
          %cell = memref.get_global @count : memref<i64>
          %first = arith.constant 100 : i64
          memref.store %first, %cell[] : memref<i64>
          llvm.return
        }"#;
    let (program, file) = (
        compile_with(stepping(1), &source),
        tempfile::NamedTempFile::new().unwrap(),
    );
    assert_eq!(next(&program), 101);
    program.save(&file).unwrap();
    assert_eq!(next(&unsafe { stepping(1).load(&file) }.unwrap()), 102);
    assert_eq!(
        file.path().metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
}
