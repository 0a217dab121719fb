use mlir_exec::{Compiler, ErrorKind};
use ndarray::{Array1, Array2, Array3, arr0, array};

use crate::support::*;

#[test]
fn each_kind_of_access_is_refused_just_past_its_bounds() {
    // Each body works on arrays of 8, and is in bounds for `%i` from 0 to its number.
    let bodies = [
        (7, "%x = memref.load %m[%i] : !m"),
        (7, "memref.store %one, %m[%i] : !m"),
        (
            7,
            "%x = memref.atomic_rmw addi %one, %m[%i] : (i32, !m) -> i32",
        ),
        (3, "%x = affine.load %m[%i * 2] : !m"),
        (7, "affine.store %one, %m[symbol(%i)] : !m"),
        (7, "%x = tensor.extract %t[%i] : !t"),
        (7, "%x = tensor.insert %one into %t[%i] : !t"),
        (4, "%x = vector.load %m[%i] : !m, !v"),
        (4, "vector.store %ones, %m[%i] : !m, !v"),
        (
            4,
            "%x = vector.transfer_read %m[%i], %one {in_bounds = [true]} : !m, !v",
        ),
        (
            4,
            "vector.transfer_write %ones, %m[%i] {in_bounds = [true]} : !v, !m",
        ),
        (
            6,
            "%x = vector.maskedload %m[%i], %two, %ones : !m, vector<4xi1>, !v into !v",
        ),
        (
            6,
            "vector.maskedstore %m[%i], %two, %ones : !m, vector<4xi1>, !v",
        ),
        (
            6,
            "vector.compressstore %m[%i], %two, %ones : !m, vector<4xi1>, !v",
        ),
        (
            2,
            "%x = vector.gather %m[%i][%spread], %two, %ones : !m, !v, vector<4xi1>, !v into !v",
        ),
        (
            3,
            "%x = memref.subview %m[%i] [3] [2] : !m to memref<3xi32, strided<[2], offset: ?>>",
        ),
        (
            8,
            "%x = memref.subview %m[0] [%i] [1] : !m to memref<?xi32, strided<[1]>>",
        ),
        (
            5,
            "%x = tensor.extract_slice %t[%i] [3] [1] : !t to tensor<3xi32>",
        ),
        (
            0,
            "%x = tensor.insert_slice %t into %t[%i] [%n] [1] : !t into !t",
        ),
        (
            4,
            "%b = memref.alloca() : memref<12xi8>\n %x = memref.view %b[%i][] : memref<12xi8> to memref<2xi32>",
        ),
    ];
    let function = |(index, (_, body)): (usize, &(i64, &str))| {
        format!(
            "func.func @f{index}(%m: !m, %t: !t, %i: index) {{
               %n = arith.constant 8 : index
               %one = arith.constant 1 : i32
               %ones = arith.constant dense<1> : !v
               %spread = arith.constant dense<[0, 5, 100, -100]> : !v
               %two = vector.constant_mask [2] : vector<4xi1>
               {body} loc(\"case{index}\")
               return
             }}"
        )
    };
    let source = "!m = memref<?xi32>\n!t = tensor<?xi32>\n!v = vector<4xi32>\n".to_owned()
        + &bodies.iter().enumerate().map(function).collect::<String>();
    let program = compile(&source);
    let (mut memref, tensor) = (Array1::<i32>::zeros(8), Array1::<i32>::zeros(8));
    for (index, (last, body)) in bodies.into_iter().enumerate() {
        let kernel = program.kernel(&format!("f{index}")).unwrap();
        for inside in [0, last] {
            kernel
                .call((&mut memref, &tensor, inside))
                .unwrap_or_else(|error| panic!("{body}: {error}"));
        }
        for outside in [-1, last + 1, 1 << 40] {
            let error = kernel
                .call((&mut memref, &tensor, outside))
                .expect_err(body);
            assert_eq!(
                (error.kind(), error.location()),
                (ErrorKind::Kernel, Some(&*format!("case{index}"))),
                "{error}"
            );
        }
    }
}

