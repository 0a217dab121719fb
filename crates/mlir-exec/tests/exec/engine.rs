use std::ffi::c_void;
use std::sync::Mutex;

use mlir_core::{Context, PassManager};
use mlir_exec::{Descriptor, Engine, EngineBuilder, ErrorKind, LoweredKind, Signatures};
use ndarray::array;

use crate::support::*;

fn build(builder: EngineBuilder, source: &str) -> mlir_exec::Result<Engine> {
    let mut ctx = Context::new();
    let module = ctx.parse_module(source).unwrap();
    let signatures = Signatures::record(ctx.op(module).unwrap());
    let lower =
        "builtin.module(expand-strided-metadata,convert-to-llvm,reconcile-unrealized-casts)";
    PassManager::parse(lower)
        .unwrap()
        .run(&mut ctx, module)
        .unwrap();
    let before = ctx.op(module).unwrap().to_string();
    let engine = unsafe {
        builder
            .signatures(signatures)
            .build(ctx.op(module).unwrap())
    };
    assert_eq!(ctx.op(module).unwrap().to_string(), before);
    engine
}

fn slot<T>(value: &mut T) -> *mut c_void {
    std::ptr::from_mut(value).cast()
}

const NINEFOLD: &str = r#"
    func.func private @triple(i32) -> i32
    func.func @ninefold(%x: i32) -> i32 {
      %zero = arith.constant 0 : i32
      %ok = arith.cmpi sge, %x, %zero : i32
      cf.assert %ok, "x is negative" loc("nine.src":1:2)
      %y = call @triple(%x) : (i32) -> i32
      %z = call @triple(%y) : (i32) -> i32
      return %z : i32
    }"#;

extern "C" fn triple(x: i32) -> i32 {
    3 * x
}

#[test]
fn symbols_register_until_the_code_links_and_assertions_are_errors() {
    for level in [0, 3] {
        let engine = build(Engine::builder().opt_level(level), NINEFOLD).unwrap();
        refused(engine.function("ninefold"), ErrorKind::Link, &["`triple`"]);
        unsafe { engine.register_symbol("triple", triple as *const _) }.unwrap();
        refused(
            unsafe { engine.register_symbol("triple", triple as *const _) },
            ErrorKind::Link,
            &["already registered"],
        );
        refused(engine.function("thrice"), ErrorKind::NotFound, &["@thrice"]);
        refused(
            engine.function("_mlir_ciface_ninefold"),
            ErrorKind::NotFound,
            &["llvm.emit_c_interface"],
        );
        refused(engine.lookup("thrice"), ErrorKind::NotFound, &["thrice"]);

        let bare: extern "C" fn(i32) -> i32 =
            unsafe { std::mem::transmute(engine.lookup("ninefold").unwrap()) };
        assert_eq!(bare(2), 18);
        refused(
            engine.catch_failures(|| bare(-1)),
            ErrorKind::Kernel,
            &["x is negative", "nine.src:1:2"],
        );

        let function = engine.function("ninefold").unwrap();
        drop(engine);
        assert_eq!(
            (
                function.parameters()[0].kind(),
                function.result().unwrap().size()
            ),
            (&LoweredKind::Integer(32), 4)
        );
        let mut result = 0;
        refused(
            unsafe { function.invoke_packed(&[slot(&mut 1)]) },
            ErrorKind::Type,
            &["takes 2", "given 1"],
        );
        refused(
            unsafe { function.invoke_packed(&[slot(&mut -1), slot(&mut result)]) },
            ErrorKind::Kernel,
            &["x is negative"],
        );
        unsafe { function.invoke_packed(&[slot(&mut 5), slot(&mut result)]) }.unwrap();
        assert_eq!(result, 45);
    }
}

#[test]
fn a_c_interface_takes_descriptors_and_keeps_its_signature() {
    let source = "
        !column = memref<2xi64, strided<[2], offset: 1>>
        func.func @column(%m: memref<2x2xi64>) -> memref<2xi64> attributes {llvm.emit_c_interface} {
          %column = memref.subview %m[0, 1] [2, 1] [1, 1] : memref<2x2xi64> to !column
          %copy = memref.alloc() : memref<2xi64>
          memref.copy %column, %copy : !column to memref<2xi64>
          return %copy : memref<2xi64>
        }";
    let function = build(Engine::builder(), source)
        .unwrap()
        .function("_mlir_ciface_column")
        .unwrap();
    assert_eq!(
        function.signature().unwrap().to_string(),
        "@column(memref<2x2xi64>) -> memref<2xi64>"
    );
    let grid = array![[1i64, 2], [3, 4]];
    let (mut result, mut argument) = (
        Descriptor::<i64, 1>::default(),
        Descriptor::<i64, 2>::from_array(&grid).unwrap(),
    );
    unsafe {
        function
            .invoke_packed(&[slot(&mut slot(&mut result)), slot(&mut slot(&mut argument))])
            .unwrap();
        assert_eq!(result.view(), array![2, 4]);
        libc::free(result.allocated.cast());
    }
}

