//! The machine that code is for, calls to and from C, libraries, and object files.

use std::path::Path;

use mlir_exec::{Compiler, ErrorKind, Stage};
use num_complex::Complex32;

use crate::support::*;

fn library(folder: &Path, name: &str, code: &str) -> std::path::PathBuf {
    cc(folder, code, &["-O2", "-shared", "-fPIC", "-o", name]);
    folder.join(name)
}

#[test]
fn the_layout_is_this_machines_and_another_is_refused() {
    let source = "module attributes {ATTRIBUTES} {
        func.func @offset() -> i64 {
          %null = llvm.mlir.zero : !llvm.ptr
          %field = llvm.getelementptr %null[0, 1] : (!llvm.ptr) -> !llvm.ptr, !llvm.struct<(i32, i64)>
          %offset = llvm.ptrtoint %field : !llvm.ptr to i64
          return %offset : i64
        }
      }";
    assert_eq!(
        kernel(&source.replace("ATTRIBUTES", ""))
            .call_as::<i64>(())
            .unwrap(),
        8
    );
    for (attribute, word) in [
        (r#"llvm.target_triple = "wasm32-unknown-unknown""#, "wasm32"),
        (r#"llvm.data_layout = "e-p:32:32""#, "layout"),
        ("dlti.dl_spec = #dlti.dl_spec<index = 32 : i64>", "layout"),
    ] {
        let outcome = unsafe { Compiler::new().compile(&source.replace("ATTRIBUTES", attribute)) };
        refused(outcome, ErrorKind::Compile, &[word]);
    }
}

#[test]
fn bad_inline_assembly_is_an_error() {
    let compile = |code: &str, constraints: &str| unsafe {
        Compiler::new().compile(&format!(
            r#"func.func @same(%x: i64) -> i64 {{
                 %y = llvm.inline_asm has_side_effects "{code}", "{constraints}" %x : (i64) -> i64
                 return %y : i64
               }}"#
        ))
    };
    for (code, constraints) in [
        ("", "r"),
        ("", "=r,,"),
        ("", "=r,0,r"),
        ("mov $9, $0", "=r,0"),
        ("nonsense", "=r,0"),
    ] {
        refused(compile(code, constraints), ErrorKind::Compile, &[]);
    }
    assert_eq!(
        compile("", "=r,0")
            .unwrap()
            .kernel("same")
            .unwrap()
            .call_as::<i64>((7_i64,))
            .unwrap(),
        7
    );
}

#[test]
fn calls_to_c_follow_its_conventions_and_reach_the_named_library() {
    let folder = tempfile::tempdir().unwrap();
    let source = "
        func.func private @whole(i1) -> i32
        func.func private @turn(complex<f32>) -> complex<f32>
        func.func private @sqrtf(f32) -> f32
        func.func @f(%n: i32, %z: complex<f32>, %x: f32) -> (i32, complex<f32>, f32) {
          %lowest = arith.trunci %n : i32 to i1
          %a = call @whole(%lowest) : (i1) -> i32
          %b = call @turn(%z) : (complex<f32>) -> complex<f32>
          %c = call @sqrtf(%x) : (f32) -> f32
          return %a, %b, %c : i32, complex<f32>, f32
        }";
    let helper = library(
        folder.path(),
        "libhelper.so",
        "float helper(void) { return 100; }",
    );
    for version in [1.0, 2.0] {
        let code = format!(
            "#include <complex.h>
             float helper(void);
             int whole(int bit) {{ return bit; }}
             float complex turn(float complex z) {{ return CMPLXF(-cimagf(z), crealf(z)); }}
             float sqrtf(float x) {{ return x + helper() * {version:?}f; }}"
        );
        let compiler = Compiler::new().shared_lib(&helper).shared_lib(library(
            folder.path(),
            "libown.so",
            &code,
        ));
        let f = compile_with(compiler, source).kernel("f").unwrap();
        let found: (i32, Complex32, f32) =
            f.call_as((7, Complex32::new(1.0, 2.0), 4.0_f32)).unwrap();
        assert_eq!(found, (1, Complex32::new(-2.0, 1.0), 4.0 + 100.0 * version));
    }
}

#[test]
fn objects_export_only_their_own_functions_and_free_their_temporaries() {
    let folder = tempfile::tempdir().unwrap();
    for (name, op) in [("twice", "addf"), ("square", "mulf")] {
        let source = format!(
            "func.func private @step(%x: tensor<64xf32>) -> tensor<64xf32> attributes {{no_inline}} {{
               %y = arith.{op} %x, %x : tensor<64xf32>
               return %y : tensor<64xf32>
             }}
             func.func @{name}(%z: complex<f32>) -> f32 {{
               %c0 = arith.constant 0 : index
               %re = complex.im %z : complex<f32>
               %x = tensor.splat %re : tensor<64xf32>
               %y = call @step(%x) : (tensor<64xf32>) -> tensor<64xf32>
               %first = tensor.extract %y[%c0] : tensor<64xf32>
               return %first : f32
             }}"
        );
        let object = format!("{name}.o");
        std::fs::write(
            folder.path().join(&object),
            Compiler::new().emit(&source, Stage::Object).unwrap(),
        )
        .unwrap();
        cc(
            folder.path(),
            "",
            &[&object, "-shared", "-o", &format!("lib{name}.so")],
        );
    }
    let host = "#include <complex.h>
        #include <malloc.h>
        float twice(float complex), square(float complex);
        int main(void) {
          if (twice(3 * I) != 6 || square(3 * I) != 9) return 1;
          size_t before = mallinfo2().uordblks;
          for (int i = 0; i < 10000; i++) twice(I);
          return mallinfo2().uordblks > before + 10000 ? 2 : 0;
        }";
    for linked in [
        &["twice.o", "square.o"][..],
        &["-L.", "-ltwice", "-lsquare", "-Wl,-rpath,$ORIGIN"],
    ] {
        cc(folder.path(), host, &[linked, &["-o", "host"]].concat());
        assert_eq!(
            std::process::Command::new(folder.path().join("host"))
                .status()
                .unwrap()
                .code(),
            Some(0)
        );
    }
}

#[test]
fn other_users_of_llvm_sys_can_register_targets() {
    // Registering is not safe beside other threads that compile.
    in_own_process(&[], || {
        assert_eq!(
            unsafe { llvm_sys::target::LLVM_InitializeNativeTarget() },
            0
        );
        compile("func.func @nothing() { return }");
    });
}
