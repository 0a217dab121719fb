//! `mlir-run`'s arguments: the words of the command line, and `.npy` files.
//!
//! Any input is refused with a message, or gives a value that survives being saved and read again.

#![no_main]

// An archive of MLIR has a `main` too. The crate that is named first is linked last.
extern crate mlir_exec;

#[path = "../../crates/mlir-exec/src/bin/mlir-run/arguments/mod.rs"]
#[allow(unused, reason = "the program uses the rest")]
mod arguments;

use std::io::Cursor;
use std::sync::LazyLock;

use arguments::npy;
use libfuzzer_sys::fuzz_target;
use mlir_exec::{Compiler, DynValue, Kernel};

type Result<T> = std::result::Result<T, mlir_exec::BoxError>;

const TYPES: &str = "i1 i8 ui16 si32 i64 index f16 bf16 f32 f64 complex<f32> memref<f32> memref<?xi1> \
    memref<?x?xbf16> memref<2x3xi16> tensor<?x?x?xf64> memref<*xcomplex<f64>> memref<?xindex>";

static KERNELS: LazyLock<Vec<Kernel>> = LazyLock::new(|| {
    let compile = |ty| {
        let source = format!("func.func @f(%x: {ty}) {{ return }}");
        // SAFETY: the function does nothing.
        let program = unsafe { Compiler::new().compile(&source) };
        program.and_then(|program| program.kernel("f"))
    };
    let kernels = TYPES.split_whitespace().map(compile);
    kernels
        .collect::<mlir_exec::Result<_>>()
        .expect("they compile")
});

/// Whether `word` asks for an array that would be slow to fill, but might be granted.
fn is_slow(word: &str) -> bool {
    let numbers = word.split(|character: char| !character.is_ascii_digit());
    let count: f64 = numbers
        .filter_map(|digits| digits.parse::<f64>().ok())
        .product();
    word.contains(':') && (1e4..1e15).contains(&count)
}

fn saved(value: &DynValue) -> Vec<u8> {
    let mut bytes = Vec::new();
    npy::write(&mut bytes, value).expect("any value can be saved");
    bytes
}

fuzz_target!(|input: &[u8]| {
    let Some((&[form, kernel, at], rest)) = input.split_first_chunk() else {
        return;
    };
    let kernel = &KERNELS[usize::from(kernel) % KERNELS.len()];
    let ty = kernel.signature().parameters()[0].ty();
    let value = if form % 2 == 0 {
        let prefix = ["", "zeros:", "rand:", "iota:", "ones"][usize::from(at) % 5];
        let word = format!("{prefix}{}", String::from_utf8_lossy(rest));
        // A word that names a file would read whatever this machine has.
        if is_slow(&word) || std::path::Path::new(&word).exists() {
            return;
        }
        let word = arguments::protect_negative_scalar(word.into());
        arguments::load_all(&[word], kernel.signature()).map(|mut values| values.remove(0))
    } else {
        let valid =
            arguments::generate::generated("iota:2x3", ty, 0).expect("the pattern is known");
        let mut file = saved(&DynValue::Array(valid));
        let start = usize::from(at).min(file.len());
        let end = (start + usize::from(form / 2)).min(file.len());
        file.splice(start..end, rest.iter().copied());
        npy::read(Cursor::new(&file), ty.element()).map(DynValue::Array)
    };
    match value {
        Err(error) => assert!(!error.to_string().is_empty()),
        Ok(mut value) => {
            let file = saved(&value);
            let again = npy::read(Cursor::new(&file), ty.element()).expect("a saved value is read");
            assert_eq!(saved(&DynValue::Array(again)), file);
            drop(kernel.call_foreign(&[(&mut value).into()]));
        }
    }
});
