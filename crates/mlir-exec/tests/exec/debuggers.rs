//! What debuggers and profilers are told.

use std::path::Path;
use std::process::{Command, Stdio};

use mlir_exec::mlir_core::{Context, Location};
use mlir_exec::{Compiler, Stage};

use crate::support::{cc, compile, in_own_process};

const SOURCE: &str = "func.func private @raise(i32) -> i32
    func.func @layer(%a: memref<?x?xf32>, %b: memref<?x?xf32>) {
      linalg.exp ins(%a : memref<?x?xf32>) outs(%b : memref<?x?xf32>)
      %ignored_by_default = arith.constant 28 : i32
      %status = call @raise(%ignored_by_default) : (i32) -> i32
      return
    }";

/// The stack at the kernel of line 3, and at the call in line 5.
#[track_caller]
fn gdb_shows_the_source(folder: &Path, command: &[&str]) {
    let mut gdb = Command::new("gdb");
    gdb.current_dir(folder)
        .args(["-nx", "-batch"])
        .env("RAYON_NUM_THREADS", "1");
    let steps = "set breakpoint pending on;handle SIGWINCH stop;tbreak 'layer.linalg.exp.line3';run;bt;delete;continue;bt";
    steps
        .split(';')
        .for_each(|step| _ = gdb.args(["-ex", step]));
    let output = gdb.arg("--args").args(command).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    let has_frame = |name: &str, line: &str| {
        (text.lines())
            .any(|frame| frame.starts_with('#') && frame.contains(name) && frame.ends_with(line))
    };
    assert!(
        has_frame("layer.linalg.exp.line3", "layer.mlir:3"),
        "{text}"
    );
    assert!(
        has_frame(" layer (", "layer.mlir:5") && has_frame("main", ""),
        "{text}"
    );
}

#[test]
#[ignore = "needs gdb"]
fn kernels_have_names_and_lines_under_gdb() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, program) = (folder.path(), env!("CARGO_BIN_EXE_mlir-run"));
    std::fs::write(folder.join("layer.mlir"), SOURCE).unwrap();
    gdb_shows_the_source(
        folder,
        &[program, "--no-cache", "layer.mlir", "rand:9x9", "rand:9x9"],
    );

    (Compiler::new().write_library(
        folder.join("layer.mlir").as_path(),
        folder.join("libnet.so"),
    ))
    .unwrap();
    let host = r#"#include "net.h"
        #define MATRIX &(DLTensor){(float[81]){0}, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, (int64_t[]){9, 9}}
        int main(void) { return net_layer(MATRIX, MATRIX); }"#;
    cc(folder, host, &["libnet.so", "-Wl,-rpath,$ORIGIN"]);
    gdb_shows_the_source(folder, &["./a.out"]);
}

#[test]
fn perf_gets_files_only_when_it_is_asked_for() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("layer.mlir"), SOURCE).unwrap();
    let names = |asked: &str| {
        let mut run = Command::new(env!("CARGO_BIN_EXE_mlir-run"));
        run.current_dir(&folder)
            .args(["--no-cache", "layer.mlir", "rand:9x9", "rand:9x9"]);
        run.env("MLIR_DEBUG_INFO", asked)
            .env("JITDUMPDIR", folder.path());
        let mut child = run
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        assert!(child.wait().unwrap().success());
        let map = format!("/tmp/perf-{}.map", child.id());
        let names = std::fs::read_to_string(&map).ok()?;
        std::fs::remove_file(map).ok().map(|()| names)
    };
    assert_eq!(names(""), None);
    assert!(names("1").unwrap().contains(" layer.linalg.exp.line3."));
}

fn library_holds(source: &str, text: &str) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("libnet.a");
    Compiler::new().write_library(source, &path).unwrap();
    String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains(text)
}

#[test]
fn a_library_has_lines_whatever_its_locations() {
    let places = [
        r#"callsite("a":1:1 at "b":2:2)"#,
        "callsite(unknown at unknown)",
        r#"fused<"tag">["a":1:1]"#,
    ];
    for place in places {
        // Inlining gives the constant a call site, which its global then takes.
        let source = format!(
            "func.func private @table() -> tensor<3xi8> {{
               %t = arith.constant dense<[1, 2, 3]> : tensor<3xi8> loc({place})
               return %t : tensor<3xi8>
             }}
             func.func @pick(%i: index) -> i8 {{
               %t = call @table() : () -> tensor<3xi8>
               %x = tensor.extract %t[%i] : tensor<3xi8> loc({place})
               %again = call @pick(%i) : (index) -> i8 loc(unknown)
               %sum = arith.addi %x, %again : i8
               return %sum : i8
             }} loc({place})"
        );
        assert!(library_holds(&source, ".debug_line"));
    }
}

#[test]
fn a_frontend_keeps_its_own_debug_information() {
    let source = r#"#file = #llvm.di_file<"twice.toy" in "">
        #unit = #llvm.di_compile_unit<id = distinct[0]<>, sourceLanguage = DW_LANG_C, file = #file,
                                      isOptimized = true, emissionKind = Full>
        #scope = #llvm.di_subprogram<id = distinct[1]<>, compileUnit = #unit, name = "name_in_toy", file = #file,
                                     subprogramFlags = Definition, type = #llvm.di_subroutine_type<>>
        func.func @twice(%x: i32) -> i32 {
          %y = arith.addi %x, %x : i32 loc("twice.toy":2:1)
          return %y : i32 loc("twice.toy":3:1)
        } loc(fused<#scope>["twice.toy":1:1])"#;
    assert!(library_holds(source, "name_in_toy"));
}

#[test]
fn a_program_without_locations_compiles_with_debug_information() {
    let folder = tempfile::tempdir().unwrap();
    let variables = [
        ("MLIR_DEBUG_INFO", "1"),
        ("JITDUMPDIR", folder.path().to_str().unwrap()),
    ];
    in_own_process(&variables, || {
        let recursive = "func.func @\"0 odd\"(%x: memref<?xf32>) {
              linalg.exp ins(%x : memref<?xf32>) outs(%x : memref<?xf32>)
              call @\"0 odd\"(%x) : (memref<?xf32>) -> ()
              return
            }";
        compile(recursive);
        let mut ctx = Context::new();
        let module = ctx.parse_module(recursive).unwrap();
        let (ops, unknown) = (
            Vec::from_iter(ctx.op(module).unwrap().descendants().map(|op| op.id())),
            Location::unknown(&ctx),
        );
        ops.into_iter()
            .for_each(|op| ctx.set_op_location(op, unknown).unwrap());
        let text = Compiler::new()
            .emit(ctx.op(module).unwrap(), Stage::Llvm)
            .unwrap();
        assert!(
            String::from_utf8(text)
                .unwrap()
                .contains("_0_odd.linalg.exp.line0")
        );
        std::fs::remove_file(format!("/tmp/perf-{}.map", std::process::id())).unwrap();
    });
}
