//! What `sparse_tensor.new` and `sparse_tensor.out` call to read and write files. The other sparse
//! ops become plain loops.

mod parse;

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use half::{bf16, f16};
use ndarray::{ArrayView1, Ix1};
use num_complex::{Complex32, Complex64};

use crate::abi::{Origin, RawMemRef};
use crate::{CallState, ErrorKind, Failure, Fault, print, report, state, symbols};
use parse::{Entries, Number};

fn fail(kind: ErrorKind, message: String) {
    report(
        CallState::take_site(),
        Failure::Other(Fault::new(kind, message)),
    );
}

/// # Safety
/// `name` is null, or ends in a zero.
unsafe fn path(name: *const c_char) -> PathBuf {
    // SAFETY: this function's contract.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_bytes());
    OsStr::from_bytes(name.unwrap_or_default()).into()
}

/// # Safety
/// `descriptor` is that of a live memref of indices, of rank 1.
unsafe fn indices<'a>(descriptor: *const u64) -> ArrayView1<'a, u64> {
    // SAFETY: this function's contract.
    unsafe { RawMemRef::read(descriptor, 1).view::<u64, Ix1>() }
}

/// The file that the variable `TENSOR0`, `TENSOR1` and so on names.
extern "C" fn file_name(number: u64) -> *const c_char {
    // SAFETY: the name ends in a zero.
    let name = unsafe { libc::getenv(format!("TENSOR{number}\0").as_ptr().cast()) };
    if name.is_null() {
        fail(
            ErrorKind::Io,
            format!("the environment variable TENSOR{number} is not set"),
        );
    }
    name
}

/// `shape` has a zero for each dynamic size, and `element` is MLIR's `PrimaryType`.
fn load(path: &Path, shape: ArrayView1<'_, u64>, element: u32) -> Result<Entries, String> {
    let entries = parse::parse(&std::fs::read_to_string(path).map_err(|error| error.to_string())?)?;
    let mut pairs = shape.iter().zip(&entries.sizes);
    if shape.len() != entries.sizes.len()
        || pairs.any(|(&wanted, &size)| wanted != 0 && wanted != size)
    {
        return Err(format!(
            "its sizes {:?} do not fit the tensor's type",
            entries.sizes
        ));
    }
    let fits = |value: &Number| match element {
        1..=4 => value.complex.im == 0.0,
        5..=8 => value.complex.im == 0.0 && value.complex.re.fract() == 0.0,
        _ => true,
    };
    match entries.values.iter().find(|value| !fits(value)) {
        Some(value) => Err(format!(
            "its value {} does not fit the tensor's elements",
            value.complex
        )),
        None => Ok(entries),
    }
}

unsafe extern "C" fn open(name: *const c_char, shape: *const u64, element: u32) -> *mut Entries {
    // SAFETY: the kernel passes a string and the static shape.
    let (path, shape) = unsafe { (path(name), indices(shape)) };
    let unreadable = |cause| {
        fail(
            ErrorKind::Io,
            format!(
                "cannot read a sparse tensor from {}: {cause}",
                path.display()
            ),
        )
    };
    load(&path, shape, element)
        .map_err(unreadable)
        .map_or(std::ptr::null_mut(), state::lend)
}

extern "C" fn sizes(descriptor: &mut std::mem::MaybeUninit<[usize; 5]>, entries: &Entries) {
    descriptor.write([
        Origin::GLOBAL,
        entries.sizes.as_ptr().expose_provenance(),
        0,
        entries.sizes.len(),
        1,
    ]);
}

extern "C" fn count(entries: &Entries) -> usize {
    entries.values.len()
}

unsafe extern "C" fn close(entries: *mut Entries) {
    // SAFETY: the kernel passes what `open` gave it, once.
    drop(unsafe { state::take_back(entries) });
}

/// A level is a dimension, or its quotient or remainder by a constant.
fn level(code: u64, coordinates: &[u64]) -> Option<u64> {
    let (coordinate, constant) = (
        *coordinates.get(code as usize & 0xf_ffff)?,
        code >> 20 & 0xf_ffff,
    );
    match code >> 60 {
        1 => coordinate.checked_div(constant),
        2 => coordinate.checked_rem(constant),
        _ => Some(coordinate),
    }
}

/// Fills the buffers, and says whether the entries are sorted by their levels.
unsafe extern "C" fn read<C: TryFrom<u64> + Ord + Copy + Default, V: Element>(
    entries: &Entries,
    levels: *const u64,
    _: *const u64,
    coordinates: *const u64,
    values: *const u64,
) -> bool {
    // SAFETY: the kernel passes memrefs of rank 1 and these types. It has just allocated the last two.
    let (levels, Ok(mut coordinates), Ok(mut values)) = (unsafe {
        (
            indices(levels),
            RawMemRef::read(coordinates, 1).view_mut::<C, Ix1>(),
            RawMemRef::read(values, 1).view_mut::<V, Ix1>(),
        )
    }) else {
        return true;
    };
    let all = entries.coordinates.chunks(entries.sizes.len().max(1));
    let all = all.flat_map(|at| {
        levels
            .iter()
            .map(|&code| C::try_from(level(code, at)?).ok())
    });
    // Generated code goes on after a failure here, so every place must be filled.
    let mut fits = true;
    for (place, coordinate) in coordinates.iter_mut().zip(all) {
        fits &= coordinate.is_some();
        *place = coordinate.unwrap_or_default();
    }
    if !fits {
        let message = "a coordinate in the file does not fit the tensor's crdWidth";
        fail(ErrorKind::Range, message.to_owned());
    }
    values
        .iter_mut()
        .zip(&entries.values)
        .for_each(|(place, &value)| *place = V::from_number(value));
    coordinates
        .as_slice()
        .is_some_and(|all| all.chunks(levels.len().max(1)).is_sorted())
}

