//! `Compiler::compile_safe`.

mod corners;
mod reckless;

use mlir_exec::{Compiler, ErrorKind, Kernel, Program};
use ndarray::{Array1, Array2, ArrayViewMut1, array};

use crate::support::*;

fn safe(source: &str) -> Kernel {
    let program = Compiler::new().compile_safe(source).unwrap();
    program.kernel("f").unwrap()
}

#[test]
fn what_cannot_be_checked_is_refused_by_name() {
    const TABLE: &str = "memref.global constant @table : memref<2xi32> = dense<1>";
    // Each has the op's name, part of the reason, the rest of the module, and a function's body.
    let cases = [
        ("llvm.inttoptr", "dialect", "", "%p = llvm.inttoptr %n : i64 to !llvm.ptr"),
        (
            "memref.reinterpret_cast",
            "nothing checks",
            "",
            "%v = memref.reinterpret_cast %m to offset: [0], sizes: [9], strides: [1] : !m to memref<9xi32>",
        ),
        ("memref.assume_alignment", "nothing checks", "", "%v = memref.assume_alignment %m, 64 : !m"),
        ("bufferization.to_tensor", "nothing checks", "", "%t = bufferization.to_tensor %m restrict : !m to tensor<?xi32>"),
        ("memref.alloc", "memref<2xmemref<?xi32>>", "", "%v = memref.alloc() : memref<2x!m>"),
        ("memref.alloc", "layout", "", "%v = memref.alloc() : memref<2xi32, strided<[9]>>"),
        ("memref.cast", "memref<*xi32>", "", "%v = memref.cast %m : !m to memref<*xi32>"),
        ("arith.index_cast", "elements", "", "%v = arith.index_cast %m : !m to memref<?xindex>"),
        ("ub.poison", "no memory", "", "%v = ub.poison : !m"),
        ("memref.store", "location", "", r#"memref.store %x, %m[%i] : !m loc("was memref.store")"#),
        ("func.func", "no callback", "func.func private @system(i64)", "func.call @system(%n) : (i64) -> ()"),
        ("func.func", "reserved", "func.func @mlir_exec_require(%a: i1, %b: i64, %c: i64, %d: i64) { return }", ""),
        ("func.func", "reserved", "func.func @__divti3() { return }", ""),
        ("memref.global", "race", "memref.global @count : memref<i32> = dense<0>", ""),
        ("memref.global", "no value", "memref.global constant @environ : memref<9xi64>", ""),
        (
            "memref.get_global",
            "written",
            TABLE,
            "%t = memref.get_global @table : memref<2xi32>  %v = memref.cast %t : memref<2xi32> to !m
             %w = arith.select %c, %v, %m : !m  memref.store %x, %w[%i] : !m",
        ),
        (
            "memref.get_global",
            "written",
            &format!(
                "{TABLE} func.func private @get() -> memref<2xi32> {{
                   %t = memref.get_global @table : memref<2xi32>  return %t : memref<2xi32> }}"
            ),
            "%t = func.call @get() : () -> memref<2xi32>  memref.store %x, %t[%i] : memref<2xi32>",
        ),
    ];
    for (op, reason, module, body) in cases {
        let source = format!(
            "!m = memref<?xi32>\n{module}
             func.func @f(%m: !m, %i: index, %n: i64, %x: i32, %c: i1) {{ {body}\n return }}"
        );
        let outcome = Compiler::new().compile_safe(&source);
        refused(outcome, ErrorKind::Compile, &[&format!("'{op}'"), reason]);
    }
}

#[test]
fn options_that_trust_the_source_are_refused() {
    let compilers = [
        ("checked(false)", Compiler::new().checked(false)),
        ("shared_lib", Compiler::new().shared_lib("libm.so.6")),
        ("symbol", Compiler::new().symbol("f", std::ptr::null())),
    ];
    for (option, compiler) in compilers {
        refused(compiler.compile_safe(""), ErrorKind::Compile, &[option]);
    }
}

