//! Outputs that would leave the cache before anything read them are written around it.

use crate::optimize::emit::Value;
use crate::optimize::model::{BufferId, Inputs};
use crate::optimize::vectorize::Frame;

/// Marks the buffers that the nest only writes. Returns whether they are streamed, if they may be.
pub(super) fn mark<'e>(frame: &mut Frame<'e>, extents: &[Value<'e>]) -> Option<Value<'e>> {
    let (codegen, nest) = (frame.codegen, frame.nest);
    let cache = codegen
        .target
        .level3_bytes
        .filter(|_| !nest.is_reduction())?;
    let iterations = codegen.product(extents.iter().copied());
    let bytes = |&buffer: &BufferId| {
        let elements = codegen.product(frame.view(buffer).sizes.iter().copied());
        elements.min(iterations) * frame.element(buffer).bytes()
    };
    let buffers = Inputs::of([nest]).buffers;
    let touched = buffers.iter().map(bytes).reduce(|sum, bytes| sum + bytes)?;
    let streamed = Some(!touched.lt(cache)).filter(|large| large.known() != Some(0))?;

    let read = nest.buffers_read();
    let mut written = nest.buffers_written();
    written.retain(|&buffer| {
        !read
            .iter()
            .any(|&other| codegen.operands.may_overlap(buffer, other))
    });
    for &buffer in &written {
        frame.views[buffer].as_mut()?.streamed = Some(streamed);
    }
    written.first().map(|_| streamed)
}