#[test]
fn divisions_and_parallel_loops_are_checked() {
    let program = compile(
        "!t = tensor<?xi32>
         func.func @scalar(%a: i32, %b: i32) -> i32 {
           %q = arith.divsi %a, %b : i32
           return %q : i32
         }
         func.func @tensors(%a: !t, %b: !t) -> !t {
           %q = arith.remui %a, %b : !t
           return %q : !t
         }
         func.func @named(%a: memref<?xi32>, %b: memref<?xi32>) {
           linalg.div ins(%a, %b : memref<?xi32>, memref<?xi32>) outs(%a : memref<?xi32>)
           return
         }
         func.func @vectors(%a: memref<2xi32>) {
           %v = affine.vector_load %a[0] : memref<2xi32>, vector<2xi32>
           %q = arith.floordivsi %v, %v : vector<2xi32>
           affine.vector_store %q, %a[0] : memref<2xi32>, vector<2xi32>
           return
         }
         func.func @fill(%a: memref<?xi32>, %n: index) {
           %one = arith.constant 1 : i32
           scf.forall (%i) in (%n) { memref.store %one, %a[%i] : memref<?xi32> }
           return
         }",
    );
    let kernel = |name| program.kernel(name).unwrap();
    refused(
        kernel("scalar").call((1, 0)),
        ErrorKind::Kernel,
        &["division by zero", ":3:"],
    );
    refused(
        kernel("scalar").call((i32::MIN, -1)),
        ErrorKind::Kernel,
        &["overflows"],
    );
    assert_eq!(
        kernel("scalar").call_as::<i32>((i32::MIN, 2)).unwrap(),
        i32::MIN / 2
    );
    refused(
        kernel("tensors").call((&array![7, 8], &array![2, 0])),
        ErrorKind::Kernel,
        &["division by zero"],
    );
    assert_eq!(
        kernel("tensors")
            .call_as::<Array1<i32>>((&array![7, 8], &array![2, 3]))
            .unwrap(),
        array![1, 2]
    );
    refused(
        kernel("named").call((&mut array![7, 8], &array![2, 0])),
        ErrorKind::Kernel,
        &["division by zero"],
    );
    refused(
        kernel("vectors").call((&mut array![7, 0],)),
        ErrorKind::Kernel,
        &["division by zero"],
    );
    kernel("vectors").call((&mut array![7, -1],)).unwrap();
    let mut large = Array1::<i32>::zeros(1 << 20);
    refused(
        kernel("fill").call((&mut large, (1usize << 20) + 1)),
        ErrorKind::Kernel,
        &["index 1048576", "size 1048576"],
    );
    kernel("fill").call((&mut large, 1usize << 20)).unwrap();
    assert_eq!(large.sum(), 1 << 20);
}

#[test]
fn a_check_that_leaves_its_loops_is_exact() {
    // `a[i * pitch + j + shift]` for `i < rows` and `j < columns`.
    let sum = kernel(
        "func.func @sum(%a: memref<?xi64>, %rows: index, %columns: index, %pitch: index, %shift: index) -> i64 {
           %zero = arith.constant 0 : i64
           %sum = affine.for %i = 0 to %rows iter_args(%outer = %zero) -> i64 {
             %row = affine.for %j = 0 to %columns iter_args(%inner = %outer) -> i64 {
               %start = arith.muli %i, %pitch : index
               %near = arith.addi %start, %j : index
               %at = arith.addi %near, %shift : index
               %x = memref.load %a[%at] : memref<?xi64>
               %next = arith.addi %inner, %x : i64
               affine.yield %next : i64
             }
             affine.yield %row : i64
           }
           return %sum : i64
         }",
    );
    let a = Array1::from_iter(0..12_i64);
    let edges = [
        i64::MIN,
        -(1 << 62),
        -4,
        -1,
        0,
        1,
        4,
        5,
        8,
        1 << 62,
        i64::MAX,
    ];
    for (rows, columns) in [(0, 9), (9, 0), (1, 1), (3, 4), (5, 2)] {
        for (pitch, shift) in edges.into_iter().flat_map(|a| edges.map(|b| (a, b))) {
            let at = |(i, j): (i64, i64)| i.wrapping_mul(pitch).wrapping_add(j).wrapping_add(shift);
            let places = (0..rows)
                .flat_map(|i| (0..columns).map(move |j| (i, j)))
                .map(at);
            let expected: Option<i64> = places.map(|at| a.get(at as usize)).sum();
            let found = sum.call_as::<i64>((&a, rows, columns, pitch, shift));
            assert_eq!(found.ok(), expected, "{rows} {columns} {pitch} {shift}");
        }
    }
}

