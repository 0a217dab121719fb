//! Forces each schedule, keeps snapshots of the plans, and looks at the instructions of other processors.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use mlir_interpreter::{Array, Number, Reductions, Value};
use ndarray::ArrayD;

use super::job::Job;
use super::{Compiler, Stage};
use crate::abandon::Waiter;
use crate::call::Libraries;
use crate::model::Kernel;
use crate::plan::{Choice, Formula, Pass, Plan, Schedule, Width, candidates, plan};
use crate::{Argument, Source, Target};

const AVX2: &str = "x86_64-unknown-linux-gnu znver3 +avx,+avx2,+fma,+f16c 524288 33554432";
const HASWELL: &str = "x86_64-unknown-linux-gnu haswell +avx,+avx2,+fma,+f16c 262144 8388608";
const AVX512: &str = "x86_64-unknown-linux-gnu skylake-avx512 +avx,+avx2,+fma,+f16c,+avx512f,+avx512bw,+avx512dq 1048576 33554432";
const NEON: &str = "aarch64-unknown-linux-gnu neoverse-n1 +neon 1048576 0";

fn in_crate(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn benchmark(name: &str) -> String {
    std::fs::read_to_string(in_crate(&format!("../../benches/kernels/{name}.mlir"))).unwrap()
}

type Planner<'a> = &'a dyn Fn(&Kernel, &Target) -> Plan;

fn with_job<T>(
    source: &str,
    target: &Target,
    planner: Planner<'_>,
    run: impl FnOnce(Job<'_>) -> T,
) -> T {
    let (compiler, waiter) = (Compiler::new(), Waiter::default());
    let mut job = Job::start(&compiler, Source::from(source).read().unwrap(), &waiter).unwrap();
    (job.options.target, job.planner) = (target.clone(), planner);
    run(job)
}

/// Runs `@kernel`, whose last argument is its output, and compares it with the interpreter.
fn judge(source: &str, shapes: &[&[usize]], target: &Target, planner: Planner<'_>) {
    let compiled = with_job(source, target, planner, |job| job.compile().unwrap());
    let program = compiled
        .link(&Default::default(), Libraries::default())
        .unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut arrays: Vec<_> = (shapes
        .iter()
        .map(|&shape| ArrayD::from_shape_simple_fn(shape, || rng.i8(-4..5) as f32)))
    .collect();
    let number = |&x: &f32| Number::from(f64::from(x));
    let values: Vec<Value> = (arrays
        .iter()
        .map(|array| Array::new(array.shape(), array.iter().map(number)).into()))
    .collect();
    let mut ctx = mlir_core::Context::new();
    let module = ctx.parse_module(source).unwrap();
    let function = ctx.op(module).unwrap().lookup_symbol("kernel").unwrap();
    mlir_interpreter::run(function, &values, Reductions::Reordered).unwrap();

    let arguments: Vec<_> = arrays.iter_mut().map(Argument::from).collect();
    program.kernel("kernel").unwrap().call(arguments).unwrap();
    let pairs = values[values.len() - 1]
        .numbers()
        .into_iter()
        .zip(&arrays[arrays.len() - 1]);
    for (index, (expected, actual)) in pairs.enumerate() {
        let report = program.explain();
        assert!(
            expected.admits(number(actual)),
            "element {index} of {shapes:?} is {actual}, not {expected}: {report}"
        );
    }
}

fn only(choice: Choice) -> Plan {
    Plan {
        choices: vec![Choice {
            guard: true.into(),
            ..choice
        }],
        is_inlined: false,
        is_long: false,
    }
}

/// Other legal values for what a schedule's speed depends on.
fn variations(choice: &Choice) -> Vec<Choice> {
    let mut other = choice.clone();
    match &mut other.schedule {
        Schedule::Blocked(blocked) => {
            (blocked.depth, blocked.cache_bytes, blocked.copies_right) = (7.into(), 1, false);
            (blocked.left.in_place, blocked.right.in_place) = (false.into(), false.into());
            blocked.cycles = 1_000_000.into();
        }
        Schedule::Panels(panels) => {
            (panels.rows, panels.columns, panels.depth) = (3, 4, 2);
            (panels.is_one_panel, panels.stores_scalars) = (false, false);
            return vec![other];
        }
        Schedule::Chain(chain) => (chain.block_rows, chain.cycles) = (3.into(), 100_000.into()),
        Schedule::Passes(passes) => match &mut passes[0] {
            Pass::Tasks(vectors, tasks) => {
                vectors.width = Width {
                    main: vectors.width.tail,
                    ..vectors.width
                };
                tasks.cycles = 100_000.into();
                (tasks.split.iter_mut()).for_each(|split| split.length = 5.into());
                (tasks.streamed.iter_mut()).for_each(|streamed| streamed.0 = true.into());
            }
            Pass::ShortRows(_, rows) => rows.cycles = 100_000.into(),
            Pass::Windows(windows) => (windows.pixels, windows.cycles) = (2.into(), 100_000.into()),
            Pass::Squares { cycles, .. } | Pass::LongSearch(_, cycles) => *cycles = 100_000.into(),
        },
        Schedule::Tiled(tiled) => {
            (tiled.tile.rows, tiled.tile.vectors) = (3, 1);
            (tiled.finish.main, tiled.cycles) = (tiled.lanes, 100_000.into());
            (tiled.packing.iter_mut()).for_each(|packing| packing.parts = 2.into());
        }
        Schedule::InOrder | Schedule::Nothing | Schedule::Bands(_) => return vec![other],
    }
    vec![choice.clone(), other]
}

fn kind(choice: &Choice) -> &'static str {
    match &choice.schedule {
        Schedule::InOrder => "in order",
        Schedule::Nothing => "nothing",
        Schedule::Bands(_) => "bands",
        Schedule::Tiled(_) => "tiled",
        Schedule::Chain(_) => "chain",
        Schedule::Panels(_) => "panels",
        Schedule::Blocked(blocked) => ["blocked", "dots"][usize::from(blocked.by_dots)],
        Schedule::Passes(passes) => match &passes[0] {
            Pass::Tasks(vectors, _) if vectors.is_one_vector => "one vector",
            Pass::Tasks(vectors, _) if vectors.is_abreast => "abreast",
            Pass::Tasks(vectors, _) if vectors.staged.is_some() => "staged",
            Pass::Tasks(_, tasks) => ["tasks", "split"][usize::from(tasks.split.is_some())],
            Pass::ShortRows(_, rows) => ["regrouped", "flat"][usize::from(rows.flat)],
            Pass::Windows(_) => "windows",
            Pass::LongSearch(..) => "long search",
            Pass::Squares { .. } => "squares",
        },
    }
}

const ADD_IN_PLACE: &str = "func.func @kernel(%a: memref<?x?xf32>, %out: memref<?x?xf32>) {
  %same = memref.transpose %out (i, j) -> (i, j) : memref<?x?xf32> to memref<?x?xf32, strided<[?, 1]>>
  linalg.add ins(%a, %same : memref<?x?xf32>, memref<?x?xf32, strided<[?, 1]>>) outs(%out : memref<?x?xf32>)
  return
}";
const ADD: &str = "func.func @kernel(%a: memref<?x?xf32>, %out: memref<?x?xf32>) {
  linalg.add ins(%a, %a : memref<?x?xf32>, memref<?x?xf32>) outs(%out : memref<?x?xf32>)
  return
}";
const BATCH_TRANSPOSE: &str = "func.func @kernel(%a: memref<?x?x?xf32>, %out: memref<?x?x?xf32>) {
  linalg.transpose ins(%a : memref<?x?x?xf32>) outs(%out : memref<?x?x?xf32>) permutation = [0, 2, 1]
  return
}";
const SUBTRACT_PRODUCT: &str = "func.func @kernel(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %out: memref<?x?xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
      iterator_types = [\"parallel\", \"parallel\", \"reduction\"]} ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%out : memref<?x?xf32>) {
  ^bb0(%x: f32, %y: f32, %old: f32):
    %product = arith.mulf %x, %y : f32
    %new = arith.subf %old, %product : f32
    linalg.yield %new : f32
  }
  return
}";
const CENTRE: &str = "func.func @kernel(%a: memref<?x?xf32>, %sums: memref<?xf32>, %out: memref<?x?xf32>) {
  linalg.reduce { arith.addf } ins(%a : memref<?x?xf32>) outs(%sums : memref<?xf32>) dimensions = [1]
  linalg.broadcast ins(%sums : memref<?xf32>) outs(%out : memref<?x?xf32>) dimensions = [1]
  return
}";