#[test]
fn what_a_pipeline_makes_is_screened_and_checked() {
    let source = "func.func @f(%a: memref<?xf32>, %b: memref<?xf32>) {
        linalg.copy ins(%a : memref<?xf32>) outs(%b : memref<?xf32>)  return }";
    let lowering = Compiler::new().pipeline("convert-linalg-to-loops,convert-to-llvm");
    refused(
        lowering.compile_safe(source),
        ErrorKind::Compile,
        &["llvm."],
    );

    let loops = Compiler::new().pipeline("convert-linalg-to-parallel-loops");
    let copy = loops.compile_safe(source).unwrap().kernel("f").unwrap();
    let outcome = copy.call((&Array1::<f32>::ones(9), &mut Array1::<f32>::zeros(4)));
    refused(outcome, ErrorKind::Kernel, &["out of bounds", "size 4"]);
}

#[test]
fn new_buffers_hold_zeros_and_outlive_their_frees() {
    let source = "
        func.func private @local(%x: i64) -> memref<4xi64> {
          %stack = memref.alloca() : memref<4xi64>
          %c1 = arith.constant 1 : index
          memref.store %x, %stack[%c1] : memref<4xi64>
          return %stack : memref<4xi64>
        }
        func.func @f(%n: index, %x: i64) -> (memref<?xi64>, tensor<?xi64>, memref<4xi64>, memref<?xui8>) {
          %c0 = arith.constant 0 : index
          %heap = memref.alloc(%n) : memref<?xi64>
          memref.dealloc %heap : memref<?xi64>
          memref.store %x, %heap[%c0] : memref<?xi64>
          memref.dealloc %heap : memref<?xi64>
          %empty = tensor.empty(%n) : tensor<?xi64>
          %tensor = tensor.insert %x into %empty[%c0] : tensor<?xi64>
          %stack = call @local(%x) : (i64) -> memref<4xi64>
          %bytes = memref.alloc(%n) : memref<?xui8>
          return %heap, %tensor, %stack, %bytes : memref<?xi64>, tensor<?xi64>, memref<4xi64>, memref<?xui8>
        }";
    let program = Compiler::new().compile_safe(source).unwrap();
    // SAFETY: the source is what the safe entry made.
    let again: Program = unsafe { Compiler::new().compile(program.source()) }.unwrap();
    for (program, count) in [(&program, 5), (&program, 20_000), (&again, 20_000)] {
        // Freed memory that the kernel may be given.
        drop(vec![vec![-1_i64; count]; 4]);
        let (heap, tensor, stack, bytes): (Array1<i64>, Array1<i64>, Array1<i64>, Array1<u8>) =
            (program.kernel("f").unwrap().call_as((count, 7_i64))).unwrap();
        let expected = Array1::from_shape_fn(count, |at| if at == 0 { 7 } else { 0 });
        assert_eq!((&heap, &tensor), (&expected, &expected));
        assert_eq!((stack, bytes), (array![0, 7, 0, 0], Array1::zeros(count)));
    }
}

#[test]
fn parallel_loops_that_race_run_in_order() {
    let loops = [
        "scf.parallel (%i) = (%c0) to (%n) step (%c1)",
        "scf.forall (%i) in (%n)",
        "affine.parallel (%i) = (0) to (symbol(%n))",
    ];
    for head in loops {
        let chain = safe(&format!(
            "func.func @f(%m: memref<?xindex>, %n: index) {{
               %c0 = arith.constant 0 : index
               %c1 = arith.constant 1 : index
               {head} {{
                 %old = memref.load %m[%i] : memref<?xindex>
                 %new = arith.addi %old, %c1 : index
                 %next = arith.addi %i, %c1 : index
                 memref.store %new, %m[%next] : memref<?xindex>
               }}
               return
             }}"
        ));
        let mut counts = Array1::<usize>::zeros(300_001);
        chain.call((&mut counts, 300_000_usize)).unwrap();
        assert_eq!(counts, Array1::from_iter(0..300_001));
    }
}

