use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::support::benchmark_kernel;

struct Run {
    ok: bool,
    out: String,
    err: String,
}

/// Runs `mlir-run` in `folder` on `file`, with the words of `arguments`.
fn run(folder: &Path, file: impl AsRef<Path>, arguments: &str) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mlir-run"));
    let output = command
        .env(
            "MLIR_CACHE_DIR",
            env!("CARGO_TARGET_TMPDIR").to_owned() + "/cache",
        )
        .current_dir(folder)
        .arg(file.as_ref())
        .args(arguments.split_whitespace())
        .output()
        .unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Run {
        ok: output.status.success(),
        out: text(&output.stdout),
        err: text(&output.stderr),
    }
}

fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!(
        "{:117}\n",
        format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}}}")
    );
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), data].concat()
}

fn npz(names: &[&str], content: &[u8]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for name in names {
        archive
            .start_file(name, zip::write::SimpleFileOptions::default())
            .unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn files_in(folder: &Path) -> usize {
    folder.read_dir().unwrap().count()
}

#[test]
fn floats_of_eight_bits_are_read_and_printed() {
    let folder = tempfile::tempdir().unwrap();
    let source = "func.func @f(%a: tensor<?xf8E4M3FN>, %b: f8E5M2) -> (tensor<?xf8E4M3FN>, f8E5M2) {
        %negated = arith.negf %a : tensor<?xf8E4M3FN>  return %negated, %b : tensor<?xf8E4M3FN>, f8E5M2 }";
    std::fs::write(folder.path().join("f.mlir"), source).unwrap();
    std::fs::write(
        folder.path().join("a.npy"),
        npy("|V1", "False", "(2,)", &[0x3c, 0x7e]),
    )
    .unwrap();
    let printed = run(folder.path(), "f.mlir", "a.npy 1.5").out;
    assert_eq!(
        printed,
        "result 0: 2xf8E4M3FN = [-1.5, -448]\nresult 1: f8E5M2 = 1.5\n"
    );
}

#[test]
fn every_benchmark_kernel_runs() {
    let (matmul, folder) = ("ones:2x3 ones:3x1 zeros:2x1", Path::new("."));
    for (name, arguments, expected) in [
        ("add_f16", "iota:1x3 ones:1x3 zeros:1x3", "[[1, 2, 3]]"),
        (
            "collatz_i64",
            "iota:1000 zeros:1000",
            "[0, 0, 1, 7, 2, ..., 23, 49, 49, 49, 49]",
        ),
        (
            "conv2d_f32",
            "iota:1x2x2x1 ones:2x2x1x1 rand:1x1x1x1",
            "[[[[6]]]]",
        ),
        ("dot_f32", "iota:4 iota:4 zeros", "argument 2: f32 = 14"),
        ("gate_f32", "iota:3 zeros:3", "result 0: 3xf32 = [0, 1, 2]"),
        ("jacobi_f64", "iota:3x3 zeros:1x1", "[[4]]"),
        ("matmul_c64", matmul, "[[3+0i],\n [3+0i]]"),
        ("matmul_f16", matmul, "[[3],\n [3]]"),
        ("matmul_f32", matmul, "[[3],\n [3]]"),
        ("matmul_f64", matmul, "[[3],\n [3]]"),
        ("mul_c64", "iota:3 iota:3 zeros:3", "[0+0i, 1+0i, 4+0i]"),
        ("saxpy_f32", "-2e-0 iota:3 ones:3 zeros:3", "[1, -1, -3]"),
        ("softmax_f32", "ones:1x2", "[[0.5, 0.5]]"),
        (
            "transpose_f32",
            "iota:1x2 zeros:2x1 --repeat 3",
            "[[0],\n [1]]",
        ),
    ] {
        let Run { ok, out, err } = run(folder, benchmark_kernel(name), arguments);
        assert!(
            ok && out.contains(expected) && err.contains("compiled in") && err.contains("ran in"),
            "{name}: {out}{err}"
        );
    }
}

#[test]
fn npy_files_load_in_any_order_and_save_whole() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, transpose) = (folder.path(), benchmark_kernel("transpose_f32"));
    let little = |values: [f32; 6]| values.map(f32::to_le_bytes).concat();
    let by_columns = [1f32, 4.0, 2.0, 5.0, 3.0, 6.0];
    std::fs::write(
        folder.join("c.npy"),
        npy(
            "<f4",
            "False",
            "(2, 3)",
            &little([1.0, 2.0, 3.0, 4.0, 5.0, 6.0]),
        ),
    )
    .unwrap();
    std::fs::write(
        folder.join("f.npy"),
        npy(
            ">f4",
            "True",
            "(2, 3)",
            &by_columns.map(f32::to_be_bytes).concat(),
        ),
    )
    .unwrap();
    for input in ["c.npy", "f.npy"] {
        let saved = run(folder, &transpose, &format!("{input} zeros:3x2 -o out.npy"));
        assert!(saved.ok && saved.out.is_empty(), "{}", saved.err);
        assert_eq!(
            std::fs::read(folder.join("out.npy")).unwrap(),
            npy("<f4", "False", "(3, 2)", &little(by_columns))
        );
    }
    std::fs::write(
        folder.join("double.npy"),
        npy("<f8", "False", "(1, 1)", &[0; 8]),
    )
    .unwrap();
    std::fs::write(
        folder.join("short.npy"),
        npy("<f4", "False", "(2000000, 3000000)", &[0; 8]),
    )
    .unwrap();
    std::fs::write(folder.join("text.npy"), "1,2,3").unwrap();
    let (files, saved) = (
        files_in(folder),
        std::fs::read(folder.join("out.npy")).unwrap(),
    );
    for (arguments, words) in [
        (
            "double.npy zeros:1x1",
            "expected memref<?x?xf32>, but was given an array of f64",
        ),
        ("short.npy zeros:1x1", "cut short"),
        ("text.npy zeros:1x1", "not a .npy file"),
        ("missing.npy zeros:1x1", "missing.npy"),
        ("c.npy zeros:2x3", "needs equal sizes"),
        (
            "c.npy 3",
            "expected memref<?x?xf32>, but was given the scalar 3",
        ),
        ("c.npy zeros:3xx", "not a shape"),
        ("c.npy zeros:99999999999x99999999999", "cannot allocate"),
        ("c.npy zeros:3x2 -o extra.csv", "not as .csv"),
        ("c.npy 1e400", "1e400 does not fit"),
        ("c.npy", "takes 2 arguments, but was given 1"),
        ("c.npy zeros:3x2 -o extra.npy", "-o names 2 files"),
        (
            "c.npy zeros:3x2 -o missing/extra.npy",
            "cannot write missing/extra.npy",
        ),
    ] {
        let failed = run(folder, &transpose, &format!("{arguments} -o out.npy"));
        assert!(
            !failed.ok && failed.err.contains(words),
            "{arguments}: {}",
            failed.err
        );
    }
    assert_eq!(
        (
            files_in(folder),
            std::fs::read(folder.join("out.npy")).unwrap()
        ),
        (files, saved)
    );
}