#[test]
fn each_schedule_agrees_with_the_interpreter_wherever_it_is_legal() {
    // A schedule is forced on sizes that it needs, which need not be those that it is fastest on.
    let cases: [(String, &str, &[&[usize]]); 18] = [
        (
            benchmark("min_plus_f32"),
            "blocked dots panels tiled",
            &[&[13, 19], &[19, 70], &[13, 70]],
        ),
        (
            SUBTRACT_PRODUCT.into(),
            "blocked dots panels tiled",
            &[&[13, 19], &[19, 70], &[13, 70]],
        ),
        (
            benchmark("matmul_f32"),
            "blocked dots panels tiled",
            &[&[13, 19], &[19, 70], &[13, 70]],
        ),
        (
            benchmark("matmul_bt_f32"),
            "blocked dots panels tiled",
            &[&[7, 37], &[21, 37], &[7, 21]],
        ),
        (
            benchmark("matmul_at_f64").replace("f64", "f32"),
            "blocked dots panels tiled",
            &[&[19, 131], &[19, 21], &[131, 21]],
        ),
        (
            benchmark("upsample_f32"),
            "windows",
            &[&[2, 2, 23, 3], &[2, 4, 45, 3]],
        ),
        (
            benchmark("batch_matmul_f32"),
            "blocked dots panels tiled",
            &[&[3, 7, 9], &[3, 9, 5], &[3, 7, 5]],
        ),
        (
            benchmark("conv2d_f32"),
            "blocked",
            &[&[2, 5, 6, 3], &[2, 3, 3, 5], &[2, 4, 4, 5]],
        ),
        (
            benchmark("conv2d_nchw_f32"),
            "blocked",
            &[&[2, 3, 6, 9], &[7, 3, 2, 3], &[2, 7, 5, 7]],
        ),
        (benchmark("row_max_f32"), "split abreast", &[&[5, 83], &[5]]),
        (
            benchmark("row_max_f32"),
            "split regrouped",
            &[&[37, 3], &[37]],
        ),
        (benchmark("column_sum_f32"), "split", &[&[23, 37], &[37]]),
        (
            benchmark("transpose_f32"),
            "staged",
            &[&[70, 67], &[67, 70]],
        ),
        (
            BATCH_TRANSPOSE.into(),
            "squares one vector",
            &[&[9, 3, 4], &[9, 4, 3]],
        ),
        (ADD.into(), "tasks", &[&[9, 75], &[9, 75]]),
        (
            ADD_IN_PLACE.into(),
            "in order tasks one vector",
            &[&[21, 3], &[21, 3]],
        ),
        (CENTRE.into(), "chain", &[&[11, 3], &[11], &[11, 3]]),
        (
            benchmark("max_pool_f32"),
            "windows",
            &[&[2, 7, 15, 3], &[2, 3, 7, 3]],
        ),
    ];
    let seen = RefCell::new(BTreeSet::new());
    let targets = [Some(128), None].map(|bits| Target::host().capped(bits).unwrap());
    for ((source, kinds, shapes), target) in cases
        .iter()
        .flat_map(|case| targets.iter().map(move |target| (case, target)))
    {
        let forced = RefCell::new(Vec::new());
        judge(source, shapes, target, &|kernel, target| {
            let legal = candidates(kernel, target).into_iter();
            let legal = legal.filter(|choice| {
                kinds.contains(kind(choice)) && choice.kernel.operands == kernel.operands
            });
            forced.replace(legal.flat_map(|choice| variations(&choice)).collect());
            plan(kernel, target)
        });
        for choice in forced.take() {
            seen.borrow_mut().insert(kind(&choice));
            judge(source, shapes, target, &|_, _| only(choice.clone()));
        }
    }
    let all = [
        "abreast",
        "blocked",
        "chain",
        "dots",
        "in order",
        "one vector",
        "panels",
        "regrouped",
        "split",
        "squares",
        "staged",
        "tasks",
        "tiled",
    ];
    let windows = targets[1].permutes_lanes.then_some("windows");
    assert_eq!(seen.take(), all.into_iter().chain(windows).collect());
}

