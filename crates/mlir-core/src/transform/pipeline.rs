//! MLIR's own lists of passes, built anew for each run.

use super::anchors::without_unprintable;
use crate::context::global::register_passes;
use crate::ffi::{self, string_ref};
use crate::text::nesting::with_room_for;
use crate::{Error, ErrorKind, Result, native, stack, sys};

pub(super) struct NativePipeline(pub sys::MlirOpPassManager);

impl NativePipeline {
    pub fn new(anchor: &str) -> Self {
        register_passes();
        // SAFETY: the name is copied.
        Self(unsafe { native::mlirCorePipelineCreate(string_ref(anchor)) })
    }
}

impl Drop for NativePipeline {
    fn drop(&mut self) {
        // SAFETY: the pipeline is this value's.
        stack::for_ir(|| unsafe { native::mlirCorePipelineDestroy(self.0) })
    }
}

/// # Safety
/// The pipeline must be live.
pub(super) unsafe fn add_text(pipeline: sys::MlirOpPassManager, text: &str) -> Result<()> {
    let text = &without_unprintable(text);
    let (terminated, mut added) = ([text.as_bytes(), &[0]].concat(), false);
    let text = &terminated[..text.len()];
    let mut add = |write, data| {
        // SAFETY: the caller's promise. The text is terminated, for the sake of the error's source line.
        added =
            unsafe { sys::mlirOpPassManagerAddPipeline(pipeline, string_ref(text), write, data) }
                .value
                != 0
    };
    let mut complaint = String::new();
    let of_options = with_room_for(text, || {
        ffi::gather_errors(|| complaint = ffi::gather(&mut add))
    })?;
    if !added {
        let message = format!(
            "invalid pass pipeline: {}\n{}",
            complaint.trim(),
            of_options
                .split_once(": for the ")
                .map_or(&*of_options, |(_, cause)| cause)
        );
        return Err(Error::new(ErrorKind::Pipeline, message.trim_end()));
    }
    Ok(())
}

/// Splits a pipeline's text at the commas that are outside all brackets.
pub(super) fn split(text: &str) -> Result<Vec<&str>> {
    let (mut parentheses, mut braces) = (0_i64, 0_i64);
    let is_separator = |c| {
        braces += i64::from(c == '{') - i64::from(c == '}');
        if braces == 0 {
            parentheses += i64::from(c == '(') - i64::from(c == ')');
        }
        c == ',' && (parentheses, braces) == (0, 0)
    };
    let elements: Vec<_> = text.split(is_separator).map(str::trim).collect();
    if (parentheses, braces) != (0, 0) {
        let message = "invalid pass pipeline: its brackets do not match";
        return Err(Error::new(ErrorKind::Pipeline, message));
    }
    Ok(elements)
}