/// A file in the extended FROSTT format. Without a name, it is the standard output.
struct Writer {
    path: PathBuf,
    text: String,
}

impl Writer {
    fn line(&mut self, words: impl Iterator<Item = String>) {
        self.text += &(words.collect::<Vec<_>>().join(" ") + "\n");
    }
}

unsafe extern "C" fn create(name: *const c_char) -> *mut Writer {
    // SAFETY: the kernel passes a string.
    let path = unsafe { path(name) };
    state::lend(Writer {
        path,
        text: "# extended FROSTT format\n".to_owned(),
    })
}

unsafe extern "C" fn write_sizes(writer: &mut Writer, rank: u64, count: u64, sizes: *const u64) {
    writer.line([rank, count].iter().map(u64::to_string));
    // SAFETY: the kernel passes the sizes.
    writer.line(unsafe { indices(sizes) }.iter().map(u64::to_string));
}

unsafe extern "C" fn write_entry<V: Element>(
    writer: &mut Writer,
    _: u64,
    at: *const u64,
    value: *const u64,
) {
    // SAFETY: the kernel passes the coordinates, and a memref of one `V`.
    let (at, value) = unsafe {
        (
            indices(at),
            RawMemRef::read(value, 0)
                .first(size_of::<V>())
                .cast::<V>()
                .read(),
        )
    };
    writer.line(
        at.iter()
            .map(|at| at.wrapping_add(1).to_string())
            .chain([value.text()]),
    );
}

unsafe extern "C" fn finish(writer: *mut Writer) {
    // SAFETY: the kernel passes what `create` gave it, once.
    let writer = unsafe { state::take_back(writer) };
    if writer.path.as_os_str().is_empty() {
        print::write(writer.text.as_bytes());
    } else if let Err(cause) = std::fs::write(&writer.path, &writer.text) {
        fail(
            ErrorKind::Io,
            format!(
                "cannot write a sparse tensor to {}: {cause}",
                writer.path.display()
            ),
        );
    }
}

trait Element: Copy {
    fn from_number(number: Number) -> Self;
    fn text(self) -> String;
}

macro_rules! elements {
    ($($($rust:ty),*: |$number:ident| $from:expr, |$value:ident| $text:expr;)*) => {$($(
        impl Element for $rust {
            fn from_number($number: Number) -> Self {
                $from
            }

            fn text(self) -> String {
                let $value = self;
                $text
            }
        }
    )*)*};
}

elements! {
    f32, f64: |number| number.complex.re as Self, |value| value.to_string();
    f16, bf16: |number| Self::from_f64(number.complex.re), |value| value.to_string();
    i8, i16, i32, i64: |number| number.integer.unwrap_or(number.complex.re as i64) as Self, |value| value.to_string();
    Complex32, Complex64: |number| Self::new(number.complex.re as _, number.complex.im as _), |value| format!("{} {}", value.re, value.im);
}

/// The functions after which generated code must look for a failure.
pub const FALLIBLE: [&str; 3] = [
    "getTensorFilename",
    "_mlir_ciface_createCheckedSparseTensorReader",
    "delSparseTensorWriter",
];

pub(crate) fn symbols() -> Vec<(&'static str, usize)> {
    let mut all = symbols![
        FALLIBLE[0] => file_name,
        FALLIBLE[1] => open,
        FALLIBLE[2] => finish,
        "_mlir_ciface_getSparseTensorReaderDimSizes" => sizes,
        "getSparseTensorReaderNSE" => count,
        "delSparseTensorReader" => close,
        "createSparseTensorWriter" => create,
        "_mlir_ciface_outSparseTensorWriterMetaData" => write_sizes,
    ];
    macro_rules! for_elements {
        ($($suffix:literal => $rust:ty),*) => {$(
            all.extend(symbols![
                concat!("_mlir_ciface_outSparseTensorWriterNext", $suffix) => write_entry::<$rust>,
                concat!("_mlir_ciface_getSparseTensorReaderReadToBuffers0", $suffix) => read::<u64, $rust>,
                concat!("_mlir_ciface_getSparseTensorReaderReadToBuffers64", $suffix) => read::<u64, $rust>,
                concat!("_mlir_ciface_getSparseTensorReaderReadToBuffers32", $suffix) => read::<u32, $rust>,
                concat!("_mlir_ciface_getSparseTensorReaderReadToBuffers16", $suffix) => read::<u16, $rust>,
                concat!("_mlir_ciface_getSparseTensorReaderReadToBuffers8", $suffix) => read::<u8, $rust>,
            ]);
        )*};
    }
    for_elements!("I8" => i8, "I16" => i16, "I32" => i32, "I64" => i64, "F16" => f16, "BF16" => bf16, "F32" => f32,
        "F64" => f64, "C32" => Complex32, "C64" => Complex64);
    all
}