#[test]
fn guards_lead_each_size_to_a_schedule_that_is_right_for_it() {
    let source = benchmark("matmul_f32");
    for [m, k, n] in [
        [1, 40, 33],
        [33, 40, 1],
        [3, 40, 1],
        [7, 19, 1],
        [70, 3, 3],
        [130, 70, 2],
        [0, 3, 4],
        [3, 0, 40],
        [5, 800, 17],
    ] {
        judge(
            &source,
            &[&[m, k], &[k, n], &[m, n]],
            &Target::host(),
            &plan,
        );
    }
    judge(
        &source.replace("?x?", "4x4"),
        &[&[4, 4], &[4, 4], &[4, 4]],
        &Target::host(),
        &plan,
    );
    judge(
        &source.replace("?x?", "23x23"),
        &[&[23, 23], &[23, 23], &[23, 23]],
        &Target::host(),
        &plan,
    );
    judge(
        &ADD.replace("%a, %a", "%a, %out"),
        &[&[40, 3], &[40, 3]],
        &Target::host(),
        &plan,
    );
}

/// `UPDATE_SNAPSHOTS=1 cargo test -p mlir-exec --lib snapshots` rewrites the file.
#[test]
fn plans_match_their_snapshots() {
    let mut sources: Vec<_> = (in_crate("../../benches/kernels").read_dir().unwrap())
        .map(|entry| {
            entry
                .unwrap()
                .path()
                .file_stem()
                .unwrap()
                .to_str()
                .unwrap()
                .to_owned()
        })
        .map(|name| (benchmark(&name), name))
        .collect();
    for side in [4, 24, 256] {
        sources.push((
            benchmark("matmul_f32").replace("?x?", &format!("{side}x{side}")),
            format!("matmul_f32 of {side}"),
        ));
    }
    sources.sort_by(|a, b| a.1.cmp(&b.1));
    for (name, target) in [("avx2", AVX2), ("avx512", AVX512), ("neon", NEON)] {
        let (mut text, target) = (String::new(), target.parse::<Target>().unwrap());
        for (source, name) in &sources {
            let report = with_job(source, &target, &plan, |job| job.explain().unwrap());
            writeln!(text, "# {name}\n{report}").unwrap();
        }
        let path = in_crate(&format!("tests/snapshots/{name}.txt"));
        if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        assert_eq!(text, std::fs::read_to_string(path).unwrap());
    }
}

