use mlir_exec::{Buffer, Compiler, ErrorKind, Program, Stage};
use ndarray::{Array1, Array2, Ix2};

use crate::support::{compile, compile_with, refused};

const LAYERS: &str = r#"
!m = tensor<?x64xf32>
func.func @layers(%x: !m, %w: tensor<64x64xf32>, %c: !m) -> !m {
  %a = linalg.matmul ins(%x, %w : !m, tensor<64x64xf32>) outs(%c : !m) -> !m loc("first")
  return %a : !m
}
func.func @steps(%count: index, %a: memref<1000xf32>, %b: memref<1000xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %count step %c1 {
    linalg.add ins(%a, %b : memref<1000xf32>, memref<1000xf32>) outs(%a : memref<1000xf32>)
  }
  return
}"#;

fn timed() -> Program {
    compile_with(Compiler::new().profile(true), LAYERS)
}

#[test]
fn a_profile_has_each_kernel_that_ran_with_its_work_and_its_ops() {
    let (program, x) = (timed(), Array2::<f32>::ones((100, 64)));
    let (kernel, w) = (program.kernel("layers").unwrap(), Array2::ones((64, 64)));
    let call = || kernel.call_as::<Buffer<f32, Ix2>>((&x, &w as &Array2<f32>, &x));
    let (result, profile) = program.profile(call).unwrap();
    assert!(result.iter().all(|&sum| sum == 65.0));

    let is_product = |op: &String| op == r#"linalg.matmul "first""#;
    let mut kernels = profile.kernels.iter();
    let product = kernels.find(|kernel| kernel.ops.iter().any(is_product));
    let product = product.unwrap_or_else(|| panic!("{profile}"));
    assert_eq!((product.runs, &*product.loops), (1, "?x64x64"));
    let operations = product.share_of_peak.unwrap() * profile.peak * product.time.as_secs_f64();
    assert_eq!(operations.round(), 2.0 * 100.0 * 64.0 * 64.0);
    assert!(product.time <= profile.time);
    assert!(!profile.to_string().contains("linalg.add"), "{profile}");
}

#[test]
fn runs_are_counted_afresh_for_each_profile() {
    let program = timed();
    let kernel = program.kernel("steps").unwrap();
    let (mut a, b) = (Array1::<f32>::zeros(1000), Array1::<f32>::ones(1000));
    for count in [7_usize, 3] {
        kernel.call((5_usize, &mut a, &b)).unwrap();
        let (_, profile) = (program.profile(|| kernel.call((count, &mut a, &b)))).unwrap();
        let [sum] = &profile.kernels[..] else {
            panic!("{profile}")
        };
        assert_eq!(sum.runs, count as u64);
        assert_eq!(sum.ops, ["linalg.add at 11:5"]);
        let bytes = sum.bytes_per_second * sum.time.as_secs_f64();
        assert_eq!(bytes.round(), 8000.0 * count as f64);
    }
    assert_eq!(a[0], 20.0);
}

#[test]
fn only_a_program_that_asks_for_timers_has_them() {
    let has_timers = |compiler: Compiler| {
        let code = compiler.emit(LAYERS, Stage::Llvm).unwrap();
        String::from_utf8(code).unwrap().contains("mlir_exec_clock")
    };
    assert!(has_timers(Compiler::new().profile(true)) && !has_timers(Compiler::new()));
    let plain = compile(LAYERS);
    let outcome = plain.profile(|| Ok(()));
    refused(outcome, ErrorKind::InvalidOption, &["`profile`"]);

    let saved = plain.to_bytes().unwrap();
    let loaded = unsafe { Compiler::new().profile(true).load_bytes(saved) }.unwrap();
    let (mut a, b) = (Array1::<f32>::zeros(1000), Array1::<f32>::ones(1000));
    let call = || loaded.kernel("steps")?.call((2_usize, &mut a, &b));
    assert_eq!(loaded.profile(call).unwrap().1.kernels[0].runs, 2);
}
