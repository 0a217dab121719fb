use mlir_exec::{Buffer, Compiler, ErrorKind, Kernel, Stage};
use ndarray::{Array1, Array2, Ix1, array};

use crate::support::{compile_with, kernel, refused};

/// A decoder's step: it stores a row in the cache, and gives the sum of all the rows.
const STEP: &str = "
!cache = tensor<?x4xf32>
func.func @step(%row: tensor<4xf32>, %place: index, %cache: !cache) -> (tensor<4xf32>, !cache) {
  %new = tensor.insert_slice %row into %cache[%place, 0] [1, 4] [1, 1] : tensor<4xf32> into !cache
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  %sums = linalg.reduce { arith.addf } ins(%new : !cache) outs(%zeros : tensor<4xf32>) dimensions = [0]
  return %sums, %new : tensor<4xf32>, !cache
}";

type Vector = Buffer<f32, Ix1>;

fn donating() -> Compiler {
    Compiler::new().donate("step", 2, 1)
}

/// The function with MLIR's stock lowering, and optimized.
fn both_ways(source: &str) -> [Kernel; 2] {
    [false, true].map(|optimize| {
        let program = compile_with(Compiler::new().optimize(optimize), source);
        program.kernel("f").unwrap()
    })
}

#[test]
fn a_donated_cache_is_updated_in_place_and_stays_donated_when_saved() {
    let code = String::from_utf8(donating().emit(STEP, Stage::Optimized).unwrap()).unwrap();
    let copies_the_cache = |line: &str| line.contains("memref.alloc") && line.contains("?x4");
    assert!(!code.lines().any(copies_the_cache), "{code}");

    let program = compile_with(donating(), STEP);
    let loaded = unsafe { Compiler::new().load_bytes(program.to_bytes().unwrap()) }.unwrap();
    let safe = donating().compile_safe(STEP).unwrap();
    for step in [program, loaded, safe].map(|program| program.kernel("step").unwrap()) {
        assert_eq!(step.signature().parameters()[2].donated_to(), Some(1));
        let (mut cache, row) = (Array2::<f32>::zeros((3, 4)), array![1f32, 2., 3., 4.]);
        for place in 0..2_usize {
            let sums: Vector = step.call_as((&row, place, &mut cache)).unwrap();
            assert_eq!(sums.view(), &row * (place + 1) as f32);
        }
        assert_eq!(cache.column(3), array![4., 4., 0.]);
        let outcome = step.call((&row, 0_usize, &cache));
        refused(outcome, ErrorKind::ReadOnly, &["argument 2"]);
    }
}

#[test]
fn other_results_see_the_value_that_a_donated_argument_had() {
    let source = "
    !t = tensor<3xf32>
    func.func @f(%a: !t {exec.donated_to = 3}) -> (!t, tensor<2xf32>, !t, !t) {
      %twice = linalg.add ins(%a, %a : !t, !t) outs(%a : !t) -> !t
      %tail = tensor.extract_slice %a[1] [2] [1] : !t to tensor<2xf32>
      %empty = tensor.empty() : !t
      %both = linalg.add ins(%a, %twice : !t, !t) outs(%empty : !t) -> !t
      return %a, %tail, %both, %twice : !t, tensor<2xf32>, !t, !t
    }";
    for kernel in both_ways(source) {
        let mut a = array![1f32, 2., 3.];
        let (old, tail, both): (Vector, Vector, Vector) = kernel.call_as((&mut a,)).unwrap();
        assert_eq!(old.view(), array![1., 2., 3.]);
        assert_eq!(tail.view(), array![2., 3.]);
        assert_eq!(both.view(), array![3., 6., 9.]);
        assert_eq!(a, array![2., 4., 6.]);
    }
}

#[test]
fn a_read_of_the_old_value_may_follow_the_update() {
    let source = "
    !t = tensor<1000xf32>
    func.func @f(%a: !t {exec.donated_to = 0}, %part: tensor<500xf32>) -> (!t, !t) {
      %new = tensor.insert_slice %part into %a[0] [500] [1] : tensor<500xf32> into !t
      %empty = tensor.empty() : !t
      %change = linalg.sub ins(%new, %a : !t, !t) outs(%empty : !t) -> !t
      return %new, %change : !t, !t
    }";
    for kernel in both_ways(source) {
        let (mut a, part) = (Array1::<f32>::ones(1000), Array1::from_elem(500, 5f32));
        let change: Vector = kernel.call_as((&mut a, &part)).unwrap();
        assert_eq!([a[0], a[999], change[0], change[999]], [5., 1., 4., 0.]);
    }
}