#[test]
fn a_lookup_stays_vectorized_and_names_its_bad_index() {
    let program = compile(
        "func.func @lookup(%table: tensor<?xf32>, %ids: tensor<?xindex>, %out: tensor<?xf32>) -> tensor<?xf32> {
           %r = linalg.map ins(%ids : tensor<?xindex>) outs(%out : tensor<?xf32>) (%i: index, %o: f32) {
             %v = tensor.extract %table[%i] : tensor<?xf32>
             linalg.yield %v : f32
           }
           return %r : tensor<?xf32>
         }",
    );
    assert!(program.explain().to_string().contains("vectorized"));
    let (lookup, table) = (program.kernel("lookup").unwrap(), array![5.0_f32, 6.0, 7.0]);
    let (mut ids, out) = (
        Array1::from_iter((0..100_001_usize).map(|i| i % 3)),
        Array1::<f32>::zeros(100_001),
    );
    assert_eq!(
        lookup.call_as::<Array1<f32>>((&table, &ids, &out)).unwrap(),
        ids.map(|&i| table[i])
    );
    for at in [0, 77_777, 100_000] {
        let old = std::mem::replace(&mut ids[at], 9);
        refused(
            lookup.call((&table, &ids, &out)),
            ErrorKind::Kernel,
            &["tensor.extract", "index 9", "size 3", ":3:"],
        );
        ids[at] = old;
    }
}

#[test]
fn dimensions_casts_steps_and_atomic_divisions_are_checked() {
    let program = compile(
        "func.func @dim(%a: memref<?x?xf32>, %axis: index) -> index {
           %n = memref.dim %a, %axis : memref<?x?xf32>
           return %n : index
         }
         func.func @cast(%a: memref<?x?xf32>) -> f32 {
           %any = memref.cast %a : memref<?x?xf32> to memref<*xf32>
           %m = memref.cast %any : memref<*xf32> to memref<f32>
           %v = memref.load %m[] : memref<f32>
           return %v : f32
         }
         func.func @step(%a: memref<?x?xf32>, %step: index) {
           %one = arith.constant 1.0 : f32
           scf.forall (%i) = (0) to (2) step (%step) { memref.store %one, %a[%i, %i] : memref<?x?xf32> }
           return
         }
         func.func @reinterpret(%a: memref<?x?xf32>, %n: index) -> memref<?xf32> {
           %flat = memref.reinterpret_cast %a to offset: [0], sizes: [%n], strides: [1] : memref<?x?xf32> to memref<?xf32>
           return %flat : memref<?xf32>
         }
         func.func @shrink(%count: memref<i32>, %by: i32) {
           %old = memref.generic_atomic_rmw %count[] : memref<i32> {
           ^bb0(%v: i32):
             %r = arith.ceildivsi %v, %by : i32
             memref.atomic_yield %r : i32
           }
           return
         }",
    );
    let (kernel, mut a) = (
        |name| program.kernel(name).unwrap(),
        Array2::<f32>::zeros((2, 3)),
    );
    assert_eq!(kernel("dim").call_as::<usize>((&a, 1_i64)).unwrap(), 3);
    for axis in [2, -1, 1_i64 << 40] {
        refused(
            kernel("dim").call((&a, axis)),
            ErrorKind::Kernel,
            &["rank 2"],
        );
    }
    refused(kernel("cast").call((&a,)), ErrorKind::Shape, &["rank 0"]);
    refused(
        kernel("step").call((&mut a, 0_i64)),
        ErrorKind::Kernel,
        &["step 0"],
    );
    kernel("reinterpret").call((&a, 6_i64)).unwrap();
    refused(
        kernel("reinterpret").call((&a, 7_i64)),
        ErrorKind::Kernel,
        &["index 6"],
    );
    refused(
        kernel("shrink").call((&mut arr0(7), 0)),
        ErrorKind::Kernel,
        &["division by zero"],
    );
}