#[test]
fn a_library_resolves_symbols_and_the_object_links_into_a_program() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    cc(
        folder,
        "int triple(int x) { return 3 * x; }",
        &["-shared", "-fPIC", "-o", "libtriple.so"],
    );
    let engine = build(
        Engine::builder().shared_lib(folder.join("libtriple.so")),
        NINEFOLD,
    )
    .unwrap();
    let mut result = 0;
    unsafe {
        engine
            .function("ninefold")
            .unwrap()
            .invoke_packed(&[slot(&mut 2), slot(&mut result)])
    }
    .unwrap();
    assert_eq!(result, 18);
    refused(
        unsafe { engine.register_symbol("triple", triple as *const _) },
        ErrorKind::Link,
        &["already linked"],
    );
    refused(
        engine.write_object(folder.join("missing/kernel.o")),
        ErrorKind::Io,
        &["missing/kernel.o"],
    );

    let main =
        "int ninefold(int); int triple(int x) { return 3 * x; } int main() { return ninefold(5); }";
    let fixed = build(Engine::builder().pic(false), NINEFOLD).unwrap();
    for (engine, flag) in [(engine, "-pie"), (fixed, "-no-pie")] {
        engine.write_object(folder.join("kernel.o")).unwrap();
        cc(folder, main, &["kernel.o", flag, "-o", "main"]);
        assert_eq!(
            std::process::Command::new(folder.join("main"))
                .status()
                .unwrap()
                .code(),
            Some(45)
        );
    }
}

