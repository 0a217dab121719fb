//! Passes on the wrong kind of op, where MLIR would end the process or free the op.

use crate::ffi::{self, string_ref};
use crate::native::{self, Property};
use crate::{Error, ErrorKind, Op, Result};

pub(super) const ANY: &str = "any";

/// These take any op, but replace functions, even the one that they run on.
const MODULE_PASSES: [&str; 5] = [
    "convert-func-to-spirv",
    "convert-scf-to-spirv",
    "convert-tensor-to-spirv",
    "convert-to-emitc",
    "convert-to-llvm",
];

/// A script can climb from its anchor, and erase what is around it.
const ROOT_PASS: &str = "transform-interpreter";

/// A pass or named pipeline in a pipeline's text.
struct Element<'t> {
    name: &'t str,
    options: &'t str,
    /// The anchor that the text puts it in, if any.
    anchor: Option<&'t str>,
}

/// Splits a text as MLIR does. What it gives for a malformed one does not matter, as MLIR refuses that.
fn elements(mut text: &str) -> Vec<Element<'_>> {
    let (mut found, mut anchors) = (Vec::new(), Vec::new());
    while !text.is_empty() {
        let (name, mut rest) = text.split_at(text.find([',', '(', ')', '{']).unwrap_or(text.len()));
        let (name, mut options, mut open) = (name.trim(), "", 0);
        if rest.starts_with('{') {
            let close = rest.bytes().position(|byte| {
                open += i64::from(byte == b'{') - i64::from(byte == b'}');
                open == 0
            });
            let Some(close) = close else { break };
            (options, rest) = (&rest[1..close], rest[close + 1..].trim_start());
        }
        if rest.starts_with('(') {
            anchors.push(if name.is_empty() { ANY } else { name });
        } else if !name.is_empty() {
            let anchor = anchors.last().copied();
            found.push(Element {
                name,
                options,
                anchor,
            });
        }
        if rest.starts_with(')') {
            anchors.pop();
        }
        text = rest.strip_prefix([',', '(', ')']).unwrap_or(rest);
    }
    found
}

pub(super) fn pass_names(text: &str) -> impl Iterator<Item = &str> {
    elements(text).into_iter().map(|element| element.name)
}

/// Leaves out each `llvm-use-default-visibility` that names no visibility. It would change nothing,
/// and MLIR reads unset memory when it prints one.
pub(super) fn without_unprintable(text: &str) -> String {
    let (mut kept, mut end) = (String::new(), 0);
    for Element { name, options, .. } in elements(text) {
        if name == "llvm-use-default-visibility" && options.trim().is_empty() {
            let start = name.as_ptr().addr() - text.as_ptr().addr();
            let rest = text[start + name.len()..].trim_start();
            let mut rest = (rest
                .strip_prefix('{')
                .and_then(|braces| braces.split_once('}')))
            .map_or(rest, |(_, rest)| rest);
            kept += &text[end..start];
            // MLIR refuses an anchor with nothing in it, so that goes too.
            while let Some(before) = kept.trim_end().strip_suffix('(')
                && let Some(after) = rest.trim_start().strip_prefix(')')
            {
                kept.truncate(before.rfind([',', '(']).map_or(0, |at| at + 1));
                rest = after;
            }
            let next = rest.trim_start().strip_prefix(',');
            if next.is_none() {
                kept.truncate(kept.trim_end().trim_end_matches(',').len());
            }
            end = text.len() - next.unwrap_or(rest).len();
        }
    }
    kept + &text[end..]
}

/// Refuses a named pipeline whose passes are for another op. MLIR checks this only of single passes.
pub(super) fn check_named_pipelines(text: &str, outer: &str) -> Result<()> {
    for Element {
        name,
        options,
        anchor,
    } in elements(text)
    {
        let anchor = anchor.unwrap_or(outer);
        if anchor == ANY {
            continue;
        }
        let mut needed = String::new();
        // Bad options are reported when the text is parsed.
        ffi::gather_errors(|| {
            let [name, options, anchor] = [name, options, anchor].map(string_ref);
            // SAFETY: the strings are only read.
            needed = ffi::gather(|write, data| unsafe {
                native::mlirCoreOtherAnchorOf(name, options, anchor, write, data)
            });
        });
        if !needed.is_empty() {
            let message =
                format!("invalid pass pipeline: '{name}' runs on '{needed}', not on '{anchor}'");
            return Err(Error::new(ErrorKind::Pipeline, message));
        }
    }
    Ok(())
}

/// Refuses passes that would erase more than what is inside their anchor, in a run on `subject`.
///
/// It also loads the anchors' dialects, as MLIR would match no op of one that is loaded during the run.
pub(super) fn check_reach(text: &str, outer: &str, subject: Op<'_>) -> Result<()> {
    let ctx = subject.context();
    for Element { name, anchor, .. } in elements(text) {
        let anchor = anchor.unwrap_or(outer);
        let may_be_function = ctx.registered_name(anchor).map_or(anchor == ANY, |kind| {
            // SAFETY: the name is live.
            !unsafe { native::mlirCoreHasProperty(kind, Property::SymbolTable) }
        });
        let message = if may_be_function && MODULE_PASSES.contains(&name) {
            format!("'{name}' replaces functions, so it must run on a module, not on '{anchor}'")
        } else if name == ROOT_PASS && subject.block().is_some() {
            format!("'{name}' can edit the whole tree, so its pipeline must run on the root")
        } else {
            continue;
        };
        let summary = "the pass pipeline cannot run there";
        return Err(ctx.error_at(ErrorKind::Pass, summary, subject.location(), &message));
    }
    Ok(())
}