#[test]
fn each_processor_gets_its_own_instructions() {
    let sized = |name, size| benchmark(name).replace('?', size);
    let (product, narrow, saxpy) = (
        sized("matmul_f32", "192"),
        sized("matmul_i8", "128"),
        benchmark("saxpy_f32"),
    );
    let column =
        "func.func @kernel(%a: memref<99x200xi8>, %x: memref<200xi8>, %y: memref<99xi32>) {
        linalg.matvec ins(%a, %x : memref<99x200xi8>, memref<200xi8>) outs(%y : memref<99xi32>)
        return
    }"
        .to_owned();
    // With each, how many lines must hold both words. A whole tile's sums stay in registers.
    let cases = [
        (AVX2, &product, ["vfmadd231ps", "ymm"], 12),
        (AVX512, &product, ["vfmadd231ps", "zmm"], 24),
        (NEON, &product, ["fmla", ".4s"], 24),
        (AVX2, &narrow, ["vpmaddwd", "ymm"], 12),
        (AVX512, &narrow, ["vpmaddwd", "zmm"], 24),
        (NEON, &narrow, ["mla", ".4s"], 24),
        (AVX2, &column, ["vpmaddwd", "ymm"], 4),
        (AVX512, &column, ["vpmaddwd", "zmm"], 4),
        (HASWELL, &saxpy, ["vmaskmovps", "ymm"], 3),
        (AVX2, &saxpy, ["vmulss", "xmm"], 1),
        (AVX512, &saxpy, ["vmovups", "{%k"], 3),
        (NEON, &saxpy, ["fmul", ".4s"], 2),
        (AVX512, &sized("matmul_f32", "4"), ["vfmadd", "xmm"], 4),
    ];
    for (text, source, words, least) in cases {
        let target: Target = text.parse().unwrap();
        assert_eq!(target.to_string(), text);
        let assembly = with_job(source, &target, &plan, |job| job.emit(Stage::Asm).unwrap());
        let assembly = String::from_utf8(assembly).unwrap();
        let lines = assembly
            .lines()
            .filter(|line| words.iter().all(|word| line.contains(word)));
        let in_registers = lines.filter(|line| !line.contains("%rsp")).count();
        assert!(in_registers >= least, "{words:?} on {text}:\n{assembly}");
    }
}