#[test]
fn constructors_and_destructors_run_once_in_order() {
    static EVENTS: Mutex<Vec<i32>> = Mutex::new(Vec::new());
    extern "C" fn note(event: i32) {
        EVENTS.lock().unwrap().push(event);
    }
    let function = |n| {
        format!(
            "llvm.func internal @f{n}() {{ %n = llvm.mlir.constant({n} : i32) : i32\n llvm.call @note(%n) : (i32) -> ()\n llvm.return }}\n"
        )
    };
    let source = [1, 2, 3, 4].map(function).concat()
        + "llvm.func @note(i32)
           llvm.mlir.global external @counter(7 : i32) : i32
           llvm.mlir.global_ctors ctors = [@f2, @f1], priorities = [20 : i32, 10 : i32], data = [#llvm.zero, #llvm.zero]
           llvm.mlir.global_dtors dtors = [@f4, @f3], priorities = [10 : i32, 20 : i32], data = [#llvm.zero, #llvm.zero]";
    let engine = build(Engine::builder(), &source).unwrap();
    unsafe { engine.register_symbol("note", note as *const _) }.unwrap();
    engine.initialize().unwrap();
    assert_eq!(
        unsafe { engine.lookup("counter").unwrap().cast::<i32>().read() },
        7
    );
    assert_eq!(*EVENTS.lock().unwrap(), [1, 2]);
    drop(engine);
    assert_eq!(*EVENTS.lock().unwrap(), [1, 2, 3, 4]);
}

#[test]
fn what_cannot_be_built_names_its_cause() {
    refused(
        build(Engine::builder().opt_level(7), NINEFOLD),
        ErrorKind::InvalidOption,
        &["7"],
    );
    refused(
        build(
            Engine::builder().shared_lib("no-such-folder/libnothing.so"),
            NINEFOLD,
        ),
        ErrorKind::Link,
        &["libnothing.so"],
    );
    let looping =
        "func.func @f() { affine.for %i = 0 to 4 { func.call @f() : () -> () }\n return }";
    refused(
        build(Engine::builder(), looping),
        ErrorKind::Compile,
        &["'affine.for' was not lowered", ":1:18"],
    );
    let assembly = "llvm.func @f() { llvm.inline_asm has_side_effects \"not an instruction\", \"\" : () -> ()\n llvm.return }";
    refused(
        build(Engine::builder(), assembly),
        ErrorKind::Compile,
        &["not an instruction"],
    );
    let gpu = "llvm.func @f() -> i32 { %x = llvm.call_intrinsic \"llvm.nvvm.read.ptx.sreg.tid.x\"() : () -> i32\n llvm.return %x : i32 }";
    refused(
        build(Engine::builder(), gpu),
        ErrorKind::Compile,
        &["llvm.nvvm"],
    );
    refused(
        build(
            Engine::builder(),
            "llvm.mlir.global thread_local @t(0 : i32) : i32",
        ),
        ErrorKind::Compile,
        &["@t is thread-local"],
    );
}

/// `@scratch` allocates a buffer, shows it to `@look` if `shows`, and then fails if its argument is false.
fn scratch(shows: bool) -> Engine {
    let look = ["", "call @look(%m) : (memref<?xi8>) -> ()"][usize::from(shows)];
    let source = format!(
        r#"func.func private @look(memref<?xi8>)
        func.func @scratch(%ok: i1, %n: index) -> memref<?xi8> attributes {{llvm.emit_c_interface}} {{
          %m = memref.alloc(%n) {{alignment = 64}} : memref<?xi8>
          %one = arith.constant 1 : i8
          %c0 = arith.constant 0 : index
          memref.store %one, %m[%c0] : memref<?xi8>
          {look}
          cf.assert %ok, "not ok"
          return %m : memref<?xi8>
        }}"#
    );
    build(Engine::builder().opt_level(0), &source).unwrap()
}

#[test]
fn a_failed_call_frees_only_what_nobody_else_has_seen() {
    static SEEN: Mutex<usize> = Mutex::new(0);
    extern "C" fn look(allocated: usize) {
        *SEEN.lock().unwrap() = allocated;
    }
    in_own_process(&[], || {
        let in_use = || unsafe { libc::mallinfo2() }.uordblks;
        let call = |engine: &Engine, mut ok: bool| {
            let (mut result, mut size) = (Descriptor::<u8, 1>::default(), 10_000_usize);
            let mut place = &raw mut result;
            let function = engine.function("_mlir_ciface_scratch").unwrap();
            unsafe { function.invoke_packed(&[slot(&mut place), slot(&mut ok), slot(&mut size)]) }
                .map(|()| result)
        };
        let engine = scratch(false);
        let kept = call(&engine, true).unwrap();
        let before = in_use();
        (0..100).for_each(|_| {
            drop(refused(
                call(&engine, false),
                ErrorKind::Kernel,
                &["not ok"],
            ))
        });
        assert!(in_use() < before + 10_000);
        assert_eq!(unsafe { *kept.aligned }, 1);
        unsafe { libc::free(kept.allocated.cast()) };

        let engine = scratch(true);
        unsafe { engine.register_symbol("look", look as *const _) }.unwrap();
        call(&engine, false).unwrap_err();
        unsafe { libc::free(*SEEN.lock().unwrap() as *mut c_void) };
    });
}

#[test]
fn a_lowered_masked_load_stays_ahead_of_a_store() {
    let source = "llvm.func @swap(%keys: !llvm.ptr, %a: !llvm.ptr) {
          %k = llvm.load %keys {alignment = 4} : !llvm.ptr -> vector<8xi32>
          %zeros = llvm.mlir.constant(dense<0> : vector<8xi32>) : vector<8xi32>
          %mask = llvm.icmp \"sgt\" %k, %zeros : vector<8xi32>
          %x = llvm.intr.masked.load %a, %mask, %zeros {alignment = 4 : i32} : (!llvm.ptr, vector<8xi1>, vector<8xi32>) -> vector<8xi32>
          llvm.store %zeros, %a {alignment = 4} : vector<8xi32>, !llvm.ptr
          %r = llvm.select %mask, %x, %k : vector<8xi1>, vector<8xi32>
          llvm.store %r, %keys {alignment = 4} : vector<8xi32>, !llvm.ptr
          llvm.return
        }";
    let (mut keys, mut a) = ([1, -2, 3, -4, 5, -6, 7, -8], [9; 8]);
    let swap = build(Engine::builder(), source)
        .unwrap()
        .function("swap")
        .unwrap();
    unsafe { swap.invoke_packed(&[slot(&mut slot(&mut keys)), slot(&mut slot(&mut a))]) }.unwrap();
    assert_eq!((keys, a), ([9, -2, 9, -4, 9, -6, 9, -8], [0; 8]));
}
