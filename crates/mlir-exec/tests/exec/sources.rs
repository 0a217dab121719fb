use mlir_core::Context;
use mlir_exec::{Compiler, ErrorKind, Program, Source, Stage};
use ndarray::{Array2, array};

use crate::support::*;

const NESTED: &str = r#"
    module @outer {
      func.func private @undefined()
      module @inner {
        memref.global "private" constant @five : memref<i32> = dense<5>
        func.func private @load() -> i32 {
          %global = memref.get_global @five : memref<i32>
          %v = memref.load %global[] : memref<i32>
          return %v : i32
        }
        func.func @f(%x: i32) -> i32 {
          %five = call @load() : () -> i32
          %r = arith.muli %x, %five : i32
          return %r : i32
        }
        func.func @other() { return }
      }
    }"#;

const ADD: &str = "
    func.func @f(%a: memref<?x?xf32>, %out: memref<?x?xf32>) {
      linalg.add ins(%a, %a : memref<?x?xf32>, memref<?x?xf32>) outs(%out : memref<?x?xf32>)
      return
    }";

fn try_compile<'a>(source: impl Into<Source<'a>>) -> mlir_exec::Result<Program> {
    unsafe { Compiler::new().compile(source) }
}

#[track_caller]
fn assert_adds(program: &Program) {
    let (f, a, mut out) = (
        program.kernel("f").unwrap(),
        Array2::from_shape_fn((5, 7), |(i, j)| (7 * i + j) as f32),
        Array2::<f32>::zeros((5, 7)),
    );
    f.call((&a, &mut out)).unwrap();
    assert_eq!(out, &a * 2.0);
    refused(
        f.call((&array![[1f32]], &mut out)),
        ErrorKind::Shape,
        &["1", "5"],
    );
}

#[test]
fn any_op_compiles_unchanged_and_is_outlived() {
    let mut ctx = Context::new();
    let module = ctx.parse_module(NESTED).unwrap();
    let outer = ctx.op(module).unwrap();
    let (before, inner) = (outer.to_string(), outer.lookup_symbol("inner").unwrap());
    let [nested, function, private] = [
        inner,
        inner.lookup_symbol("f").unwrap(),
        inner.lookup_symbol("load").unwrap(),
    ]
    .map(|op| try_compile(op).unwrap());
    let multiply = inner
        .descendants()
        .find(|op| op.name() == "arith.muli")
        .unwrap();
    refused(try_compile(multiply), ErrorKind::Compile, &["arith.muli"]);
    assert_eq!(outer.to_string(), before);
    drop(ctx);
    assert_eq!(Vec::from_iter(nested.kernel_names()), ["f", "other"]);
    assert_eq!(Vec::from_iter(function.kernel_names()), ["f"]);
    assert_eq!(
        private.kernel("load").unwrap().call_as::<i32>(()).unwrap(),
        5
    );
    for program in [try_compile(function.source()).unwrap(), nested, function] {
        assert_eq!(
            program.kernel("f").unwrap().call_as::<i32>((3,)).unwrap(),
            15
        );
    }
}

#[test]
fn files_compile_as_editors_save_them_and_errors_name_their_cause() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("my kernel.mlir");
    refused(try_compile(&path), ErrorKind::Io, &["my kernel.mlir"]);
    std::fs::write(
        &path,
        format!("\u{feff}// Café\r\n{}", ADD.replace('\n', "\r\n")),
    )
    .unwrap();
    assert_adds(&try_compile(&path).unwrap());
    let error = refused(
        try_compile(Source::named(
            "func.func @f() {\n  arith.nothing\n}",
            "bad.mlir",
        )),
        ErrorKind::Compile,
        &["bad.mlir:2:3"],
    );
    assert_eq!(error.ir_error().unwrap().diagnostics().len(), 1);
    let on_gpu = "func.func @f() -> index {\n %i = gpu.thread_id x\n return %i : index }";
    refused(
        try_compile(on_gpu),
        ErrorKind::Compile,
        &["'gpu.thread_id' was not lowered", ":2:"],
    );
    assert_eq!(try_compile("").unwrap().kernel_names().count(), 0);
    refused(
        unsafe { Compiler::new().max_vector_bits(64).compile(ADD) },
        ErrorKind::InvalidOption,
        &["64"],
    );
}

#[test]
fn a_users_pipeline_runs_first_and_may_lower_all_the_way() {
    let loops = Compiler::new()
        .optimize(false)
        .pipeline("func.func(convert-linalg-to-affine-loops)");
    assert!(
        String::from_utf8(loops.emit(ADD, Stage::Optimized).unwrap())
            .unwrap()
            .contains("scf.for")
    );
    assert_adds(&compile_with(loops, ADD));
    let whole = "builtin.module(convert-linalg-to-loops,convert-scf-to-cf,convert-to-llvm,reconcile-unrealized-casts)";
    assert_adds(&compile_with(Compiler::new().pipeline(whole), ADD));
    refused(
        unsafe { Compiler::new().pipeline("no-such-pass").compile(ADD) },
        ErrorKind::Compile,
        &["no-such-pass"],
    );
    let bare = compile_with(
        Compiler::new().pipeline("convert-func-to-llvm{use-bare-ptr-memref-call-conv}"),
        "func.func @f(%a: memref<2xf32>) { return }",
    );
    refused(
        bare.kernel("f"),
        ErrorKind::Unsupported,
        &["calling convention"],
    );
}

