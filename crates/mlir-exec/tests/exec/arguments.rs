use half::{bf16, f16};
use mlir_exec::{
    Argument, Buffer, DynValue, Element, ElementType, ErrorKind, Layout, Program, Scalar,
};
use ndarray::{Array1, Array2, ArrayD, Ix1, IxDyn, arr0, array, s};
use num_complex::{Complex32, Complex64};

use crate::support::*;

const MATMUL: &str = "
func.func @mm(%a: memref<?x?xf32>, %b: memref<?x4xf32>, %c: memref<?x4xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%c : memref<?x4xf32>)
  linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x4xf32>) outs(%c : memref<?x4xf32>)
  return
}";

#[test]
fn every_element_type_passes_as_a_scalar_and_in_arrays() {
    fn exchange<T>(program: &Program, ty: &str, old: T, new: T)
    where
        Argument<'static>: From<T>,
        T: Element + PartialEq + mlir_exec::FromResult,
    {
        let mut array = array![new, old, old];
        let kernel = program.kernel(ty).unwrap();
        let (previous, copy): (T, Buffer<T, Ix1>) = kernel
            .call_as([Argument::from(new), (&mut array).into()])
            .unwrap();
        assert_eq!((previous, &array), (old, &array![new, new, old]), "{ty}");
        assert_eq!(copy, array);
    }
    let types = "i1 i8 i16 i32 i64 si8 si64 ui8 ui16 ui32 ui64 index f16 bf16 f32 f64 complex<f32> complex<f64>";
    let function = |ty| {
        format!(
            "func.func @\"{ty}\"(%new: {ty}, %a: memref<?x{ty}>) -> ({ty}, memref<?x{ty}>) {{
               %i = arith.constant 1 : index
               %old = memref.load %a[%i] : memref<?x{ty}>
               memref.store %new, %a[%i] : memref<?x{ty}>
               return %old, %a : {ty}, memref<?x{ty}>
             }}"
        )
    };
    let program = &compile(&types.split(' ').map(function).collect::<String>());
    exchange(program, "i1", true, false);
    exchange(program, "i1", false, true);
    macro_rules! integers {
        ($($ty:literal $rust:ty),*) => { $(exchange(program, $ty, <$rust>::MIN + 1, <$rust>::MAX);)* };
    }
    integers!("i8" i8, "i8" u8, "i16" i16, "i32" i32, "i32" u32, "i64" i64, "i64" usize, "si8" i8, "si64" isize);
    integers!("ui8" u8, "ui16" u16, "ui32" u32, "ui64" u64, "index" usize, "index" i64);
    exchange(program, "f16", f16::from_f32(-1.5), f16::MAX);
    exchange(program, "bf16", bf16::from_f32(-1.5), bf16::MAX);
    exchange(program, "f32", -1.5, f32::MIN_POSITIVE);
    exchange(program, "f64", -1.5, f64::MAX);
    exchange(
        program,
        "complex<f32>",
        Complex32::new(1.0, -2.0),
        Complex32::new(3.0, 4.0),
    );
    exchange(
        program,
        "complex<f64>",
        Complex64::new(1.0, -2.0),
        Complex64::new(3.0, 4.0),
    );

    refused(
        program
            .kernel("ui8")
            .unwrap()
            .call((1i8, &mut array![1u8, 2])),
        ErrorKind::Type,
        &["ui8", "i8"],
    );
    refused(
        program
            .kernel("si8")
            .unwrap()
            .call((1i8, &mut array![1u8, 2])),
        ErrorKind::Type,
        &["si8", "ui8"],
    );
}

