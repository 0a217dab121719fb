//! The printing functions of MLIR's runner utilities, in their usual format.

use std::ffi::{CStr, c_char};
use std::io::Write;

use half::{bf16, f16};
use num_complex::Complex;

use crate::abi::{RawMemRef, Unranked};
use crate::symbols;

/// Writes through the C library, so that the text stays in order with a kernel's own `printf`.
fn write(text: &[u8]) {
    for piece in text.chunks(1 << 20) {
        // SAFETY: the precision keeps `printf` inside `piece`.
        unsafe { libc::printf(c"%.*s".as_ptr(), piece.len() as libc::c_int, piece.as_ptr()) };
    }
    if text.ends_with(b"\n") {
        // SAFETY: null stands for all streams.
        unsafe { libc::fflush(std::ptr::null_mut()) };
    }
}

/// A value as C++ writes it to a stream.
trait Show: Copy {
    fn show(self, text: &mut Vec<u8>);
}

impl Show for f64 {
    fn show(self, text: &mut Vec<u8>) {
        let mut digits = [0u8; 32];
        // SAFETY: `snprintf` stays within the given length.
        let length = unsafe {
            libc::snprintf(
                digits.as_mut_ptr().cast(),
                digits.len(),
                c"%g".as_ptr(),
                self,
            )
        };
        text.extend(digits.iter().take(length as usize));
    }
}

macro_rules! show_with {
    ($($rust:ty),* => |$value:ident, $text:ident| $body:expr) => {$(
        impl Show for $rust {
            fn show(self, $text: &mut Vec<u8>) {
                let $value = self;
                $body
            }
        }
    )*};
}
show_with!(f32, f16, bf16 => |value, text| f64::from(value).show(text));
show_with!(i16, i32, i64, u64 => |value, text| text.extend(value.to_string().bytes()));
show_with!(i8 => |value, text| text.push(value as u8));

impl<T: Show> Show for Complex<T> {
    fn show(self, text: &mut Vec<u8>) {
        text.push(b'(');
        self.re.show(text);
        text.push(b',');
        self.im.show(text);
        text.push(b')');
    }
}

fn header(prefix: &str, memref: &RawMemRef<'_>) -> Vec<u8> {
    let (base, rank) = (memref.aligned.addr(), memref.shape.len());
    let (offset, sizes, strides) = (memref.offset, memref.shape, memref.strides);
    format!("{prefix}Memref base@ = {base:#x} rank = {rank} offset = {offset} sizes = {sizes:?} strides = {strides:?}").into()
}

/// # Safety
/// `first` is where the part of `memref` below `depth` starts.
unsafe fn show_elements<T: Show>(
    memref: &RawMemRef<'_>,
    depth: usize,
    first: *const T,
    text: &mut Vec<u8>,
) {
    let rank = memref.shape.len();
    if depth == rank {
        // SAFETY: at full depth `first` is one of the memref's elements.
        return unsafe { first.read_unaligned() }.show(text);
    }
    text.push(b'[');
    for index in 0..memref.shape[depth] {
        if index > 0 {
            text.extend(if depth + 1 < rank {
                b", \n".as_slice()
            } else {
                b", "
            });
            text.extend(std::iter::repeat_n(b' ', depth + 1));
        }
        // SAFETY: `index` is inside the dimension.
        unsafe {
            show_elements(
                memref,
                depth + 1,
                first.wrapping_offset(index as isize * memref.strides[depth]),
                text,
            )
        };
    }
    text.push(b']');
}

/// # Safety
/// `memref` holds elements of type `T`.
unsafe fn print<T: Show>(prefix: &str, memref: &RawMemRef<'_>) {
    let mut text = header(prefix, memref);
    let (open, close) = if memref.shape.is_empty() {
        ("[", "]\n")
    } else {
        ("", "\n")
    };
    text.extend(b" data = \n".iter().chain(open.as_bytes()));
    // SAFETY: this is the first element of all.
    unsafe {
        show_elements(
            memref,
            0,
            memref.first(size_of::<T>()).cast::<T>(),
            &mut text,
        )
    };
    text.extend(close.bytes());
    write(&text);
}