#[test]
fn outputs_are_the_results_and_then_the_written_arguments() {
    let folder = tempfile::tempdir().unwrap();
    let source = "
        func.func @other() { return }
        func.func @f(%x: bf16, %cell: memref<bf16>) -> bf16 {
          %old = memref.load %cell[] : memref<bf16>
          memref.store %x, %cell[] : memref<bf16>
          return %old : bf16
        }";
    std::fs::write(folder.path().join("k.mlir"), source).unwrap();
    let run = |arguments| run(folder.path(), "k.mlir", arguments);
    assert!(run("1 2").err.contains("--entry: other, f"));
    assert!(run("--entry f 1.5 -inf -o old.npy -o cell.npy").ok);
    assert_eq!(
        run("--entry f old.npy cell.npy").out,
        "result 0: bf16 = 1.5\nargument 1: bf16 = -inf\n"
    );
}

#[test]
fn a_parse_error_points_at_its_place() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("bad.mlir"),
        "\u{feff}func.func @f() {\r\n\t%é = 1\r\n}",
    )
    .unwrap();
    let failed = run(folder.path(), "bad.mlir", "");
    assert!(
        !failed.ok
            && failed.err.starts_with("bad.mlir:2:2: error: ")
            && failed.err.ends_with("\n2 |     %é = 1\n  |     ^\n"),
        "{}",
        failed.err
    );
}

