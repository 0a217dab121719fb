use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use mlir_exec::{Compiler, ErrorKind};

use crate::support::*;

fn compiler(is_due: &Arc<AtomicBool>) -> Compiler {
    let (is_due, caller) = (is_due.clone(), std::thread::current().id());
    Compiler::new().interrupt_check(move || {
        assert_eq!(std::thread::current().id(), caller);
        if is_due.load(Ordering::Relaxed) {
            Err("enough".into())
        } else {
            Ok(())
        }
    })
}

#[test]
fn every_kind_of_endless_kernel_is_interrupted_and_stays_usable() {
    let is_due = Arc::new(AtomicBool::new(false));
    let program = compile_with(
        compiler(&is_due),
        "func.func @sequential(%n: index) -> index {
           %one = arith.constant 1 : index
           %last = affine.for %i = 0 to %n iter_args(%x = %one) -> index {
             %square = arith.muli %x, %x : index
             %next = arith.addi %square, %i : index
             affine.yield %next : index
           }
           return %last : index
         }
         func.func @parallel(%n: index) -> index {
           %sum = affine.parallel (%i) = (0) to (symbol(%n)) reduce (\"addi\") -> i64 {
             %square = arith.muli %i, %i : index
             %mixed = arith.xori %square, %i : index
             %term = arith.index_cast %mixed : index to i64
             affine.yield %term : i64
           }
           %result = arith.index_cast %sum : i64 to index
           return %result : index
         }
         func.func private @branching(%n: index) -> index {
           %one = arith.constant 1 : index
           %last = arith.cmpi ule, %n, %one : index
           %r = scf.if %last -> index {
             scf.yield %one : index
           } else {
             %a = arith.shrui %n, %one : index
             %b = arith.subi %a, %one : index
             %x = func.call @branching(%a) : (index) -> index
             %y = func.call @branching(%b) : (index) -> index
             %sum = arith.addi %x, %y : index
             scf.yield %sum : index
           }
           return %r : index
         }
         func.func @recursive(%n: index) -> index {
           %r = func.call @branching(%n) : (index) -> index
           return %r : index
         }",
    );
    for (name, of_three) in [("sequential", 6), ("parallel", 6), ("recursive", 2)] {
        let kernel = program.kernel(name).unwrap();
        is_due.store(true, Ordering::Relaxed);
        let error = refused(
            kernel.call((1_usize << 60,)),
            ErrorKind::Callback,
            &["interrupted"],
        );
        assert_eq!(error.into_callback_error().unwrap().to_string(), "enough");
        is_due.store(false, Ordering::Relaxed);
        assert_eq!(
            kernel.call_as::<usize>((3_usize,)).unwrap(),
            of_three,
            "{name}"
        );
    }
}

#[test]
fn a_compilation_is_interrupted_while_a_pass_runs() {
    let (finish, finished) = std::sync::mpsc::channel::<()>();
    let finished = std::sync::Mutex::new(finished);
    let compiler = compiler(&Arc::new(AtomicBool::new(true))).pass("wait", move |_, _| {
        _ = finished.lock().unwrap().recv();
        Ok(())
    });
    let outcome = unsafe {
        compiler
            .pipeline("wait")
            .compile("func.func @f() { return }")
    };
    refused(outcome, ErrorKind::Callback, &["interrupted"]);
    drop(finish);
}