unsafe extern "C" fn print_unranked<T: Show>(memref: &Unranked) {
    // SAFETY: the kernel passes a live memref of `T`.
    unsafe { print::<T>("Unranked ", &memref.raw()) }
}

unsafe extern "C" fn print_expanded<T: Show>(rank: usize, descriptor: *const u64) {
    // SAFETY: the kernel passes the two fields of a live unranked memref of `T`.
    unsafe { print::<T>("Unranked ", &RawMemRef::read(descriptor, rank)) }
}

unsafe extern "C" fn print_ranked<T: Show, const RANK: usize>(descriptor: *const u64) {
    // SAFETY: the kernel passes a live memref of `T` with this rank.
    unsafe { print::<T>("", &RawMemRef::read(descriptor, RANK)) }
}

extern "C" fn print_shape(memref: &Unranked) {
    let mut text = header("Unranked ", &memref.raw());
    text.push(b'\n');
    write(&text);
}

extern "C" fn print_scalar<T: Show>(value: T) {
    let mut text = Vec::new();
    value.show(&mut text);
    write(&text);
}

/// `vector.print` passes a 16-bit float as its bits.
extern "C" fn print_f16(bits: u16) {
    print_scalar(f16::from_bits(bits));
}

extern "C" fn print_bf16(bits: u16) {
    print_scalar(bf16::from_bits(bits));
}

/// Which bit patterns of a float format are not finite numbers.
#[derive(Clone, Copy, PartialEq)]
enum Special {
    /// Those with the highest exponent, as in IEEE 754.
    TopExponent,
    /// All ones is NaN, whatever the sign.
    AllOnes,
    /// What would be -0 is NaN.
    NegativeZero,
    None,
}

/// The value of a float of at most 32 bits. `semantics` is a position in LLVM's `APFloat::Semantics`.
fn small_float(semantics: i32, bits: u64) -> Option<f64> {
    let (exponent_bits, fraction_bits, bias, special) = match semantics {
        0 => (5, 10, 15, Special::TopExponent),
        1 => (8, 7, 127, Special::TopExponent),
        2 => (8, 23, 127, Special::TopExponent),
        7 => (5, 2, 15, Special::TopExponent),
        8 => (5, 2, 16, Special::NegativeZero),
        9 => (4, 3, 7, Special::TopExponent),
        10 => (4, 3, 7, Special::AllOnes),
        11 => (4, 3, 8, Special::NegativeZero),
        12 => (4, 3, 11, Special::NegativeZero),
        13 => (3, 4, 3, Special::TopExponent),
        14 => (8, 10, 127, Special::TopExponent),
        15 => (8, 0, 127, Special::AllOnes),
        16 => (3, 2, 3, Special::None),
        17 => (2, 3, 1, Special::None),
        18 => (2, 1, 1, Special::None),
        _ => return None,
    };
    let ones = |count: i32| (1u64 << count) - 1;
    let (fraction, exponent) = (
        bits & ones(fraction_bits),
        bits >> fraction_bits & ones(exponent_bits),
    );
    let negative = bits >> (exponent_bits + fraction_bits) & 1 == 1;
    let is_top = exponent == ones(exponent_bits);
    let scaled = |digits: u64, exponent: u64| {
        digits as f64 * 2f64.powi(exponent as i32 - bias - fraction_bits)
    };
    let magnitude = match special {
        Special::TopExponent if is_top && fraction == 0 => f64::INFINITY,
        Special::TopExponent if is_top => f64::NAN,
        Special::AllOnes if is_top && fraction == ones(fraction_bits) => f64::NAN,
        Special::NegativeZero if negative && exponent | fraction == 0 => return Some(f64::NAN),
        // A format with no fraction has no zero either.
        _ if exponent == 0 && fraction_bits > 0 => scaled(fraction, 1),
        _ => scaled(1 << fraction_bits | fraction, exponent),
    };
    Some(if negative { -magnitude } else { magnitude })
}

