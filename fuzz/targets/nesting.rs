//! The nesting guard: no text may overflow the stack, of a small thread either.
//!
//! An input picks pieces of syntax and how often each repeats, since raw bytes would never get deep.
//! With `SHOW_TEXT` set, the text is printed.

#![no_main]

// An archive of MLIR has a `main` too. The crate that is named first is linked last.
extern crate mlir_exec;

use libfuzzer_sys::fuzz_target;
use mlir_exec::mlir_core::{Attribute, Context, Type};

const STACK_BYTES: usize = 128 << 10;
const MAX_TEXT_BYTES: usize = 1 << 20;
const REPEATS: [usize; 16] = [
    1, 1, 1, 1, 1, 1, 1, 1, 2, 3, 40, 1000, 1025, 4000, 4097, 30000,
];

/// `§` stands for a number that counts up, and `¶` for the one before it.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "(", ")", "[", "]", "{", "}", "<", ">", ",", ":", "=", "->", ">=", "<=", "==", "-", "+", "*", "?", "x",
    " ", "\n", "\r", "\0", "\"", "\\", "\\\"", "//", "{-#", "#-}", "1", "0x1", "1.0e-1", "d0", "s0", "i1", "f32",
    " mod ", " floordiv ", " ceildiv ", "d0 + ", "d0 * 2 mod ", "s0 - ", "1x", "@a::", "@a", "%a", "^a", "unit",
    "module {", "module attributes {a.a = ", "\"a.a\"() ({", "}) : () -> ()", "\"a.a\"() {a = ", "} : () -> ()",
    "\"a.a\"() : () -> ", "func.func @f(%a: index) {", "return", "scf.execute_region {", "scf.yield }",
    "affine.apply affine_map<(d0) -> (", "affine.for %i = 0 to ", "affine.load %a[", "symbol(", "%a + ",
    "tuple<", "tensor<", "tensor<1xf32, ", "memref<", "vector<", "complex<", "() -> ", "() -> (", "{a = ", "dense<",
    "sparse<", "array<", "distinct[§]<", "affine_map<(d0)[s0] -> (", "affine_set<(d0)[s0] : (", "strided<[",
    "loc(", "callsite(", " at ", "fused[", "fused<", "\"n\"(", "unknown", "!llvm.struct<(", "!llvm.array<1 x ",
    "struct<(", "array<1 x ", "func<", "!llvm.func<", "!a.a<", "#a.a<", "!async.value<", "!pdl.range<",
    "!spirv.array<1 x ", "!spirv.ptr<", "!emitc.ptr<", "#sparse_tensor.encoding<{map = (d0) -> (",
    "#llvm.di_composite_type<baseType = ", "!t§ = tuple<!t¶>\n", "#a§ = [#a¶]\n", "#l§ = loc(\"n\"(#l¶))\n",
    "!t§ = i1\n", "#a§ = 1\n", "#l§ = loc(unknown)\n", "!t¶", "#a¶", "#l¶", "#l§", "!t§ = ", "#a§ = ",
];

fn text_of(input: &[u8]) -> String {
    let (mut text, mut number) = (String::new(), 1);
    for &[piece, repeats] in input.as_chunks().0 {
        let piece = PIECES[usize::from(piece) % PIECES.len()];
        for _ in 0..REPEATS[usize::from(repeats) % REPEATS.len()] {
            if text.len() > MAX_TEXT_BYTES {
                return text;
            } else if piece.is_ascii() {
                text += piece;
            } else {
                let numbered = piece.replace('§', &number.to_string());
                text += &numbered.replace('¶', &(number - 1).to_string());
                number += usize::from(piece.contains('§'));
            }
        }
    }
    text
}

fn parse(text: &str) {
    let mut ctx = Context::new();
    ctx.set_allow_unregistered_dialects(true);
    if let Ok(module) = ctx.parse_module(text) {
        let printed = ctx.op(module).expect("it was just parsed").to_string();
        assert!(printed.contains("module"));
    }
    drop(Type::parse(&ctx, text));
    drop(Attribute::parse(&ctx, text));
}

fuzz_target!(|input: &[u8]| {
    let text = text_of(input);
    if std::env::var_os("SHOW_TEXT").is_some() {
        println!("{text}");
    }
    let small = std::thread::Builder::new().stack_size(STACK_BYTES);
    let thread = small.spawn(move || parse(&text));
    thread.expect("a thread starts").join().expect("no panic");
});
