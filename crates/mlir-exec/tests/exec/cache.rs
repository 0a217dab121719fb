use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use mlir_exec::{Buffer, Cache, Compiler, Program};
use ndarray::{Array1, Ix1};

use crate::saved::was_compiled;
use crate::support::{cc, compile_with, in_own_process};

fn scaling(factor: u32) -> String {
    format!(
        "func.func @scale(%x: tensor<999xf32>) -> tensor<999xf32> {{
          %factor = arith.constant dense<{factor}.0> : tensor<999xf32>
          %y = arith.mulf %x, %factor : tensor<999xf32>
          return %y : tensor<999xf32>
        }}"
    )
}

/// Checks the result of a program for `factor`, and says whether it had to be compiled.
#[track_caller]
fn compiles(compiler: &Compiler, factor: u32) -> bool {
    let program = compile_with(compiler.clone(), &scaling(factor));
    let y: Buffer<f32, Ix1> = program
        .kernel("scale")
        .unwrap()
        .call_as((&Array1::<f32>::ones(999),))
        .unwrap();
    assert!(y.view().iter().all(|&y| y == factor as f32));
    was_compiled(&program)
}

fn caching(folder: &Path) -> Compiler {
    Compiler::new().cache(Cache::at(folder))
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    (folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path()))
    .collect()
}

#[test]
fn whatever_shapes_the_code_is_in_the_key() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("new/cache");
    let base = caching(&folder);
    let variants = [
        base.clone(),
        base.clone().checked(false),
        base.clone().strict(true),
        base.clone().optimize(false),
        base.clone().max_vector_bits(128),
        base.clone().pipeline("cse"),
        base.clone().interrupt_check(|| Ok(())),
        base.clone().callback("unused", || 1_i32),
    ];
    assert!(variants.iter().all(|compiler| compiles(compiler, 2)));
    assert!(compiles(&base, 3) && compiles(&Compiler::new(), 2));
    assert!(variants.iter().all(|compiler| !compiles(compiler, 2)));
    let is_private = |path: &PathBuf| path.metadata().unwrap().permissions().mode() & 0o077 == 0;
    assert!(is_private(&folder) && entries(&folder).iter().all(is_private));
}

#[test]
fn a_library_or_a_file_that_a_pass_reads_may_change() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, compiler) = (folder.path(), caching(&folder.path().join("cache")));
    let answer = |program: Program| -> i32 { program.kernel("ask").unwrap().call_as(()).unwrap() };
    let source = "func.func private @first() -> i32
        func.func private @second() -> i32
        func.func @ask() -> i32 { %x = call @first() : () -> i32  return %x : i32 }";
    let library = |number| {
        let (text, name) = (
            format!("int first() {{ return {number}; }} int second() {{ return 9; }}"),
            format!("{number}.so"),
        );
        cc(folder, &text, &["-shared", "-fPIC", "-o", &name]);
        compiler.clone().shared_lib(folder.join(name))
    };
    assert_eq!(
        [1, 2].map(|number| answer(compile_with(library(number), source))),
        [1, 2]
    );

    let schedule = folder.join("schedule.mlir");
    let pipeline = format!(
        "transform-preload-library{{transform-library-paths={}}},transform-interpreter",
        schedule.display()
    );
    let compiler = library(3).pipeline(pipeline);
    for (callee, expected) in [("first", 3), ("second", 9)] {
        let text = format!(
            r#"module attributes {{transform.with_named_sequence}} {{
              transform.named_sequence @__transform_main(%root: !transform.any_op {{transform.readonly}}) {{
                %call = transform.structured.match ops{{["func.call"]}} in %root : (!transform.any_op) -> !transform.any_op
                %callee = transform.param.constant @{callee} -> !transform.any_param
                transform.annotate %call "callee" = %callee : !transform.any_op, !transform.any_param
                transform.yield
              }}
            }}"#
        );
        fs::write(&schedule, text).unwrap();
        assert_eq!(answer(compile_with(compiler.clone(), source)), expected);
    }
}

#[test]
fn a_damaged_or_misplaced_entry_is_compiled_again() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, compiler) = (folder.path(), caching(folder.path()));
    assert!(compiles(&compiler, 4) && compiles(&compiler, 5));
    let other = fs::read(&entries(folder)[0]).unwrap();
    type Damage<'a> = &'a dyn Fn(&mut Vec<u8>);
    let damages: [Damage<'_>; 4] = [
        &Vec::clear,
        &|bytes| bytes.truncate(bytes.len() / 2),
        &|bytes| bytes.iter_mut().take(200).for_each(|byte| *byte ^= 1),
        &|bytes| {
            *bytes = if *bytes == other {
                Vec::new()
            } else {
                other.clone()
            }
        },
    ];
    for damage in damages {
        for entry in entries(folder) {
            let mut bytes = fs::read(&entry).unwrap();
            damage(&mut bytes);
            fs::write(entry, bytes).unwrap();
        }
        assert!(compiles(&compiler, 4) && !compiles(&compiler, 4));
    }
}

#[test]
fn a_folder_that_cannot_serve_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (file, shared) = (folder.path().join("file"), folder.path().join("shared"));
    fs::write(&file, "mine").unwrap();
    assert!(compiles(&caching(&file), 6) && compiles(&caching(&file.join("inside")), 6));
    assert_eq!(fs::read(file).unwrap(), b"mine");
    assert!(compiles(&caching(&shared), 6));
    fs::set_permissions(&shared, Permissions::from_mode(0o777)).unwrap();
    assert!(compiles(&caching(&shared), 6));
}

#[test]
fn a_full_disk_leaves_no_entry() {
    in_own_process(&[], || {
        let folder = tempfile::tempdir().unwrap();
        let limit = libc::rlimit {
            rlim_cur: 100,
            rlim_max: 100,
        };
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) }, 0);
        assert!(compiles(&caching(folder.path()), 7));
        assert!(entries(folder.path()).is_empty());
    });
}

#[test]
fn the_oldest_entries_go_and_other_files_stay() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, limit) = (folder.path(), 80_000);
    fs::write(folder.join("notes.txt"), "mine").unwrap();
    fs::write(folder.join("killed.mlir-tmp"), [0; 5000]).unwrap();
    let compiler = Compiler::new().cache(Cache::at(folder).limit(limit));
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| (100..120).for_each(|factor| _ = compiles(&compiler, factor)));
        }
    });
    let size: u64 = entries(folder)
        .iter()
        .map(|entry| entry.metadata().unwrap().len())
        .sum();
    assert!(
        size <= limit
            && folder.join("notes.txt").exists()
            && !folder.join("killed.mlir-tmp").exists()
    );
    assert!(!compiles(&compiler, 119) && compiles(&compiler, 100));
}
