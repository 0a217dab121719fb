//! Printing values, and saving files whole or not at all.

use std::fmt::{Display, Formatter};
use std::fs::Permissions;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use mlir_exec::ndarray::ArrayViewD;
use mlir_exec::{DynBuffer, DynValue, Element, Number, Scalar};
use tempfile::NamedTempFile;

use crate::Result;

/// Evaluates `$body`, an `Option`, with `$rust` as the Rust type of `$element`.
macro_rules! with_element_type {
    ($element:expr, $rust:ident => $body:expr) => {
        with_element_type!($element, $rust => $body; Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, Index i64, U8 u8, U16 u16,
            U32 u32, U64 u64, F16 mlir_exec::half::f16, BF16 mlir_exec::half::bf16, F32 f32, F64 f64,
            Complex32 mlir_exec::num_complex::Complex32, Complex64 mlir_exec::num_complex::Complex64)
    };
    ($element:expr, $rust:ident => $body:expr; $($variant:ident $ty:ty),*) => {
        match $element {
            $(mlir_exec::ElementType::$variant => {
                type $rust = $ty;
                $body
            })*
            _ => None,
        }
    };
}
pub(crate) use with_element_type;

/// Writes to standard output. A reader that has had enough is no error.
pub fn print(bytes: &[u8]) -> Result<()> {
    // SAFETY: null stands for all streams. What the kernel printed comes first.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    let mut stdout = std::io::stdout();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("cannot write to standard output: {error}").into())
        }
        _ => Ok(()),
    }
}

pub fn row_major_copy(value: &DynValue) -> Result<DynValue> {
    match value {
        DynValue::Scalar(scalar) => Ok(DynValue::Scalar(*scalar)),
        DynValue::Array(array) => Ok(DynValue::Array(DynBuffer::copy_of(&array.as_foreign())?)),
        _ => Err("the value is neither a scalar nor an array".into()),
    }
}

/// An element that takes an exponent where its digits would run on.
#[repr(transparent)]
struct Shown<T>(T);

impl<T: Element + Display> Display for Shown<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> std::fmt::Result {
        let scalar = Scalar::from(self.0);
        match scalar.number() {
            Number::Float(value) if value != 0.0 && !(1e-4..1e16).contains(&value.abs()) => {
                scalar.fmt(f)
            }
            _ => Display::fmt(&self.0, f),
        }
    }
}

fn abridged<T: Element + Display>(view: ArrayViewD<'_, T>) -> String {
    // SAFETY: `Shown<T>` has the layout of `T`, and `view` is borrowed meanwhile.
    unsafe { view.raw_view().cast::<Shown<T>>().deref_into_view() }.to_string()
}

/// A value with its type. ndarray leaves out the middle of a large array.
pub fn describe(label: &str, value: &DynValue) -> String {
    match value {
        DynValue::Scalar(scalar) => format!("{label}: {} = {scalar}\n", scalar.element()),
        DynValue::Array(array) => {
            let sizes: String = array
                .shape()
                .iter()
                .map(|size| format!("{size}x"))
                .collect();
            let elements = with_element_type!(array.element(), T => array.view::<T>().map(|view| abridged(view)));
            let separator = if array.shape().len() > 1 { '\n' } else { ' ' };
            format!(
                "{label}: {sizes}{} ={separator}{}\n",
                array.element(),
                elements.unwrap_or_default()
            )
        }
        _ => format!("{label}: {value:?}\n"),
    }
}

/// A path that was found to be writable.
pub struct Destination {
    given: PathBuf,
    /// With links resolved. `None` for a device or a pipe, which is written directly.
    file: Option<PathBuf>,
}

/// A file that is complete, but not yet in its place.
pub struct Staged(Option<(NamedTempFile, PathBuf)>);

fn unwritable(path: &Path, cause: impl Display) -> mlir_exec::BoxError {
    format!("cannot write {}: {cause}", path.display()).into()
}

fn temporary_beside(file: &Path) -> std::io::Result<NamedTempFile> {
    let permissions = file
        .metadata()
        .map_or(Permissions::from_mode(0o666), |old| old.permissions());
    tempfile::Builder::new()
        .permissions(permissions)
        .tempfile_in(file.parent().unwrap_or(file))
}

impl Destination {
    /// Refuses a bad path before any time is spent.
    pub fn check_all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let mut all: Vec<Self> = Vec::new();
        for path in paths {
            let file = Self::resolve(path).map_err(|cause| unwritable(path, cause))?;
            if file.is_some() && all.iter().any(|earlier| earlier.file == file) {
                return Err(unwritable(path, "-o names it twice"));
            }
            all.push(Self {
                given: path.clone(),
                file,
            });
        }
        Ok(all)
    }

    fn resolve(path: &Path) -> std::io::Result<Option<PathBuf>> {
        let file = match path.metadata() {
            Ok(metadata) if metadata.is_dir() => return Err(ErrorKind::IsADirectory.into()),
            Ok(metadata) if !metadata.is_file() => return Ok(None),
            Ok(_) => path.canonicalize()?,
            Err(_) => {
                let path = std::path::absolute(path)?;
                let (folder, name) = path
                    .parent()
                    .zip(path.file_name())
                    .ok_or(ErrorKind::InvalidFilename)?;
                folder.canonicalize()?.join(name)
            }
        };
        temporary_beside(&file).map_err(|error| error.kind())?;
        Ok(Some(file))
    }

    pub fn stage(&self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Staged> {
        let stage = || -> Result<Staged> {
            let Some(file) = &self.file else {
                return write(&mut std::fs::File::create(&self.given)?).map(|()| Staged(None));
            };
            let mut temporary = temporary_beside(file)?;
            write(temporary.as_file_mut())?;
            Ok(Staged(Some((temporary, file.clone()))))
        };
        stage().map_err(|cause| unwritable(&self.given, cause))
    }
}

impl Staged {
    pub fn commit(self) -> Result<()> {
        let Some((temporary, file)) = self.0 else {
            return Ok(());
        };
        temporary
            .persist(&file)
            .map(drop)
            .map_err(|error| unwritable(&file, error.error))
    }
}