#[test]
fn a_profile_goes_to_standard_error() {
    let (file, arguments) = (benchmark_kernel("dot_f32"), "iota:4 iota:4 zeros");
    let done = run(
        Path::new("."),
        file,
        &format!("{arguments} --profile --repeat 2"),
    );
    assert!(done.ok && done.out.contains("f32 = 14"), "{}", done.err);
    assert!(
        done.err.contains("of peak") && done.err.contains("linalg."),
        "{}",
        done.err
    );
}

#[test]
fn each_stage_can_be_shown() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments| run(folder.path(), benchmark_kernel("saxpy_f32"), arguments);
    for (arguments, word) in [
        ("--emit optimized", "func.func @kernel"),
        ("--emit llvm", "define "),
        ("--emit asm", "ret"),
        ("--explain", "linalg.generic"),
    ] {
        assert!(run(arguments).out.contains(word), "{arguments}");
    }
    assert!(
        run("--emit object -o k.o").ok && folder.path().join("k.o").metadata().unwrap().len() > 100
    );
}

#[test]
fn the_runner_utilities_print_in_their_usual_format() {
    let source = r#"
        memref.global "private" constant @data : memref<2x1x2xf32> = dense<[[[1.5, 2.0]], [[3.0e10, 0.1]]]>
        func.func private @printMemrefF32(memref<*xf32>)
        func.func private @printMemrefI32(memref<*xi32>) attributes {llvm.emit_c_interface}
        func.func private @rtclock() -> f64
        func.func private @nanoTime() -> i64 attributes {llvm.emit_c_interface}
        func.func @main(%cell: memref<*xi32>) -> (i1, i1) {
          %data = memref.get_global @data : memref<2x1x2xf32>
          %any = memref.cast %data : memref<2x1x2xf32> to memref<*xf32>
          call @printMemrefF32(%any) : (memref<*xf32>) -> ()
          call @printMemrefI32(%cell) : (memref<*xi32>) -> ()
          %v = arith.constant dense<[[1, -2], [3, 4]]> : vector<2x2xi32>
          vector.print %v : vector<2x2xi32>
          %h = arith.constant dense<[0.5, -3.0]> : vector<2xf16>
          vector.print %h : vector<2xf16>
          %b = arith.constant 2.5 : bf16
          vector.print %b : bf16
          %small = arith.constant -1.75 : f8E4M3FN
          vector.print %small : f8E4M3FN
          vector.print str "100%\n"
          %seconds = call @rtclock() : () -> f64
          %nanoseconds = call @nanoTime() : () -> i64
          %then = arith.constant 1.0e9 : f64
          %zero = arith.constant 0 : i64
          %late = arith.cmpf ogt, %seconds, %then : f64
          %started = arith.cmpi sgt, %nanoseconds, %zero : i64
          return %late, %started : i1, i1
        }"#;
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.mlir"), source).unwrap();
    let Run { out, err, .. } = run(folder.path(), "k.mlir", "7");
    let words: Vec<_> = out
        .split(' ')
        .map(|word| {
            if word.starts_with("0x") {
                "ADDRESS"
            } else {
                word
            }
        })
        .collect();
    let expected = "\
        Unranked Memref base@ = ADDRESS rank = 3 offset = 0 sizes = [2, 1, 2] strides = [2, 2, 1] data = \n\
        [[[1.5,    2]], \n [[3e+10,    0.1]]]\n\
        Unranked Memref base@ = ADDRESS rank = 0 offset = 0 sizes = [] strides = [] data = \n[7]\n\
        ( ( 1, -2 ), ( 3, 4 ) )\n( 0.5, -3 )\n2.5\n-1.75\n100%\n\
        result 0: i1 = true\nresult 1: i1 = true\n";
    assert_eq!(words.join(" "), expected, "{err}");
}

