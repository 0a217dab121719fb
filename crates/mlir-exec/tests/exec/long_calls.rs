//! Neither the heap nor the stack grows with the length of one call.

use mlir_exec::{Buffer, Compiler, ErrorKind, Stage};
use ndarray::{Array1, ArrayView1, ArrayViewD, Ix1};

use crate::support::{compile_with, in_own_process, kernel, peak_growth, refused};

const SOURCE: &str = "
    !m = memref<?xf32>
    func.func private @increment(!m) -> !m
    func.func @from_callback(%x: !m, %n: index) -> !m {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%old = %x, %new = %x) -> (!m, !m) {
        %next = func.call @increment(%old) : (!m) -> !m
        scf.yield %new, %next : !m, !m
      }
      return %r#0 : !m
    }
    func.func @beside_a_dealloc(%x: !m, %n: index) -> !m {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %size = memref.dim %x, %c0 : !m
      %step = memref.alloc(%size) : !m
      memref.copy %x, %step : !m to !m
      %r:2 = scf.while (%a = %x, %i = %c0) : (!m, index) -> (!m, index) {
        %sum = memref.alloc(%size) : !m
        linalg.add ins(%a, %step : !m, !m) outs(%sum : !m)
        %more = arith.cmpi slt, %i, %n : index
        scf.condition(%more) %sum, %i : !m, index
      } do {
      ^body(%a: !m, %i: index):
        %next = arith.addi %i, %c1 : index
        scf.yield %a, %next : !m, index
      }
      memref.dealloc %step : !m
      return %r#0 : !m
    }
    func.func @recursive(%x: !m, %n: index) -> !m {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %done = arith.cmpi eq, %n, %c0 : index
      %r = scf.if %done -> (!m) {
        scf.yield %x : !m
      } else {
        %less = arith.subi %n, %c1 : index
        %a = func.call @recursive(%x, %less) : (!m, index) -> !m
        %b = func.call @recursive(%x, %less) : (!m, index) -> !m
        %size = memref.dim %x, %c0 : !m
        %sum = memref.alloc(%size) : !m
        linalg.add ins(%a, %b : !m, !m) outs(%sum : !m)
        scf.yield %sum : !m
      }
      return %r : !m
    }
    func.func @branches(%x: !m, %n: index) -> !m {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %size = memref.dim %x, %c0 : !m
      cf.br ^test(%c0, %x : index, !m)
    ^test(%i: index, %sum: !m):
      %more = arith.cmpi slt, %i, %n : index
      cf.cond_br %more, ^step, ^end
    ^step:
      %next = memref.alloc(%size) : !m
      linalg.add ins(%sum, %x : !m, !m) outs(%next : !m)
      %j = arith.addi %i, %c1 : index
      cf.br ^test(%j, %next : index, !m)
    ^end:
      return %sum : !m
    }
    func.func @parallel(%x: !m, %n: index) -> !m {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %out = memref.alloc(%n) : !m
      scf.parallel (%i) = (%c0) to (%n) step (%c1) {
        %next = func.call @increment(%x) : (!m) -> !m
        %value = memref.load %next[%i] : !m
        memref.store %value, %out[%i] : !m
      }
      return %out : !m
    }";

#[test]
fn buffers_that_loops_and_calls_hand_on_do_not_pile_up() {
    in_own_process(&[("RAYON_NUM_THREADS", "2")], || {
        let increment = |x: ArrayView1<f32>| Array1::from_elem(x.len(), x[0] + 1.0);
        let program = compile_with(Compiler::new().callback("increment", increment), SOURCE);
        let x = Array1::<f32>::ones(50_000);
        for (name, count, expected) in [
            ("from_callback", 400usize, 201.0),
            ("beside_a_dealloc", 400, 402.0),
            ("recursive", 9, 512.0),
            ("branches", 400, 401.0),
            ("parallel", 400, 2.0),
        ] {
            let kernel = program.kernel(name).unwrap();
            let growth = peak_growth(|| {
                let result: Buffer<f32, Ix1> = kernel.call_as((&x, count)).unwrap();
                assert!(result.iter().all(|&value| value == expected), "{name}");
            });
            assert!(growth < 30, "{name} grew by {growth} MB");
        }
        let object = Compiler::new().emit(SOURCE, Stage::Object).unwrap();
        assert!(!String::from_utf8_lossy(&object).contains("mlir_exec_sweep"));
    });
}

#[test]
fn stack_buffers_and_unranked_descriptors_last_one_iteration() {
    let source = "
        func.func private @first(memref<*xf32>) -> f32
        func.func @f(%size: index, %n: index) -> f32 {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %one = arith.constant 1.0 : f32
          %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %one) -> f32 {
            %buffer = memref.alloca(%size) : memref<?xf32>
            linalg.fill ins(%one : f32) outs(%buffer : memref<?xf32>)
            %any = memref.cast %buffer : memref<?xf32> to memref<*xf32>
            %value = func.call @first(%any) : (memref<*xf32>) -> f32
            %next = arith.addf %sum, %value : f32
            scf.yield %next : f32
          }
          return %total : f32
        }";
    let compiler = Compiler::new().callback("first", |x: ArrayViewD<f32>| x[[0]]);
    let kernel = compile_with(compiler, source).kernel("f").unwrap();
    assert_eq!(
        kernel.call_as::<f32>((4096usize, 5000usize)).unwrap(),
        5001.0
    );
}

#[test]
fn a_block_that_branches_to_itself_can_fail() {
    let kernel = kernel(
        "func.func @f(%x: memref<?xf32>, %n: index, %size: index) -> memref<?xf32> {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          cf.br ^loop(%x, %c0 : memref<?xf32>, index)
        ^loop(%a: memref<?xf32>, %i: index):
          %b = memref.alloc(%size) : memref<?xf32>
          %value = memref.load %a[%c0] : memref<?xf32>
          %twice = arith.addf %value, %value : f32
          memref.store %twice, %b[%c0] : memref<?xf32>
          %next = arith.addi %i, %c1 : index
          %more = arith.cmpi slt, %next, %n : index
          cf.cond_br %more, ^loop(%b, %next : memref<?xf32>, index), ^done
        ^done:
          return %b : memref<?xf32>
        }",
    );
    let x = Array1::<f32>::ones(1);
    let result: Buffer<f32, Ix1> = kernel.call_as((&x, 5usize, 1usize)).unwrap();
    assert_eq!(result[0], 32.0);
    refused(
        kernel.call((&x, 5usize, -1isize)),
        ErrorKind::Kernel,
        &["cannot allocate"],
    );
}