#[test]
fn a_wrong_call_says_why_and_writes_nothing() {
    let mm = kernel(MATMUL);
    let (a, b, mut c) = (
        Array2::<f32>::ones((2, 3)),
        Array2::<f32>::ones((3, 4)),
        Array2::from_elem((2, 4), 9f32),
    );
    let ones = |shape| Array2::<f32>::ones(shape);
    refused(mm.call((&a, &b)), ErrorKind::Type, &["takes 3", "given 2"]);
    refused(
        mm.call((&a.mapv(f64::from), &b, &mut c)),
        ErrorKind::Type,
        &["argument 0", "f32", "f64"],
    );
    refused(mm.call((1f32, &b, &mut c)), ErrorKind::Type, &["scalar"]);
    refused(
        mm.call((a.row(0), &b, &mut c)),
        ErrorKind::Shape,
        &["?x?xf32", "rank 1"],
    );
    refused(
        mm.call((&a, &ones((3, 5)), &mut c)),
        ErrorKind::Shape,
        &["argument 1", "?x4xf32", "[3, 5]"],
    );
    refused(
        mm.call((&a, &ones((7, 4)), &mut c)),
        ErrorKind::Shape,
        &["argument 0 is 3", "argument 1 is 7"],
    );
    refused(
        mm.call((&ones((5, 3)), &b, &mut c)),
        ErrorKind::Shape,
        &["is 5", "is 2"],
    );
    refused(
        mm.call((&a, &b, &c)),
        ErrorKind::ReadOnly,
        &["argument 2", "read-only"],
    );
    refused(
        mm.call((&a, ones((4, 3)).t(), &mut c)),
        ErrorKind::Layout,
        &["as_standard_layout", "strided<[?, ?], offset: ?>"],
    );
    refused(
        mm.call_as::<f32>((&a, &b, &mut c)),
        ErrorKind::Type,
        &["does not return `f32`"],
    );
    assert!(c.iter().all(|&x| x == 9.0));
    mm.call((&a, &b, &mut c)).unwrap();
    assert_eq!(c, a.dot(&b));
}

#[test]
fn sizes_are_checked_first_through_calls_loops_and_tensors() {
    let program = compile(
        "!v = memref<?xf32>
         func.func private @add(%a: !v, %out: !v) {
           linalg.add ins(%a, %a : !v, !v) outs(%out : !v)
           return
         }
         func.func @repeat(%a: !v, %out: !v, %n: index, %really: i1) {
           %c0 = arith.constant 0 : index
           %c1 = arith.constant 1 : index
           %one = arith.constant 1.0 : f32
           linalg.fill ins(%one : f32) outs(%out : !v)
           scf.for %i = %c0 to %n step %c1 {
             scf.if %really { func.call @add(%a, %out) : (!v, !v) -> () }
           }
           return
         }
         func.func @chain(%a: tensor<?xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
           %square = arith.mulf %a, %a : tensor<?xf32>
           %init = tensor.empty() : tensor<4xf32>
           %sum = linalg.add ins(%square, %b : tensor<?xf32>, tensor<4xf32>) outs(%init : tensor<4xf32>) -> tensor<4xf32>
           return %sum : tensor<4xf32>
         }
         func.func @copy(%a: !v, %out: !v) {
           memref.copy %a, %out : !v to !v
           return
         }
         func.func @window(%a: !v, %w: !v, %out: !v) {
           linalg.conv_1d ins(%a, %w : !v, !v) outs(%out : !v)
           return
         }",
    );
    let call = |name| program.kernel(name).unwrap();
    let (ones, mut out) = (Array1::<f32>::ones, Array1::<f32>::zeros(3));
    refused(
        call("repeat").call((&ones(5), &mut out, 2usize, true)),
        ErrorKind::Shape,
        &["5", "3"],
    );
    refused(
        call("copy").call((&ones(5), &mut out)),
        ErrorKind::Shape,
        &["5", "3"],
    );
    refused(
        call("window").call((&ones(4), &ones(3), &mut out)),
        ErrorKind::Shape,
        &["at least 5", "it is 4"],
    );
    assert_eq!(out.sum(), 0.0);
    // An op that does not run needs nothing.
    call("repeat")
        .call((&ones(5), &mut out, 0usize, true))
        .unwrap();
    call("repeat")
        .call((&ones(5), &mut out, 2usize, false))
        .unwrap();
    call("window").call((&ones(0), &ones(0), &mut out)).unwrap();
    call("window").call((&ones(6), &ones(3), &mut out)).unwrap();
    assert_eq!(out, array![4.0, 4.0, 4.0]);
    refused(
        call("chain").call((&ones(3), &ones(4))),
        ErrorKind::Shape,
        &["3", "4"],
    );
    assert_eq!(
        call("chain")
            .call_as::<Array1<f32>>((&ones(4), &ones(4)))
            .unwrap(),
        ones(4) * 2.0
    );
}