#[test]
fn parallel_loops_keep_their_results_and_their_threads() {
    let source = "
        func.func @f(%t: tensor<4x6xi32>, %m: memref<?xi32>) -> (tensor<4x6xi32>, i32) {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %ten = arith.constant 10 : i32
          %doubled = scf.forall (%i, %j) = (0, 0) to (4, 6) step (1, 3) shared_outs(%out = %t) -> tensor<4x6xi32> {
            %part = tensor.extract_slice %t[%i, %j] [1, 3] [1, 1] : tensor<4x6xi32> to tensor<3xi32>
            %twice = arith.addi %part, %part : tensor<3xi32>
            scf.forall.in_parallel {
              tensor.parallel_insert_slice %twice into %out[%i, %j] [1, 3] [1, 1] : tensor<3xi32> into tensor<4x6xi32>
            }
          }
          %n = memref.dim %m, %c0 : memref<?xi32>
          %sum = scf.parallel (%i) = (%c0) to (%n) step (%c1) init (%ten) -> i32 {
            %x = memref.load %m[%i] : memref<?xi32>
            scf.reduce(%x : i32) {
            ^bb0(%a: i32, %b: i32):
              %both = arith.addi %a, %b : i32
              scf.reduce.return %both : i32
            }
          }
          return %doubled, %sum : tensor<4x6xi32>, i32
        }";
    let (kernel, t) = (
        safe(source),
        Array2::from_shape_fn((4, 6), |(i, j)| (6 * i + j) as i32),
    );
    let (doubled, sum): (Array2<i32>, i32) = kernel.call_as((&t, &array![1, 2, 3])).unwrap();
    assert_eq!((doubled, sum), (&t * 2, 16));
    let report = kernel.program().explain().to_string();
    assert!(report.contains("partial results, parallel"), "{report}");
}

#[test]
fn callbacks_and_constants_are_allowed() {
    let source = "
        module attributes {llvm.module_asm = [\"no assembler takes this\"]} {
        memref.global constant @table : memref<2xi32> = dense<[3, 4]>
        func.func private @negate(memref<2xi32>)
        func.func @f(%m: memref<2xi32> {llvm.align = 4096}) attributes {llvm.emit_c_interface} {
          %table = memref.get_global @table : memref<2xi32>
          memref.copy %table, %m : memref<2xi32> to memref<2xi32>
          call @negate(%m) : (memref<2xi32>) -> ()
          return
        }}";
    let compiler = Compiler::new().callback("negate", |mut m: ArrayViewMut1<i32>| m *= -1);
    let (program, mut m) = (compiler.compile_safe(source).unwrap(), array![0, 0]);
    program.kernel("f").unwrap().call((&mut m,)).unwrap();
    assert_eq!(m, array![-3, -4]);
}

#[test]
fn sums_that_wrap_around_do_not_pass_the_checks() {
    let pad = safe(
        "func.func @f(%t: tensor<?xi32>, %by: index) -> tensor<?xi32> {
           %zero = arith.constant 0 : i32
           %padded = tensor.pad %t low[%by] high[%by] {
           ^bb0(%i: index):
             tensor.yield %zero : i32
           } : tensor<?xi32> to tensor<?xi32>
           return %padded : tensor<?xi32>
         }",
    );
    let outcome = pad.call((&array![1, 2, 3, 4], i64::MAX));
    refused(outcome, ErrorKind::Shape, &["cannot pad"]);

    let count = safe(
        "func.func @f(%m: memref<?xindex>, %start: index, %end: index) {
           %c4 = arith.constant 4 : index
           scf.for %i = %start to %end step %c4 {
             %past = arith.subi %i, %start : index
             %at = arith.shrui %past, %c4 : index
             memref.store %i, %m[%at] : memref<?xindex>
           }
           return
         }",
    );
    let mut m = Array1::<i64>::zeros(9);
    count.call((&mut m, 10_i64, i64::MIN + 5)).unwrap();
    let outcome = count.call((&mut m, i64::MAX - 10, i64::MAX));
    refused(outcome, ErrorKind::Kernel, &["step of 4", "overflows"]);
    assert_eq!(m, Array1::zeros(9));
}