#[test]
fn sizes_are_checked_beside_dynamic_ones_through_mod_and_after_any_pass() {
    let mixed = "func.func @f(%a: memref<?x3xf32>, %b: memref<4x5xf32>, %c: memref<?x5xf32>) {
        linalg.matmul ins(%a, %b : memref<?x3xf32>, memref<4x5xf32>) outs(%c : memref<?x5xf32>)
        return
      }";
    refused(
        unsafe { Compiler::new().compile(mixed) },
        ErrorKind::Compile,
        &["is 3", "is 4"],
    );

    let fold = kernel(
        r#"func.func @fold(%x: memref<?xi32>, %bins: memref<?xi32>) {
             linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ((i + 1) mod 8)>], iterator_types = ["reduction"]}
                 ins(%x : memref<?xi32>) outs(%bins : memref<?xi32>) {
             ^bb0(%value: i32, %sum: i32):
               linalg.yield %value : i32
             }
             return
           }"#,
    );
    let mut bins = Array1::<i32>::zeros(3);
    refused(
        fold.call((&array![1, 2, 3], &mut bins)),
        ErrorKind::Shape,
        &["at least 4"],
    );
    assert_eq!(bins, array![0, 0, 0]);
    fold.call((&array![1, 2], &mut bins)).unwrap();
    assert_eq!(bins, array![0, 1, 2]);

    let tosa = r#"!t = tensor<1x?x?xf32>
        func.func @f(%a: !t, %b: !t) -> !t {
          %zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
          %p = tosa.matmul %a, %b, %zero, %zero : (!t, !t, tensor<1xf32>, tensor<1xf32>) -> !t
          return %p : !t
        }"#;
    let to_loops = "func.func(tosa-to-linalg-named, tosa-to-arith, canonicalize), \
        one-shot-bufferize{bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map}, convert-linalg-to-loops";
    let product = compile_with(Compiler::new().pipeline(to_loops), tosa)
        .kernel("f")
        .unwrap();
    let ones = |rows, columns| Array3::<f32>::ones((1, rows, columns));
    assert_eq!(
        product
            .call_as::<Array3<f32>>((&ones(2, 3), &ones(3, 4)))
            .unwrap(),
        ones(2, 4) * 3.0
    );
    refused(
        product.call((&ones(2, 3), &ones(5, 4))),
        ErrorKind::Shape,
        &["equal sizes"],
    );
}

#[test]
fn the_stack_does_not_overflow() {
    let program = compile(
        "func.func @depth(%n: i64) -> f64 {
           %zero = arith.constant 0 : i64
           %one = arith.constant 1 : i64
           %last = arith.cmpi eq, %n, %zero : i64
           %r = scf.if %last -> f64 {
             %start = arith.constant 16.0 : f64
             scf.yield %start : f64
           } else {
             %less = arith.subi %n, %one : i64
             %inner = func.call @depth(%less) : (i64) -> f64
             %root = math.sqrt %inner : f64
             scf.yield %root : f64
           }
           return %r : f64
         }
         func.func private @touch(%a: memref<?xi8>) {
           %c0 = arith.constant 0 : index
           memref.prefetch %a[%c0], read, locality<3>, data : memref<?xi8>
           return
         }
         func.func @dynamic(%n: index) {
           %buffer = memref.alloca(%n) : memref<?xi8>
           func.call @touch(%buffer) : (memref<?xi8>) -> ()
           return
         }
         func.func @fixed() {
           %buffer = memref.alloca() : memref<100000000xi8>
           %any = memref.cast %buffer : memref<100000000xi8> to memref<?xi8>
           func.call @touch(%any) : (memref<?xi8>) -> ()
           return
         }",
    );
    let kernel = |name| program.kernel(name).unwrap();
    refused(
        kernel("depth").call((100_000_000_i64,)),
        ErrorKind::Kernel,
        &["stack", ":1:"],
    );
    assert_eq!(kernel("depth").call_as::<f64>((2_i64,)).unwrap(), 2.0);
    kernel("dynamic").call((10_000_usize,)).unwrap();
    refused(
        kernel("dynamic").call((1_usize << 30,)),
        ErrorKind::Kernel,
        &["stack", "1073741824"],
    );
    kernel("fixed").call(()).unwrap();
}

#[test]
fn without_checks_the_source_is_trusted() {
    let source = "func.func @f(%a: memref<?xf32>, %i: index) -> f32 {
        %v = memref.load %a[%i] : memref<?xf32>
        return %v : f32
      }";
    let (all, unchecked) = (
        array![1.0_f32, 2.0],
        compile_with(Compiler::new().checked(false), source),
    );
    let first = all.slice(ndarray::s![..1]);
    assert_eq!(
        unchecked
            .kernel("f")
            .unwrap()
            .call_as::<f32>((first, 1_usize))
            .unwrap(),
        2.0
    );
}