#[test]
fn static_strides_offsets_and_alignment_are_honoured() {
    let program = compile(
        "!column = memref<3xi32, strided<[4], offset: 7>>
         func.func @last(%a: !column) -> i32 {
           %i = arith.constant 2 : index
           %v = memref.load %a[%i] : !column
           return %v : i32
         }
         func.func @aligned(%a: memref<?xi32>) -> i32 {
           %i = arith.constant 0 : index
           %b = memref.assume_alignment %a, 64 : memref<?xi32>
           %v = memref.load %b[%i] : memref<?xi32>
           return %v : i32
         }
         func.func @cell(%a: memref<i32>) -> i32 {
           %v = memref.load %a[] : memref<i32>
           return %v : i32
         }",
    );
    let grid = Array1::from_iter(0..12i32)
        .into_shape_with_order((3, 4))
        .unwrap();
    let last = program.kernel("last").unwrap();
    assert_eq!(last.call_as::<i32>((grid.column(1),)).unwrap(), 9);
    refused(
        last.call((grid.slice(s![0, ..3]),)),
        ErrorKind::Layout,
        &["strided<[4], offset: 7>", "strides [1]"],
    );
    let line = Array1::from_iter(0..64i32);
    let start = line.as_ptr().align_offset(64);
    let aligned = program.kernel("aligned").unwrap();
    assert_eq!(
        aligned.call_as::<i32>((line.slice(s![start..]),)).unwrap(),
        start as i32
    );
    refused(
        aligned.call((line.slice(s![start + 1..]),)),
        ErrorKind::Layout,
        &["64 bytes"],
    );
    assert_eq!(
        program
            .kernel("cell")
            .unwrap()
            .call_as::<i32>((&arr0(5),))
            .unwrap(),
        5
    );
}

#[test]
fn casts_check_what_they_promise() {
    let program = compile(
        "func.func @corner(%a: memref<*xi32>) -> i32 {
           %i = arith.constant 1 : index
           %m = memref.cast %a : memref<*xi32> to memref<2x?xi32, strided<[?, 1], offset: ?>>
           %v = memref.load %m[%i, %i] : memref<2x?xi32, strided<[?, 1], offset: ?>>
           return %v : i32
         }
         func.func @rank(%a: tensor<*xi32>) -> index {
           %r = tensor.rank %a : tensor<*xi32>
           return %r : index
         }",
    );
    let (corner, grid) = (
        program.kernel("corner").unwrap(),
        array![[1, 2], [3, 4], [5, 6]],
    );
    assert_eq!(
        corner.call_as::<i32>((grid.slice(s![..;2, ..]),)).unwrap(),
        6
    );
    refused(
        corner.call((grid.row(0),)),
        ErrorKind::Shape,
        &["rank 2", "rank 1"],
    );
    refused(
        corner.call((&grid,)),
        ErrorKind::Shape,
        &["to be 2", "it is 3"],
    );
    refused(
        corner.call((grid.t(),)),
        ErrorKind::Layout,
        &["stride 1", "stride 2"],
    );
    for rank in [0, 1, 9] {
        let array = ArrayD::<i32>::zeros(IxDyn(&vec![2; rank]));
        assert_eq!(
            program
                .kernel("rank")
                .unwrap()
                .call_as::<usize>((&array,))
                .unwrap(),
            rank
        );
    }
}

#[test]
fn a_cast_in_a_branch_holds_only_there() {
    let f = kernel(
        "func.func @f(%a: tensor<?xf32>, %four: tensor<4xf32>, %special: i1) -> tensor<?xf32> {
           %twice = arith.addf %a, %a : tensor<?xf32>
           %r = scf.if %special -> tensor<?xf32> {
             %known = tensor.cast %twice : tensor<?xf32> to tensor<4xf32>
             %sum = arith.addf %known, %four : tensor<4xf32>
             %any = tensor.cast %sum : tensor<4xf32> to tensor<?xf32>
             scf.yield %any : tensor<?xf32>
           } else {
             scf.yield %twice : tensor<?xf32>
           }
           return %r : tensor<?xf32>
         }",
    );
    let ones = Array1::<f32>::ones;
    assert_eq!(
        f.call_as::<Array1<f32>>((&ones(4), &ones(4), true))
            .unwrap(),
        ones(4) * 3.0
    );
    assert_eq!(
        f.call_as::<Array1<f32>>((&ones(7), &ones(4), false))
            .unwrap(),
        ones(7) * 2.0
    );
    refused(
        f.call((&ones(7), &ones(4), true)),
        ErrorKind::Shape,
        &["4", "7"],
    );
}