#[test]
fn iterations_that_meet_by_wrapping_around_are_an_error() {
    let rows = [
        "%row = arith.muli %i, %x : index",
        "%read = memref.load %rows[%i] : memref<?xindex>  %row = arith.muli %read, %x : index",
    ];
    for row in rows {
        let kernel = safe(&format!(
            "func.func @f(%m: memref<?xindex>, %rows: memref<?xindex>, %x: index) {{
               %c0 = arith.constant 0 : index  %c4 = arith.constant 4 : index
               %n = memref.dim %rows, %c0 : memref<?xindex>
               scf.for %i = %c0 to %n step %c4 {{
                 {row}
                 %old = memref.load %m[%row] : memref<?xindex>
                 %new = arith.addi %old, %i : index
                 memref.store %new, %m[%row] : memref<?xindex>
               }}
               return
             }}"
        ));
        let (mut m, rows) = (Array1::<i64>::zeros(400), Array1::from_iter(0..400_i64));
        let outcome = kernel.call((&mut m, &rows, 1_i64 << 62));
        refused(outcome, ErrorKind::Kernel, &["may overflow 64 bits"]);
        kernel.call((&mut m, &rows, 1_i64)).unwrap();
        assert_eq!(m.sum(), (0..400).step_by(4).sum::<i64>(), "{row}");
    }
}

#[test]
fn a_loop_whose_index_wraps_at_each_step_does_not_run_on_threads() {
    let kernel = safe(
        "func.func @f(%m: memref<?xi64>, %end: index, %step: index) {
           %c0 = arith.constant 0 : index  %scale = arith.constant 1073741824 : index
           %one = arith.constant 1 : i64
           scf.for %i = %c0 to %end step %step {
             %at = arith.muli %i, %scale : index
             %old = memref.load %m[%at] : memref<?xi64>
             %new = arith.addi %old, %one : i64
             memref.store %new, %m[%at] : memref<?xi64>
           }
           return
         }",
    );
    let mut m = array![0_i64];
    let outcome = kernel.call((&mut m, 1_i64 << 56, 1_i64 << 34));
    refused(outcome, ErrorKind::Kernel, &["may overflow 64 bits"]);
    kernel.call((&mut m, i64::MIN, 1_i64)).unwrap();
    kernel.call((&mut m, 1_i64, 1_i64 << 34)).unwrap();
    assert_eq!(m, array![1]);
}

#[test]
fn a_check_for_overflow_may_stand_inside_a_kernel() {
    let kernel = safe(
        "func.func @f(%m: memref<?x?xindex>, %places: memref<?xindex>, %x: index) {
           %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
           %n = memref.dim %places, %c0 : memref<?xindex>
           scf.for %i = %c0 to %n step %c1 {
             %place = memref.load %places[%i] : memref<?xindex>
             %column = arith.muli %place, %x : index
             memref.store %i, %m[%i, %column] : memref<?x?xindex>
           }
           return
         }",
    );
    let (mut m, places) = (Array2::<i64>::zeros((3, 5)), array![2_i64, 0, 2]);
    kernel.call((&mut m, &places, 2_i64)).unwrap();
    assert_eq!(m, array![[0, 0, 0, 0, 0], [1, 0, 0, 0, 0], [0, 0, 0, 0, 2]]);
    let outcome = kernel.call((&mut m, &places, i64::MIN));
    refused(outcome, ErrorKind::Kernel, &["may overflow 64 bits"]);
}

