//! What the high-level dialects do at a program's edges. `ops` has the results of single ops.

use mlir_exec::{Buffer, Compiler, ErrorKind};
use ndarray::{Ix1, Ix2, array};

use crate::support::*;

#[test]
fn the_functions_of_ml_program_are_kernels() {
    let program = compile(
        "ml_program.global private mutable @sum(1 : i32) : i32
        ml_program.subgraph @add(%x: i32) -> i32 {
          %done = ml_program.global_store_graph @sum = %new ordering(%read -> !ml_program.token) : i32
          %new = arith.addi %old, %x : i32
          %old, %read = ml_program.global_load_graph @sum ordering(%start -> !ml_program.token) : i32
          %start = ml_program.token
          ml_program.output %old : i32
        }
        ml_program.func @read() -> i32 {
          %sum = ml_program.global_load @sum : i32
          ml_program.return %sum : i32
        }",
    );
    assert_eq!(
        program.kernel("add").unwrap().call_as::<i32>((5,)).unwrap(),
        1
    );
    assert_eq!(
        program.kernel("read").unwrap().call_as::<i32>(()).unwrap(),
        6
    );
}

#[test]
fn a_quantized_tensor_is_passed_as_its_integers() {
    let f = kernel(
        "!q = tensor<?x!quant.uniform<u8:f32, 0.5:128>>
        func.func @f(%q: !q) -> tensor<?xf32> {
          %real = quant.dcast %q : !q to tensor<?xf32>
          return %real : tensor<?xf32>
        }",
    );
    assert_eq!(
        f.call_as::<Buffer<f32, Ix1>>((&array![0_u8, 255],))
            .unwrap(),
        array![-64.0, 63.5]
    );
}