extern "C" fn print_any_float(semantics: i32, bits: u64) {
    const DOUBLE: i32 = 3;
    let double = (semantics == DOUBLE).then(|| f64::from_bits(bits));
    print_scalar(double.or(small_float(semantics, bits)).unwrap_or(f64::NAN));
}

unsafe extern "C" fn print_string(text: *const c_char) {
    // SAFETY: the kernel passes a string that ends in a zero.
    write(unsafe { CStr::from_ptr(text) }.to_bytes());
}

extern "C" fn print_open() {
    write(b"( ");
}

extern "C" fn print_close() {
    write(b" )");
}

extern "C" fn print_comma() {
    write(b", ");
}

extern "C" fn print_newline() {
    write(b"\n");
}

extern "C" fn print_flops(flops: f64) {
    // A kernel has no way to handle a closed stream.
    let _ = writeln!(std::io::stderr(), "{:.6} GFLOPS", flops / 1e9);
}

pub(crate) fn symbols() -> Vec<(&'static str, usize)> {
    let mut all = symbols![
        "printI64" => print_scalar::<i64>,
        "printU64" => print_scalar::<u64>,
        "printF32" => print_scalar::<f32>,
        "printF64" => print_scalar::<f64>,
        "printF16" => print_f16,
        "printBF16" => print_bf16,
        "printApFloat" => print_any_float,
        "printString" => print_string,
        "printOpen" => print_open,
        "printClose" => print_close,
        "printComma" => print_comma,
        "printNewline" => print_newline,
        "printFlops" => print_flops,
    ];
    macro_rules! memref_printers {
        ($($suffix:literal => $rust:ty),*) => {$(
            all.extend(symbols![
                concat!("printMemref", $suffix) => print_expanded::<$rust>,
                concat!("_mlir_ciface_printMemref", $suffix) => print_unranked::<$rust>,
                concat!("_mlir_ciface_printMemrefShape", $suffix) => print_shape,
                concat!("_mlir_ciface_printMemref0d", $suffix) => print_ranked::<$rust, 0>,
                concat!("_mlir_ciface_printMemref1d", $suffix) => print_ranked::<$rust, 1>,
                concat!("_mlir_ciface_printMemref2d", $suffix) => print_ranked::<$rust, 2>,
                concat!("_mlir_ciface_printMemref3d", $suffix) => print_ranked::<$rust, 3>,
                concat!("_mlir_ciface_printMemref4d", $suffix) => print_ranked::<$rust, 4>,
            ]);
        )*};
    }
    memref_printers!("I8" => i8, "I16" => i16, "I32" => i32, "I64" => i64, "Ind" => u64, "F16" => f16, "BF16" => bf16,
        "F32" => f32, "F64" => f64, "C32" => Complex<f32>, "C64" => Complex<f64>);
    all
}

#[cfg(test)]
mod tests {
    use mlir_core::{Attribute, Context};

    #[test]
    fn small_floats_have_the_values_that_mlir_gives_them() {
        let ctx = Context::new();
        let names = "f8E5M2 f8E5M2FNUZ f8E4M3 f8E4M3FN f8E4M3FNUZ f8E4M3B11FNUZ f8E3M4 tf32 \
            f8E8M0FNU f6E3M2FN f6E2M3FN f4E2M1FN";
        for (semantics, name) in (7..).zip(names.split(' ')) {
            let width = name[1..2].parse().unwrap_or(19);
            // LLVM widens this format's NaN to infinity.
            let count = (1u64 << width) - u64::from(name == "f8E8M0FNU");
            for bits in (0..count).step_by(1 << (width.max(8) - 8)) {
                let parsed = Attribute::parse(&ctx, &format!("{bits:#x} : {name}")).unwrap();
                let (ours, theirs) = (super::small_float(semantics, bits), parsed.to_f64(&ctx));
                assert_eq!(
                    ours.unwrap().to_string(),
                    theirs.unwrap().to_string(),
                    "{name} {bits:#x}"
                );
            }
        }
    }
}