#[test]
fn donated_arguments_may_trade_places_or_be_carried_by_a_loop() {
    let swap = "
    !t = tensor<?xf32>
    func.func @f(%a: !t {exec.donated_to = 0}, %b: !t {exec.donated_to = 1}, %count: index) -> (!t, !t) {
      return %b, %a : !t, !t
    }";
    let fibonacci = swap.replace(
        "return %b, %a",
        "%c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %last:2 = scf.for %i = %c0 to %count step %c1 iter_args(%x = %a, %y = %b) -> (!t, !t) {
          %sum = linalg.add ins(%x, %y : !t, !t) outs(%x : !t) -> !t
          scf.yield %y, %sum : !t, !t
        }
        return %last#0, %last#1",
    );
    for (source, expected) in [(swap, [2., 1.]), (&fibonacci, [5., 8.])] {
        for kernel in both_ways(source) {
            let (mut a, mut b) = (array![1f32, 1.], array![2f32, 2.]);
            assert!(kernel.call((&mut a, &mut b, 3_usize)).unwrap().is_empty());
            assert_eq!([a[1], b[1]], expected);
        }
    }
    let (mut a, mut b) = (array![1f32, 1.], array![2f32]);
    let outcome = kernel(swap).call((&mut a, &mut b, 0_usize));
    refused(outcome, ErrorKind::Shape, &["donated argument 0", "size 1"]);
}

#[test]
fn a_donation_that_cannot_work_says_why() {
    let called = format!(
        "{STEP}
        func.func @again(%row: tensor<4xf32>, %place: index, %cache: !cache) {{
          %r:2 = call @step(%row, %place, %cache) : (tensor<4xf32>, index, !cache) -> (tensor<4xf32>, !cache)
          return
        }}"
    );
    let one = |function, argument, result| Compiler::new().donate(function, argument, result);
    for (compiler, source, reason) in [
        (one("other", 2, 1), STEP, "no public function @other"),
        (one("step", 3, 1), STEP, "no such argument"),
        (one("step", 2, 2), STEP, "no result 2"),
        (one("step", 2, 0), STEP, "result 0 is a tensor<4xf32>"),
        (one("step", 1, 0), STEP, "index is not a plain ranked"),
        (donating().donate("step", 0, 1), STEP, "another argument"),
        (donating(), &called, "itself uses the function"),
    ] {
        let outcome = unsafe { compiler.compile(source) };
        refused(outcome, ErrorKind::Compile, &[reason]);
        refused(compiler.compile_safe(source), ErrorKind::Compile, &[reason]);
    }
}

#[test]
fn a_tensors_buffer_keeps_its_values_while_later_ops_work_in_place() {
    let source = "
    !t = tensor<3xf32>
    func.func @f(%a: !t {exec.donated_to = 0}, %at: index) -> (!t, !t, f32, f32) {
      %empty = tensor.empty() : !t
      %square = linalg.square ins(%a : !t) outs(%empty : !t) -> !t
      %squares = bufferization.to_buffer %square read_only : !t to memref<3xf32>
      %olds = bufferization.to_buffer %a read_only : !t to memref<3xf32>
      %twice = linalg.add ins(%a, %a : !t, !t) outs(%a : !t) -> !t
      %negated = linalg.negf ins(%twice : !t) outs(%empty : !t) -> !t
      %x = memref.load %squares[%at] : memref<3xf32>
      %y = memref.load %olds[%at] : memref<3xf32>
      return %twice, %negated, %x, %y : !t, !t, f32, f32
    }";
    for kernel in both_ways(source) {
        let mut a = array![1f32, 2., 3.];
        let (negated, square, old): (Vector, f32, f32) = kernel.call_as((&mut a, 2_usize)).unwrap();
        assert_eq!([a[2], negated[2], square, old], [6., -6., 9., 3.]);
    }
}
