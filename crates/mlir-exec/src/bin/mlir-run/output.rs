//! Printing values.

use std::fmt::{Display, Formatter};
use std::io::{ErrorKind, Write};

use mlir_exec::ndarray::ArrayViewD;
use mlir_exec::{DynValue, Element, Number, Scalar};

use crate::Result;
use crate::arguments::elements::with_element_type;

/// Fails if anything that the kernel printed is lost. A reader that has had enough is no error.
pub fn flush_kernel_output() -> Result<()> {
    unsafe extern "C" {
        static mut stdout: *mut libc::FILE;
    }
    // SAFETY: the C library keeps this stream open, and locks it.
    if unsafe { libc::fflush(stdout) == 0 && libc::ferror(stdout) == 0 } {
        return Ok(());
    }
    // The write may have failed long ago on another thread, so `errno` does not say why.
    let mut pipe = libc::pollfd {
        fd: libc::STDOUT_FILENO,
        events: 0,
        revents: 0,
    };
    // SAFETY: there is one entry.
    match unsafe { libc::poll(&mut pipe, 1, 0) } {
        1 if pipe.revents & libc::POLLNVAL == 0 => Ok(()),
        _ => Err("cannot write what the kernel printed to standard output".into()),
    }
}

/// Writes to standard error. If that fails, there is nowhere to say so.
pub fn remark(text: impl Display) {
    let _ = write!(std::io::stderr(), "{text}");
}

/// Writes to standard output, after what the kernel printed.
pub fn print(bytes: &[u8]) -> Result<()> {
    flush_kernel_output()?;
    let mut stdout = std::io::stdout();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("cannot write to standard output: {error}").into())
        }
        _ => Ok(()),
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
