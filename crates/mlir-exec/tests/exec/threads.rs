use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::thread::ThreadId;

use mlir_exec::{Buffer, Compiler, DynBuffer, Engine, Error, Function, Kernel, Program};
use ndarray::{Array1, Array2, Ix1};
use rayon::prelude::*;

use crate::support::*;

const _: () = {
    const fn shared<T: Send + Sync>() {}
    shared::<(
        Compiler,
        Program,
        Kernel,
        Engine,
        Function,
        Error,
        DynBuffer,
        Buffer<f32, Ix1>,
    )>();
};

fn matmul() -> Kernel {
    unsafe { Compiler::new().compile(&benchmark_kernel("matmul_f32")) }
        .unwrap()
        .kernel("kernel")
        .unwrap()
}

fn multiplies(matmul: &Kernel, seed: usize) -> bool {
    let a = Array2::from_shape_fn((200, 200), |(i, j)| ((i + j + seed) % 3) as f32);
    let (twice, mut c) = (
        Array2::<f32>::eye(200) * 2.0,
        Array2::<f32>::ones((200, 200)),
    );
    matmul.call((&a, &twice, &mut c)).is_ok() && c == a * 2.0
}

/// A compiler with a slow callback `@visit`, and the threads on which that has run.
fn recording_visits() -> (Compiler, Arc<Mutex<HashSet<ThreadId>>>) {
    let seen = Arc::new(Mutex::new(HashSet::new()));
    let record = seen.clone();
    let compiler = Compiler::new().callback("visit", move || {
        std::thread::sleep(std::time::Duration::from_micros(100));
        record.lock().unwrap().insert(std::thread::current().id());
    });
    (compiler, seen)
}

/// The threads on which a slow parallel loop runs.
fn threads_used() -> HashSet<ThreadId> {
    let source = "
        func.func private @visit()
        func.func @f(%n: index) {
          scf.forall (%i) in (%n) { func.call @visit() : () -> () }
          return
        }";
    let (compiler, seen) = recording_visits();
    compile_with(compiler, source)
        .kernel("f")
        .unwrap()
        .call((2000usize,))
        .unwrap();
    seen.lock().unwrap().clone()
}

#[test]
fn kernels_compile_and_run_on_many_threads_at_once() {
    let shared = matmul();
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let shared = &shared;
            scope.spawn(move || {
                let own = kernel(&format!("func.func @f() -> index {{ %c = arith.constant {thread} : index\n return %c : index }}"));
                assert!(multiplies(shared, thread) && own.call_as::<usize>(()).unwrap() == thread);
            });
        }
    });
    assert!((0..8).into_par_iter().all(|seed| multiplies(&shared, seed)));
}

#[test]
fn kernels_stay_inside_the_callers_pool() {
    for size in [1, 3] {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(size)
            .build()
            .unwrap();
        let members: HashSet<_> = pool
            .broadcast(|_| std::thread::current().id())
            .into_iter()
            .collect();
        let used = pool.install(threads_used);
        assert!(
            used.is_subset(&members) && (used.len() > 1) == (size > 1),
            "{used:?} of {members:?}"
        );
    }
}

#[test]
fn one_rayon_thread_means_one_thread() {
    in_own_process(&[("RAYON_NUM_THREADS", "1")], || {
        assert_eq!(threads_used().len(), 1)
    });
}

#[test]
fn rayon_num_threads_bounds_the_threads() {
    in_own_process(&[("RAYON_NUM_THREADS", "3")], || {
        assert!((2..=3).contains(&threads_used().len()))
    });
}

#[test]
fn a_forked_child_runs_and_compiles_kernels() {
    in_own_process(&[("RAYON_NUM_THREADS", "2")], || {
        let matmul = matmul();
        assert!(multiplies(&matmul, 0) && threads_used().len() == 2);
        let child = unsafe { libc::fork() };
        if child == 0 {
            unsafe { libc::alarm(120) };
            let worked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                multiplies(&matmul, 1) && threads_used().len() == 2
            }));
            unsafe { libc::_exit(i32::from(!worked.unwrap_or(false))) };
        }
        let mut status = -1;
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0);
        assert!(multiplies(&matmul, 2));
    });
}

#[test]
fn a_failure_belongs_to_its_own_call() {
    let f = kernel(
        "func.func @f(%a: memref<?xi1>) {
           %c0 = arith.constant 0 : index
           %n = memref.dim %a, %c0 : memref<?xi1>
           scf.forall (%i) in (%n) {
             %ok = memref.load %a[%i] : memref<?xi1>
             cf.assert %ok, \"false\"
           }
           return
         }",
    );
    let fails = |index: usize| {
        let mut flags = Array1::from_elem(1 << 19, true);
        flags[index * 8000] = index.is_multiple_of(2);
        f.call((&flags,)).is_err()
    };
    assert!(
        (0..64)
            .into_par_iter()
            .all(|index| fails(index) == (index % 2 == 1))
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_pinned_first_caller_leaves_the_other_cores_in_use() {
    in_own_process(&[("RAYON_NUM_THREADS", "")], || {
        let cores = std::thread::available_parallelism().unwrap().get();
        let pinned = std::thread::spawn(|| {
            unsafe {
                let mut set = std::mem::zeroed();
                libc::CPU_SET(libc::sched_getcpu() as usize, &mut set);
                assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
            }
            threads_used()
        });
        pinned.join().unwrap();
        assert_eq!(threads_used().len() > 1, cores > 1);
        let seen = rayon::broadcast(|_| std::thread::available_parallelism().unwrap().get());
        assert_eq!(seen, vec![cores; cores]);
    });
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn workers_round_as_the_caller_does() {
    const TO_NEAREST: i32 = 0;
    const UPWARD: i32 = 0x800;
    unsafe extern "C" {
        fn fesetround(mode: i32) -> i32;
    }
    let source = "
        func.func private @visit()
        func.func @f(%x: memref<1000xf32>, %y: f32) {
          scf.forall (%i) in (1000) {
            func.call @visit() : () -> ()
            %old = memref.load %x[%i] : memref<1000xf32>
            %sum = arith.addf %old, %y : f32
            memref.store %sum, %x[%i] : memref<1000xf32>
          }
          return
        }";
    in_own_process(&[("RAYON_NUM_THREADS", "2")], || {
        let (compiler, seen) = recording_visits();
        let f = compile_with(compiler, source).kernel("f").unwrap();
        // The workers start in the usual mode, and must come back to it.
        for (mode, sum) in [
            (TO_NEAREST, 1.0),
            (UPWARD, 1.0_f32.next_up()),
            (TO_NEAREST, 1.0),
        ] {
            let mut x = Array1::<f32>::ones(1000);
            seen.lock().unwrap().clear();
            unsafe { fesetround(mode) };
            let outcome = f.call((&mut x, 1e-20_f32));
            unsafe { fesetround(TO_NEAREST) };
            outcome.unwrap();
            assert_eq!(seen.lock().unwrap().len(), 2);
            assert_eq!(x, Array1::from_elem(1000, sum));
        }
    });
}