#[test]
fn a_tensor_takes_strides_once_the_source_says_so() {
    let program = compile(
        "!t = tensor<?x?xi32>
         func.func @dense(%a: !t) -> !t { return %a : !t }
         func.func @any(%a: !t {bufferization.buffer_layout = strided<[?, ?], offset: ?>}) -> (!t, !t) {
           %r = arith.addi %a, %a : !t
           return %r, %a : !t, !t
         }",
    );
    let grid = array![[1, 2, 3], [4, 5, 6]];
    let view = grid.slice(s![..;-1, ..;2]);
    let fix = "{bufferization.buffer_layout = strided<[?, ?], offset: ?>}";
    refused(
        program.kernel("dense").unwrap().call((view,)),
        ErrorKind::Layout,
        &[fix],
    );
    let results: (Array2<i32>, Array2<i32>) =
        program.kernel("any").unwrap().call_as((view,)).unwrap();
    assert_eq!(results, (&view * 2, view.to_owned()));
}

#[test]
fn writes_are_traced_through_views_calls_and_control_flow() {
    let program = compile(
        "!v = memref<4xf32>
         func.func private @clear(%a: !v) {
           %zero = arith.constant 0.0 : f32
           affine.store %zero, %a[0] : !v
           return
         }
         func.func private @pick(%a: !v) -> !v { return %a : !v }
         func.func @f(%read: !v, %called: !v, %viewed: !v, %chosen: !v, %branched: !v, %t: tensor<4xf32>, %c: i1) {
           %picked = call @pick(%called) : (!v) -> !v
           call @clear(%picked) : (!v) -> ()
           %from = memref.subview %read[0] [2] [1] : !v to memref<2xf32, strided<[1]>>
           %to = memref.subview %viewed[0] [2] [1] : !v to memref<2xf32, strided<[1]>>
           memref.copy %from, %to : memref<2xf32, strided<[1]>> to memref<2xf32, strided<[1]>>
           %either = scf.if %c -> !v { scf.yield %chosen : !v } else { scf.yield %called : !v }
           linalg.exp ins(%read : !v) outs(%either : !v)
           cf.br ^next(%branched : !v)
         ^next(%b: !v):
           call @clear(%b) : (!v) -> ()
           return
         }",
    );
    let kernel = program.kernel("f").unwrap();
    let written: Vec<_> = kernel
        .signature()
        .parameters()
        .iter()
        .map(|parameter| parameter.is_written())
        .collect();
    assert_eq!(written, [false, true, true, true, true, false, false]);
}

#[test]
fn signatures_can_be_inspected_and_called_dynamically() {
    let program = compile(
        "func.func @f(%a: memref<?x3xf64, strided<[?, 1], offset: ?>>, %n: index) -> (index, f64) {
           %i = arith.constant 0 : index
           %v = memref.load %a[%n, %i] : memref<?x3xf64, strided<[?, 1], offset: ?>>
           return %n, %v : index, f64
         }
         func.func @wide(%a: i128) { return }
         func.func private @hidden() { return }",
    );
    assert_eq!(Vec::from_iter(program.kernel_names()), ["f", "wide"]);
    refused(program.kernel("wide"), ErrorKind::Unsupported, &["i128"]);
    refused(
        program.kernel("hidden"),
        ErrorKind::NotFound,
        &["@hidden", "@f, @wide"],
    );
    let kernel = program.kernel("f").unwrap();
    let ty = kernel.signature().parameters()[0].ty();
    assert_eq!(
        (ty.element(), ty.shape()),
        (ElementType::F64, Some(&[None, Some(3)][..]))
    );
    assert!(matches!(ty.layout(), Layout::Strided { strides, .. } if strides == &[None, Some(1)]));
    assert!(
        kernel
            .signature()
            .to_string()
            .ends_with(", index) -> (index, f64)")
    );
    let a = array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
    let results = kernel
        .call(vec![Argument::from(&a), Scalar::from(1usize).into()])
        .unwrap();
    assert!(
        matches!(results[..], [DynValue::Scalar(n), DynValue::Scalar(v)] if n.get() == Some(1usize) && v.get() == Some(4.0))
    );
}