#[test]
fn no_array_gets_a_negative_size() {
    const EMPTY: &str = "%e = tensor.empty(%d, %d, %c2, %c2) : !t";
    // Each makes `%e` from `%n`, in a way that leaves no allocation of that size.
    let cases = [
        (
            "%e = bufferization.alloc_tensor(%n, %n, %c2, %c2) : !t".to_owned(),
            -1000_i64,
            "-1000 is negative",
        ),
        (
            format!(
                "%m = memref.alloc(%n) : memref<?xi8>  %d = memref.dim %m, %c0 : memref<?xi8>  {EMPTY}"
            ),
            -1000,
            "-1000 is negative",
        ),
        (
            format!(
                "%m = memref.alloc(%n) : memref<0x8x?xi8>
                 %c = memref.collapse_shape %m [[0], [1, 2]] : memref<0x8x?xi8> into memref<0x?xi8>
                 %d = memref.dim %c, %c1 : memref<0x?xi8>  {EMPTY}"
            ),
            (1 << 61) - 125,
            "would overflow",
        ),
    ];
    for (make, size, cause) in cases {
        let kernel = safe(&format!(
            "!t = tensor<?x?x?x?xi64>
             func.func @f(%n: index, %low: index, %x: i64) -> i64 {{
               %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %c2 = arith.constant 2 : index
               {make}
               %f = linalg.fill ins(%x : i64) outs(%e : !t) -> !t
               %r = tensor.pad %f low[%low, %low, 1, 1] high[0, 0, 0, 0] {{
               ^bb0(%i: index, %j: index, %k: index, %l: index):
                 tensor.yield %x : i64
               }} : !t to !t
               %y = tensor.extract %r[%c0, %c0, %c0, %c0] : !t
               return %y : i64
             }}"
        ));
        assert_eq!(kernel.call_as::<i64>((3_i64, 1_i64, 7_i64)).unwrap(), 7);
        let error = kernel.call((size, 1002_i64, 7_i64)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_loop_may_span_more_than_half_of_all_numbers() {
    const BOUNDS: [[i64; 4]; 4] = [
        [-1 << 62, 1 << 62, 1 << 60, 8],
        [i64::MIN, i64::MAX, 6_148_914_691_236_517_205, 3],
        [-6 << 60, 6 << 60, 1 << 57, 96],
        [i64::MAX - 100, i64::MAX, 1, 100],
    ];
    for [start, end, step, trips] in BOUNDS {
        // Each bound is an argument or a constant.
        for known in 0..8 {
            let bound = |(at, (name, value))| match known >> at & 1 {
                0 => format!("%{name} = arith.index_cast %arg{at} : i64 to index\n"),
                _ => format!("%{name} = arith.constant {value} : index\n"),
            };
            let bounds = [("start", start), ("end", end), ("step", step)];
            let bounds: String = bounds.into_iter().enumerate().map(bound).collect();
            let kernel = safe(&format!(
                "func.func @f(%arg0: i64, %arg1: i64, %arg2: i64, %none: i64, %one: i64) -> i64 {{
                   {bounds}
                   %count = scf.for %i = %start to %end step %step iter_args(%sum = %none) -> i64 {{
                     %next = arith.addi %sum, %one : i64
                     scf.yield %next : i64
                   }}
                   return %count : i64
                 }}"
            ));
            let count: i64 = kernel.call_as((start, end, step, 0_i64, 1_i64)).unwrap();
            assert_eq!(count, trips, "{bounds}");
        }
    }
}

#[test]
fn a_parallel_loop_starts_however_many_iterations_it_has() {
    let kernel = safe(
        r#"func.func @f(%start: index, %rows: index, %columns: index) {
           %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
           scf.parallel (%i, %j) = (%c0, %start) to (%rows, %columns) step (%c1, %c1) {
             %both = arith.ori %i, %j : index
             %is_near = arith.cmpi ule, %both, %c1 : index
             cf.assert %is_near, "too far"
           }
           return
         }"#,
    );
    kernel.call((0_i64, 2_i64, 2_i64)).unwrap();
    for bounds in [
        (0, 1_i64 << 32, 1_i64 << 32),
        (0, 1 << 40, 1 << 23),
        (i64::MIN, 1, 1),
    ] {
        refused(kernel.call(bounds), ErrorKind::Kernel, &["too far"]);
    }
}

