use mlir_exec::{Compiler, ErrorKind};
use ndarray::{Array1, array};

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
    let program = compile_with(Compiler::new().checked(true), &source);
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
    let program = compile_with(
        Compiler::new().checked(true),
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