#[test]
fn tosa_has_the_checks_and_the_optimizer_of_linalg() {
    let source = "
        func.func @f(%a: tensor<1x?x?xf32>, %b: tensor<1x?x?xf32>) -> tensor<1x?x?xf32> {
          %zero = \"tosa.const\"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
          %c = tosa.matmul %a, %b, %zero, %zero : (tensor<1x?x?xf32>, tensor<1x?x?xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x?x?xf32>
          return %c : tensor<1x?x?xf32>
        }";
    let report = Compiler::new().explain(source).unwrap().to_string();
    assert!(report.contains("register tile"), "{report}");
    let f = Compiler::new()
        .compile_safe(source)
        .unwrap()
        .kernel("f")
        .unwrap();
    let row = array![[[1.0_f32, 2.0]]];
    refused(
        f.call((&row, &row)),
        ErrorKind::Shape,
        &["equal sizes", "tosa.matmul"],
    );
}

#[test]
fn sparse_tensors_are_read_from_files_and_written_to_them() {
    let folder = tempfile::tempdir().unwrap();
    let [input, output] = ["in", "out"].map(|name| folder.path().join(name));
    let f = kernel(&format!(
        "!s = tensor<2x?xf64, #sparse_tensor.encoding<{{map = (i, j) -> (j : dense, i : compressed)}}>>
        llvm.mlir.global private constant @in(\"{}\\00\")
        llvm.mlir.global private constant @out(\"{}\\00\")
        func.func @f() -> tensor<2x?xf64> {{
          %in = llvm.mlir.addressof @in : !llvm.ptr
          %out = llvm.mlir.addressof @out : !llvm.ptr
          %s = sparse_tensor.new %in : !llvm.ptr to !s
          sparse_tensor.out %s, %out : !s, !llvm.ptr
          %dense = sparse_tensor.convert %s : !s to tensor<2x?xf64>
          return %dense : tensor<2x?xf64>
        }}",
        input.display(),
        output.display()
    ));
    let read = |text: &str| {
        std::fs::write(&input, text).unwrap();
        f.call_as::<Buffer<f64, Ix2>>(())
    };
    refused(f.call(()), ErrorKind::Io, &["cannot read a sparse tensor"]);
    let market = |rest: &str| read(&format!("%%MatrixMarket matrix coordinate {rest}"));
    let general = array![[0.0, 0.0, 1.5], [-2.0, 0.0, 0.0]];
    assert_eq!(
        market("real general\n% a remark\n2 3 2\n1 3 1.5\n2 1 -2\n").unwrap(),
        general
    );
    let written = std::fs::read_to_string(&output).unwrap();
    assert_eq!(
        written,
        "# extended FROSTT format\n2 2\n2 3\n2 1 -2\n1 3 1.5\n"
    );
    assert_eq!(read(&written).unwrap(), general);
    assert_eq!(
        market("pattern symmetric\n2 2 2\n1 1\n2 1\n").unwrap(),
        array![[1.0, 1.0], [1.0, 0.0]]
    );
    for (rest, words) in [
        ("real general\n3 3 0\n", "do not fit"),
        ("real general\n2 2 1\n2 3 1\n", "within its sizes"),
        ("real general\n2 2 2\n1 1 1\n", "1 of its 2 entries"),
        ("complex general\n2 2 1\n1 1 1 1\n", "does not fit"),
    ] {
        refused(market(rest), ErrorKind::Io, &[words]);
    }
}

#[test]
fn arrays_are_compared_by_the_runner_utility() {
    let f = kernel(
        "func.func private @verifyMemRefF32(memref<*xf32>, memref<*xf32>) -> i64 attributes {llvm.emit_c_interface}
        func.func @f(%a: memref<*xf32>, %b: memref<*xf32>) -> i64 {
          %count = func.call @verifyMemRefF32(%a, %b) : (memref<*xf32>, memref<*xf32>) -> i64
          return %count : i64
        }",
    );
    let a = array![1.0_f32, 2.0, 3.0];
    let count = |b: ndarray::Array1<f32>| f.call_as::<i64>((&a, &b)).unwrap();
    assert_eq!(
        [count(array![1.0, 2.1, f32::NAN]), count(array![1.0])],
        [2, -1]
    );
}

#[cfg(feature = "cli")]
#[test]
fn a_partly_written_output_keeps_its_elements_beside_a_sparse_tensor() {
    let source = "!s = tensor<2xf32, #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>>
        func.func @f(%a: tensor<2xf32>, %out: tensor<4xf32>) -> (tensor<4xf32>, index) {
          %s = sparse_tensor.convert %a : tensor<2xf32> to !s
          %count = sparse_tensor.number_of_entries %s : !s
          %even = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (2 * i)>], iterator_types = [\"parallel\"]}
            ins(%a : tensor<2xf32>) outs(%out : tensor<4xf32>) { ^bb0(%x: f32, %old: f32): linalg.yield %x : f32 } -> tensor<4xf32>
          return %even, %count : tensor<4xf32>, index
        }";
    let (f, out) = (
        compile(source).kernel("f").unwrap(),
        ndarray::Array1::from_elem(4, 5_f32),
    );
    let results: (ndarray::Array1<f32>, usize) =
        f.call_as((&ndarray::array![1_f32, 0.0], &out)).unwrap();
    assert_eq!(results, (ndarray::array![1.0, 5.0, 0.0, 5.0], 1));
}

#[test]
fn a_sparse_tensor_is_printed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let source = "!s = tensor<4xf32, #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>>
        func.func @f() {
          %dense = arith.constant sparse<[[1], [3]], [5.0, 7.0]> : tensor<4xf32>
          %s = sparse_tensor.convert %dense : tensor<4xf32> to !s
          sparse_tensor.print %s : !s
          return
        }";
    std::fs::write(&file, source).unwrap();
    let mut run = std::process::Command::new(env!("CARGO_BIN_EXE_mlir-run"));
    let output = run
        .env("MLIR_CACHE_MB", "0")
        .arg(file.path())
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        text.contains("crd[0] : ( 1, 3 )") && text.contains("values : ( 5, 7 )"),
        "{output:?}"
    );
}