#[test]
fn a_pipeline_brings_in_a_higher_dialect() {
    let source = "
        func.func @f(%a: tensor<1x?x?xf32>, %b: tensor<1x?x?xf32>) -> tensor<1x?x?xf32> {
          %zero = \"tosa.const\"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
          %c = tosa.matmul %a, %b, %zero, %zero : (tensor<1x?x?xf32>, tensor<1x?x?xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x?x?xf32>
          return %c : tensor<1x?x?xf32>
        }";
    let f = compile_with(
        Compiler::new().pipeline("func.func(tosa-to-linalg-named,tosa-to-arith)"),
        source,
    )
    .kernel("f")
    .unwrap();
    let (row, column) = (array![[[1f32, 2.0]]], array![[[3f32], [4.0]]]);
    assert_eq!(
        f.call_as::<ndarray::Array3<f32>>((&row, &column)).unwrap(),
        array![[[11.0]]]
    );
    refused(f.call((&row, &row)), ErrorKind::Shape, &["is 2", "is 1"]);
}

#[test]
fn a_schedule_applies_whether_given_or_in_the_source() {
    let schedule = r#"
        module attributes {transform.with_named_sequence} {
          transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
            %add = transform.structured.match ops{["linalg.add"]} in %root : (!transform.any_op) -> !transform.any_op
            %tiled, %loop = transform.structured.tile_using_forall %add tile_sizes [2, 3] : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
            transform.yield
          }
        }"#;
    for (compiler, source) in [
        (Compiler::new().schedule(schedule), ADD.to_owned()),
        (Compiler::new(), format!("{ADD}{schedule}")),
    ] {
        assert!(
            String::from_utf8(
                compiler
                    .clone()
                    .optimize(false)
                    .emit(&source, Stage::Optimized)
                    .unwrap()
            )
            .unwrap()
            .contains("scf.forall")
        );
        assert_adds(&compile_with(compiler, &source));
    }
    refused(
        unsafe { Compiler::new().schedule("module {}").compile(ADD) },
        ErrorKind::Compile,
        &["__transform_main"],
    );
}

#[test]
fn external_functions_come_from_symbols_and_libraries() {
    extern "C" fn add_one(x: i32) -> i32 {
        x + 1
    }
    let source = "
        func.func private @triple(i32) -> i32
        func.func private @next(i32) -> i32
        func.func @f(%x: i32) -> i32 {
          %y = call @triple(%x) : (i32) -> i32
          %z = call @next(%y) : (i32) -> i32
          return %z : i32
        }";
    let folder = tempfile::tempdir().unwrap();
    cc(
        folder.path(),
        "int triple(int x) { return 3 * x; }",
        &["-shared", "-fPIC", "-o", "libtriple.so"],
    );
    let compiler = Compiler::new().symbol("next", add_one as *const _);
    refused(
        unsafe { compiler.compile(source) },
        ErrorKind::Link,
        &["`triple`"],
    );
    refused(
        unsafe {
            compiler
                .clone()
                .shared_lib(folder.path().join("source.c"))
                .compile(source)
        },
        ErrorKind::Link,
        &["source.c"],
    );
    let program = compile_with(
        compiler.shared_lib(folder.path().join("libtriple.so")),
        source,
    );
    assert_eq!(
        program.kernel("f").unwrap().call_as::<i32>((4,)).unwrap(),
        13
    );
}

#[test]
fn an_object_file_runs_without_this_crate() {
    let folder = tempfile::tempdir().unwrap();
    let source = std::fs::read_to_string(benchmark_kernel("matmul_f32")).unwrap();
    std::fs::write(
        folder.path().join("kernel.o"),
        Compiler::new().emit(&source, Stage::Object).unwrap(),
    )
    .unwrap();
    let main = "
        #define MATRIX(data, rows) data, data, 0L, rows, 200L, 200L, 1L
        #define TYPE float *, float *, long, long, long, long, long
        void kernel(TYPE, TYPE, TYPE);
        float a[40000], c[40000];
        int main(int count, char **_) {
          for (int i = 0; i < 40000; i++) a[i] = 0.5;
          kernel(MATRIX(a, 200L), MATRIX(a, 200L / count), MATRIX(c, 200L));
          return c[39999];
        }";
    cc(folder.path(), main, &["kernel.o", "-lm", "-o", "main"]);
    let run = |arguments: &[&str]| {
        std::process::Command::new(folder.path().join("main"))
            .current_dir(folder.path())
            .args(arguments)
            .output()
            .unwrap()
    };
    assert_eq!(run(&[]).status.code(), Some(50));
    let failed = run(&["halve"]);
    assert!(
        failed.status.code().is_none()
            && String::from_utf8_lossy(&failed.stdout).contains("needs equal sizes")
    );
}