#[test]
fn a_loop_that_is_cut_into_tiles_or_chunks_refuses_huge_bounds() {
    let bodies = [
        "%from = arith.subi %j, %c1 : index  %to = arith.addi %j, %c0 : index
         %add = memref.load %m[%from] : memref<?xindex>",
        "%row = arith.subi %i, %start : index  %key = memref.load %keys[%row] : memref<?xindex>
         %mixed = arith.xori %key, %j : index  %to = arith.andi %mixed, %c1 : index
         %add = arith.constant 1 : index",
    ];
    for body in bodies {
        let source = format!(
            "func.func @f(%m: memref<?xindex>, %keys: memref<?xindex>, %start: index, %end: index) {{
               %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index
               %n = memref.dim %m, %c0 : memref<?xindex>
               scf.for %i = %start to %end step %c1 {{
                 scf.for %j = %c1 to %n step %c1 {{
                   {body}
                   %old = memref.load %m[%to] : memref<?xindex>
                   %new = arith.addi %old, %add : index
                   memref.store %new, %m[%to] : memref<?xindex>
                 }}
               }}
               return
             }}"
        );
        let keys = Array1::from_iter(0..100_i64);
        let run = |compiler: Compiler, start: i64| {
            // SAFETY: it only loads and stores, and those are checked.
            let kernel = unsafe { compiler.compile(&source) }?.kernel("f")?;
            let mut m = Array1::from_iter(0..1000_i64);
            kernel.call((&mut m, &keys, start, start + 100)).map(|_| m)
        };
        let expected = run(Compiler::new().optimize(false), 1 << 60).unwrap();
        assert_eq!(run(Compiler::new(), 1 << 60).unwrap(), expected);
        let outcome = run(Compiler::new(), i64::MAX - 100);
        refused(outcome, ErrorKind::Kernel, &["may overflow 64 bits"]);
    }
}

#[test]
fn a_kernel_that_another_thread_cancels_writes_no_result() {
    // Row 0 fails after a while. The others sum %terms in parts, some of them after that.
    let kernel = safe(
        "func.func @f(%terms: memref<?xi64>, %out: memref<?x2xi64>, %rounds: index) {
           %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %one = arith.constant 1 : i64
           %n = memref.dim %out, %c0 : memref<?x2xi64>
           scf.for %i = %c0 to %n step %c1 {
             %times = arith.addi %i, %c1 : index
             %spins = arith.muli %times, %rounds : index
             %hash = scf.for %k = %c0 to %spins step %c1 iter_args(%x = %one) -> i64 {
               %square = arith.muli %x, %x : i64  %next = arith.addi %square, %one : i64
               scf.yield %next : i64
             }
             %row = arith.index_cast %i : index to i64
             %quotient = arith.divui %hash, %row : i64
             memref.store %quotient, %out[%i, %c0] : memref<?x2xi64>
             %sum = memref.subview %out[%i, 1] [1, 1] [1, 1] : memref<?x2xi64> to memref<i64, strided<[], offset: ?>>
             linalg.reduce { arith.addi } ins(%terms : memref<?xi64>) outs(%sum : memref<i64, strided<[], offset: ?>>) dimensions = [0]
           }
           return
         }",
    );
    let (terms, pool) = (
        Array1::<i64>::ones(4_000_000),
        rayon::ThreadPoolBuilder::new().num_threads(2),
    );
    let (mut out, pool) = (Array2::<i64>::zeros((8, 2)), pool.build().unwrap());
    let outcome = pool.install(|| kernel.call((&terms, &mut out, 10_000_000_usize)).map(drop));
    refused(outcome, ErrorKind::Kernel, &["division by zero"]);
    let is_whole = |&sum: &i64| sum == 0 || sum == 4_000_000;
    assert!(out.column(1).iter().all(is_whole), "{out}");
}
