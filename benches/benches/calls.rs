//! What a call costs beside the C API's `invoke_packed`, and whether memory stays flat.
//!
//! With `--check`, it fails if a target is missed.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::c_void;
use std::hint::black_box;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use mlir_exec::mlir_core::{Context, PassManager, sys};
use mlir_exec::{BoxError, Buffer, Compiler, Descriptor, Stage};
use ndarray::{Array1, Ix1};

const LEAST_SPEEDUP: f64 = 50.0;
/// Memory counts as flat below this. A leak of 1.1 kB a program, or of 21 bytes a call, exceeds it.
const MOST_GROWTH: i64 = 2 << 20;
const PROGRAMS: usize = 2_000;
const CALLS: usize = 100_000;

const ADD: &str = "
    func.func @add(%a: memref<?xf32>, %b: memref<?xf32>, %out: memref<?xf32>) attributes {llvm.emit_c_interface} {
      linalg.add ins(%a, %b : memref<?xf32>, memref<?xf32>) outs(%out : memref<?xf32>)
      return
    }";

const RETURNS: &str = "
    func.func @f(%a: tensor<?xf32>, %b: memref<*xf32>) -> (tensor<?xf32>, tensor<?xf32>, memref<*xf32>) {
      %square = arith.mulf %a, %a : tensor<?xf32>
      return %square, %square, %b : tensor<?xf32>, tensor<?xf32>, memref<*xf32>
    }";

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: it passes every request on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller's promise is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise is passed on.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// MLIR's own engine, called as melior calls it.
struct Upstream(sys::MlirExecutionEngine);

impl Upstream {
    fn new(source: &str) -> Result<Self, BoxError> {
        let mut ctx = Context::new();
        let module = ctx.parse_module(source)?;
        let lower = "builtin.module(convert-linalg-to-loops,convert-scf-to-cf,convert-to-llvm,reconcile-unrealized-casts)";
        PassManager::parse(lower)?.run(&mut ctx, module)?;
        // SAFETY: the module is live and lowered, and the engine does not refer to it afterwards.
        let engine = unsafe {
            sys::mlirRegisterAllLLVMTranslations(ctx.as_raw());
            let module = sys::mlirModuleFromOperation(ctx.op(module)?.as_raw());
            sys::mlirExecutionEngineCreate(module, 3, 0, std::ptr::null(), false, false)
        };
        if engine.ptr.is_null() {
            Err("MLIR's engine refused the module".into())
        } else {
            Ok(Self(engine))
        }
    }

    /// # Safety
    /// `slots` are the arguments of the function `name`.
    unsafe fn invoke_packed(&self, name: &str, slots: &mut [*mut c_void]) {
        let name = sys::MlirStringRef {
            data: name.as_ptr().cast(),
            length: name.len(),
        };
        // SAFETY: the engine is live, and the caller vouches for the slots.
        let found =
            unsafe { sys::mlirExecutionEngineInvokePacked(self.0, name, slots.as_mut_ptr()) };
        assert_ne!(found.value, 0);
    }
}

/// The mean time of one call, in nanoseconds, over 20 ms.
fn time(mut call: impl FnMut()) -> f64 {
    let (start, mut count) = (Instant::now(), 0.0);
    while start.elapsed() < Duration::from_millis(20) {
        (0..1000).for_each(|_| call());
        count += 1000.0;
    }
    start.elapsed().as_nanos() as f64 / count
}

fn verdict(met: bool, text: String) -> bool {
    println!("{} {text}", if met { "ok    " } else { "MISSED" });
    met
}