#[test]
fn a_masked_transfer_is_checked_in_each_dimension() {
    let sum = kernel(
        "func.func @sum(%a: memref<?x?xi32>, %rows: index, %columns: index) -> i32 {
           %c0 = arith.constant 0 : index
           %zero = arith.constant 0 : i32
           %mask = vector.create_mask %rows, %columns : vector<4x8xi1>
           %v = vector.transfer_read %a[%c0, %c0], %zero, %mask
               {in_bounds = [true, true], permutation_map = affine_map<(i, j) -> (j, i)>} : memref<?x?xi32>, vector<8x4xi32>
           %sum = vector.multi_reduction <add>, %v, %zero [0, 1] : vector<8x4xi32> to i32
           return %sum : i32
         }",
    );
    let a = ndarray::Array2::<i32>::ones((2, 5));
    let call = |rows: usize, columns: usize| sum.call_as::<i32>((&a, rows, columns));
    assert_eq!([call(2, 5).unwrap(), call(4, 0).unwrap()], [10, 0]);
    refused(call(3, 5), ErrorKind::Kernel, &["index 2", "dimension 0"]);
    refused(call(2, 6), ErrorKind::Kernel, &["index 5", "dimension 1"]);
}

#[test]
fn a_check_that_leaves_a_skipped_block_ignores_its_poison() {
    let copy = kernel(
        "func.func @copy(%a: memref<?xi32>, %b: memref<?xi32>, %runs: i1) {
           scf.if %runs {
             %poison = ub.poison : i1
             scf.if %poison { linalg.copy ins(%a : memref<?xi32>) outs(%b : memref<?xi32>) }
           }
           return
         }",
    );
    let mut b = array![0];
    copy.call((&array![1, 2], &mut b, false)).unwrap();
    assert_eq!(b, array![0]);
}

#[test]
fn a_tensor_that_poison_chooses_is_still_an_array() {
    let source = "
        func.func @choose(%a: tensor<2xi64>, %b: tensor<2xi64>, %n: i32) -> tensor<2xi64> {
          %huge = arith.constant 1.0e18 : f64
          %poison = arith.fptoui %huge : f64 to i32
          %first = arith.cmpi eq, %n, %poison : i32
          %chosen = arith.select %first, %a, %b : tensor<2xi64>
          return %chosen : tensor<2xi64>
        }";
    let (a, b) = (array![1_i64, 2], array![3_i64, 4]);
    for optimize in [false, true] {
        // SAFETY: the kernel has no pointers, frees or threads.
        let program = unsafe { Compiler::new().optimize(optimize).compile(source) }.unwrap();
        let choose = program.kernel("choose").unwrap();
        let chosen: Array1<i64> = choose.call_as((&a, &b, 0_i32)).unwrap();
        assert!(chosen == a || chosen == b, "{chosen}");
    }
}

#[test]
fn an_index_that_is_poison_is_checked_like_any_other() {
    let sources = [
        "%w = arith.fptosi %real : f64 to i64",
        "%w = arith.fptoui %real : f64 to i64",
        "%w = arith.shli %x, %x : i64",
        "%w = arith.shrui %x, %x : i64",
        "%w = arith.muli %x, %x overflow<nsw, nuw> : i64",
        "%w = ub.poison : i64",
        "%v = vector.broadcast %x : i64 to vector<2xi64>  %w = vector.extract %v[-1] : i64 from vector<2xi64>",
        "%o = arith.cmpf ord, %real, %real fastmath<fast> : f64  %w = arith.extui %o : i1 to i64",
    ];
    for (source, optimize) in sources
        .iter()
        .flat_map(|source| [(source, false), (source, true)])
    {
        // With constants, LLVM finds the poison, and would drop the check or all of the function.
        let source = format!(
            "func.func @f(%table: memref<?xi64>, %out: memref<?xi64>) {{
               %c0 = arith.constant 0 : index
               %n = memref.dim %out, %c0 : memref<?xi64>
               scf.forall (%i) in (%n) {{
                 %real = arith.constant 0x7FF8000000000000 : f64
                 %x = arith.constant 0x4000000000000001 : i64
                 {source}
                 %at = arith.index_cast %w : i64 to index
                 %found = memref.load %table[%at] : memref<?xi64>
                 memref.store %found, %out[%i] : memref<?xi64>
               }}
               return
             }}"
        );
        let program = compile_with(Compiler::new().optimize(optimize), &source);
        let (look_up, mut out) = (program.kernel("f").unwrap(), Array1::<i64>::zeros(70));
        let outcome = look_up.call((&Array1::<i64>::zeros(0), &mut out));
        refused(outcome, ErrorKind::Kernel, &["out of bounds", "size 0"]);
        if look_up.call((&array![7_i64, 7], &mut out)).is_ok() {
            assert_eq!(out, Array1::from_elem(70, 7));
        }
    }
}