#[test]
fn npy_files_of_every_version_load_and_other_files_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let transposed = |bytes: &[u8]| {
        std::fs::write(folder.path().join("größe.npy"), bytes).unwrap();
        let kernel = benchmark_kernel("transpose_f32");
        let Run { out, err, .. } = run(folder.path(), kernel, "größe.npy zeros:2x1");
        out + &err
    };
    let data = [1f32.to_le_bytes(), 2f32.to_le_bytes()].concat();
    let first = npy("<f4", "False", "(1, 2)", &data);
    let later = |major| [&first[..6], &[major, 0, 0x76, 0, 0, 0], &first[10..]].concat();
    let values = "[[1],\n [2]]";
    let header = br#"{"x": {"dtype": "F32", "shape": [1, 2], "data_offsets": [0, 8]}}"#;
    let safetensors = [&header.len().to_le_bytes()[..], header, &data].concat();
    let deep = "[".repeat(28) + &"]".repeat(28);
    for (bytes, expected) in [
        (first.clone(), values),
        (later(2), values),
        (later(3), values),
        (npy("<f4", "False", "(1L, 2L)", &data), values),
        (npy("=f", "False", "(1, 2)", &data), values),
        (npy("float32", "False", "(1, 2)", &data), values),
        (npy("<M8", "False", "(1, 1)", &data), "the dtype <M8"),
        (npz(&["x.npy"], &first), values),
        (npz(&["x.npy", "y.npy"], &first), "2 arrays"),
        (safetensors.clone(), values),
        (
            safetensors[..safetensors.len() - 1].to_vec(),
            "not a whole .safetensors",
        ),
        (later(4), "format version 4"),
        (Vec::new(), "it is empty"),
        (first[..4].to_vec(), "cut short, in its header"),
        (first[..126].to_vec(), "cut short, in its header"),
        (b"PK\x03\x04".to_vec(), ".npz"),
        (npy("|O", "False", "(1, 2)", &data), "Python objects"),
        (npy("<f4", "False", &deep, &data), "not numbers"),
    ] {
        let shown = transposed(&bytes);
        assert!(shown.contains(expected), "no `{expected}` in: {shown}");
    }
}

#[test]
fn the_manuals_commands_run() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let folder = tempfile::tempdir().unwrap();
    let thousand = npy("<f4", "False", "(1000,)", &[0; 4000]);
    std::fs::write(folder.path().join("x.npy"), thousand).unwrap();
    for page in [
        "README.md",
        "docs/getting-started.md",
        "docs/command-line.md",
        "docs/performance.md",
        "docs/saving.md",
    ] {
        let text = std::fs::read_to_string(root.join(page)).unwrap();
        let (mut lines, mut count) = (text.lines(), 0);
        while let Some(line) = lines.next() {
            let command = line.trim_start_matches("$ ");
            let Some(words) = command.strip_prefix("cargo xtask run benches/") else {
                continue;
            };
            let (file, arguments) = words.split_once(' ').unwrap();
            let Run { ok, out, err } =
                run(folder.path(), root.join("benches").join(file), arguments);
            assert!(ok, "{command}: {err}");
            // A transcript's numbers depend on the processor.
            let words_of = |text: &str| text.replace(char::is_numeric, "");
            for shown in lines
                .clone()
                .take_while(|next| command != line && *next != "```")
            {
                assert!(
                    words_of(&out).contains(&words_of(shown)),
                    "{command}: {out}"
                );
            }
            count += 1;
        }
        assert!(count > 0, "{page} shows no command");
    }
}