fn call_cost() -> Result<[bool; 2], BoxError> {
    // SAFETY: the kernel is one linalg op, whose sizes are checked.
    let (kernel, upstream) = (
        unsafe { Compiler::new().compile(ADD) }?.kernel("add")?,
        Upstream::new(ADD)?,
    );
    let (a, b) = (Array1::from_elem(4, 1f32), Array1::from_elem(4, 2f32));
    let (mut our_sum, mut their_sum) = (Array1::<f32>::zeros(4), Array1::<f32>::zeros(4));
    // The peer's descriptors are built once, outside the timing, and nothing checks them.
    let mut descriptors = [
        Descriptor::<f32, 1>::from_array(&a)?,
        Descriptor::from_array(&b)?,
        Descriptor::from_array_mut(&mut their_sum)?,
    ];
    let mut pointers = descriptors.each_mut().map(std::ptr::from_mut);
    let mut slots = pointers
        .each_mut()
        .map(|pointer| std::ptr::from_mut(pointer).cast());

    let (mut ours, mut theirs, mut allocations) = (f64::MAX, f64::MAX, 0);
    for _ in 0..25 {
        let before = ALLOCATIONS.load(Relaxed);
        ours = ours.min(time(|| {
            assert!(
                black_box(&kernel)
                    .call((black_box(&a), black_box(&b), black_box(&mut our_sum)))
                    .is_ok()
            )
        }));
        allocations += ALLOCATIONS.load(Relaxed) - before;
        // SAFETY: the slots point to pointers to three descriptors of equal size.
        theirs = theirs.min(time(|| unsafe {
            upstream.invoke_packed("add", &mut slots)
        }));
    }
    assert!(our_sum == &a + &b && their_sum == our_sum);
    // Generated code allocates past Rust's allocator, so it is read instead.
    let code = String::from_utf8(Compiler::new().emit(ADD, Stage::Llvm)?)?;
    allocations += code
        .lines()
        .filter(|line| line.contains("call ") && line.contains("alloc("))
        .count();

    let speedup = theirs / ours;
    Ok([
        verdict(
            speedup >= LEAST_SPEEDUP,
            format!(
                "a checked call takes {ours:.1} ns and invoke_packed {theirs:.0} ns: {speedup:.0} times as long (at least {LEAST_SPEEDUP})"
            ),
        ),
        verdict(
            allocations == 0,
            format!("the calls made {allocations} allocations"),
        ),
    ])
}

fn peak_memory() -> i64 {
    // SAFETY: zeros are a valid `rusage`, which the call fills in.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    usage.ru_maxrss
        * if cfg!(target_vendor = "apple") {
            1
        } else {
            1024
        }
}

/// Whether peak memory stays flat over `count` steps, after a tenth as many to settle.
fn stays_flat(
    what: &str,
    count: usize,
    mut step: impl FnMut(usize) -> Result<(), BoxError>,
) -> Result<bool, BoxError> {
    (0..count / 10).try_for_each(&mut step)?;
    let (before, start) = (peak_memory(), Instant::now());
    (count / 10..count + count / 10).try_for_each(step)?;
    let (growth, each) = (peak_memory() - before, start.elapsed() / count as u32);
    Ok(verdict(
        growth < MOST_GROWTH,
        format!(
            "{count} {what} ({each:.1?} each) raised peak memory by {} kB",
            growth >> 10
        ),
    ))
}

fn flat_memory() -> Result<[bool; 2], BoxError> {
    let x = Array1::from_elem(1000, 3f32);
    // SAFETY: the kernel is one whole-array op.
    let kernel = unsafe { Compiler::new().compile(RETURNS) }?.kernel("f")?;
    let calls = stays_flat("calls that return three buffers", CALLS, |_| {
        type Line = Buffer<f32, Ix1>;
        let (first, second, same): (Line, Line, Line) = kernel.call_as((&x, &x))?;
        assert_eq!([first[0], second[999], same[7]], [9.0, 9.0, 3.0]);
        Ok(())
    })?;
    let programs = stays_flat("programs compiled, called and dropped", PROGRAMS, |index| {
        let source = format!(
            "func.func private @offset() -> f32
             func.func @f{index}(%a: memref<?xf32>) -> f32 {{
               %x = affine.load %a[{}] : memref<?xf32>
               %y = call @offset() : () -> f32
               %sum = arith.addf %x, %y : f32
               return %sum : f32
             }}",
            index % x.len()
        );
        // SAFETY: the one access is checked.
        let program = unsafe {
            Compiler::new()
                .checked(true)
                .callback("offset", move || index as f32)
                .compile(&source)
        }?;
        assert_eq!(
            program
                .kernel(&format!("f{index}"))?
                .call_as::<f32>((&x,))?,
            3.0 + index as f32
        );
        Ok(())
    })?;
    Ok([calls, programs])
}

fn main() -> Result<ExitCode, BoxError> {
    // Memory comes first, so that no earlier peak can hide its growth.
    let met = [flat_memory()?, call_cost()?]
        .concat()
        .into_iter()
        .all(|met| met);
    let check = std::env::args().any(|argument| argument == "--check");
    Ok(if met || !check {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