#[test]
fn equal_layers_share_all_their_code_and_other_sizes_share_its_pieces() {
    let count = |ty: &str, widths: &[usize]| {
        let layer = |(index, pair): (usize, &[usize])| {
            let (x, w, y) = (
                format!("memref<64x{}x{ty}>", pair[0]),
                format!("memref<{}x{}x{ty}>", pair[0], pair[1]),
                format!("memref<64x{}x{ty}>", pair[1]),
            );
            format!(
                "func.func @layer{index}(%x: {x}, %w: {w}, %y: {y}) {{ linalg.matmul ins(%x, %w : {x}, {w}) outs(%y : {y})  return }}\n"
            )
        };
        let (source, planned) = (
            widths.windows(2).enumerate().map(layer).collect::<String>(),
            RefCell::new(0),
        );
        let planner =
            |kernel: &Kernel, target: &Target| (*planned.borrow_mut() += 1, plan(kernel, target)).1;
        let pieces = with_job(&source, &AVX2.parse().unwrap(), &planner, |job| {
            job.compile().unwrap().pieces.len()
        });
        (planned.take(), pieces)
    };
    let counts =
        |ty| [&[256; 2][..], &[256; 9], &[256, 320, 384, 448]].map(|widths| count(ty, widths));
    assert_eq!(counts("i16"), [(1, 2), (1, 2), (3, 2)]);
    // A tile of wider numbers is shaped to its product's sizes.
    assert_eq!(counts("f32"), [(1, 1), (1, 1), (3, 3)]);
}

#[test]
fn formulas_fold_what_they_know() {
    let size = Formula::from(crate::plan::Term::Size(0, 1));
    assert_eq!(
        format!("{:?}", (&size * 1 + 0).div_ceil(Formula::from(2) * 4)),
        "((size0[1] + 7) / 8)"
    );
    assert!((size.gt(3) & Formula::from(5).lt(2)).is(false) && (size.gt(3) | true).is(true));
}