const PRINTS: &str = "func.func @f(%x: i32, %a: tensor<?xi8>) -> tensor<?xi8> {
    vector.print %x : i32
    return %a : tensor<?xi8>
}";

fn printing_command(folder: &Path) -> Command {
    std::fs::write(folder.join("k.mlir"), PRINTS).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_mlir-run"));
    command
        .current_dir(folder)
        .args(["--no-cache", "k.mlir", "7", "zeros:100000", "-o", "y.npy"])
        .stderr(Stdio::null());
    command
}

#[test]
fn an_output_never_replaces_a_source() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    std::fs::write(folder.join("k.mlir"), PRINTS).unwrap();
    std::os::unix::fs::symlink("k.mlir", folder.join("link.npy")).unwrap();
    for arguments in ["1 zeros:1 -o link.npy", "--emit optimized -o ./k.mlir"] {
        assert!(run(folder, "k.mlir", arguments).err.contains("sources"));
    }
    assert_eq!(
        std::fs::read_to_string(folder.join("k.mlir")).unwrap(),
        PRINTS
    );
}

#[test]
fn a_lost_print_is_a_failure_unless_the_reader_has_left() {
    let folder = tempfile::tempdir().unwrap();
    let full = std::fs::File::create("/dev/full").unwrap();
    let status = printing_command(folder.path())
        .stdout(full)
        .status()
        .unwrap();
    assert_eq!((status.code(), files_in(folder.path())), (Some(1), 1));
    let (_, unread) = std::io::pipe().unwrap();
    assert!(
        printing_command(folder.path())
            .stdout(unread)
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn a_kill_in_the_middle_of_saving_leaves_no_file() {
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    let folder = tempfile::tempdir().unwrap();
    let mut command = printing_command(folder.path());
    // The system ends the program when a file reaches this size.
    let limit = |resource, bytes| {
        unsafe {
            libc::setrlimit(
                resource,
                &libc::rlimit {
                    rlim_cur: bytes,
                    rlim_max: bytes,
                },
            )
        };
    };
    unsafe {
        command.pre_exec(move || {
            limit(libc::RLIMIT_FSIZE, 1000);
            limit(libc::RLIMIT_CORE, 0);
            Ok(())
        })
    };
    let status = command.stdout(Stdio::null()).status().unwrap();
    assert_eq!(
        (status.signal(), files_in(folder.path())),
        (Some(libc::SIGXFSZ), 1)
    );
}

#[test]
fn a_program_is_cached_saved_and_run_again() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, dot) = (folder.path(), benchmark_kernel("dot_f32"));
    let compiles = |flags: &str| {
        run(folder, &dot, &format!("--timings {flags}"))
            .err
            .contains("engine")
    };
    compiles("");
    assert!(!compiles("") && compiles("--no-cache"));
    assert!(run(folder, &dot, "--save dot.mlirp").ok);
    let Run { ok, out, err } = run(
        folder,
        "dot.mlirp",
        "--no-cache --timings iota:4 ones:4 zeros",
    );
    assert!(
        ok && out.contains('6') && !err.contains("engine"),
        "{out}{err}"
    );
    assert!(
        run(folder, "dot.mlirp", "--strict")
            .err
            .contains("already compiled")
    );
    let bytes = std::fs::read(folder.join("dot.mlirp")).unwrap();
    std::fs::write(folder.join("dot.mlirp"), &bytes[..bytes.len() / 2]).unwrap();
    let damaged = run(folder, "dot.mlirp", "");
    assert!(
        !damaged.ok && damaged.err.contains("damaged"),
        "{}",
        damaged.err
    );
}
