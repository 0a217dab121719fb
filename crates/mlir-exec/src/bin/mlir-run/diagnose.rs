//! Errors as a compiler shows them.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use mlir_exec::mlir_core::{Diagnostic, Severity, decode_source};
use mlir_exec::{BoxError, Error};

/// How much of a long line is looked at on each side of the caret. One may hold all of a model's weights.
const CONTEXT: usize = 1000;

/// The text for standard error. `source` is the content of the file `name`.
pub fn render(error: &BoxError, name: &str, source: &[u8]) -> String {
    let diagnostics = error
        .downcast_ref::<Error>()
        .and_then(Error::ir_error)
        .map_or(&[][..], |error| error.diagnostics());
    if diagnostics.is_empty() {
        return format!("error: {error}\n");
    }
    let text = decode_source(source).unwrap_or_default();
    let with_notes = diagnostics
        .iter()
        .flat_map(|diagnostic| std::iter::once(diagnostic).chain(&diagnostic.notes));
    with_notes
        .map(|diagnostic| render_one(diagnostic, name, &text))
        .collect()
}

fn render_one(diagnostic: &Diagnostic, name: &str, text: &[u8]) -> String {
    let severity = match diagnostic.severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        _ => "note",
    };
    let Some(position) = &diagnostic.position else {
        return format!("{severity}: {}\n", diagnostic.message);
    };
    let heading = format!("{position}: {severity}: {}\n", diagnostic.message);
    let line = (position.line as usize)
        .checked_sub(1)
        .and_then(|index| text.split(|&byte| byte == b'\n').nth(index));
    let Some(line) = line.filter(|_| position.file == name && !text.starts_with(b"ML\xefR")) else {
        return heading;
    };
    let (before, after) =
        line.split_at((position.column as usize).saturating_sub(1).min(line.len()));
    let before = String::from_utf8_lossy(&before[before.len().saturating_sub(CONTEXT)..]);
    let after = String::from_utf8_lossy(&after[..after.len().min(CONTEXT)]);
    let snippet = Snippet::source(format!("{before}{}", after.trim_end()))
        .line_start(position.line as usize)
        .annotation(AnnotationKind::Primary.span(before.len()..before.len()));
    let excerpt = Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]);
    format!("{heading}{excerpt}\n")
}

/// Says what to do when a kernel faults, before the process ends as it would have.
pub fn explain_crashes() {
    extern "C" fn on_fault(_: libc::c_int) {
        const ADVICE: &str = "error: the kernel crashed; unless it ran with --checked=false, look at its pointers, frees and external functions\n";
        // SAFETY: `write` may be called in a signal handler.
        unsafe { libc::write(libc::STDERR_FILENO, ADVICE.as_ptr().cast(), ADVICE.len()) };
    }
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE] {
        // SAFETY: zeros are a valid action. The handler runs once, and the fault then repeats without it.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_fault as *const () as usize;
            action.sa_flags = libc::SA_RESETHAND | libc::SA_ONSTACK;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}
