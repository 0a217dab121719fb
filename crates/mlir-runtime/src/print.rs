//! The printing functions of MLIR's runner utilities, in their usual format.

use std::ffi::{CStr, c_char};
use std::io::Write;

use half::{bf16, f16};
use num_complex::Complex;

use crate::abi::{RawMemRef, Unranked};
use crate::{FloatFormat, symbols};

/// Writes through the C library, so that the text stays in order with a kernel's own `printf`.
pub(crate) fn write(text: &[u8]) {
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

extern "C" fn print_any_float(semantics: i32, bits: u64) {
    const DOUBLE: i32 = 3;
    let double = (semantics == DOUBLE).then(|| f64::from_bits(bits));
    let small = FloatFormat::numbered(semantics).map(|format| format.decode(bits));
    print_scalar(double.or(small).unwrap_or(f64::NAN));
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
