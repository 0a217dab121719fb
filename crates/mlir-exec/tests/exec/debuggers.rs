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
