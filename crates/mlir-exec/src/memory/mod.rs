//! Places and frees temporaries.

pub(crate) mod deallocate;
pub(crate) mod stack;
mod sweep;

use std::collections::HashSet;

use crate::ir::Module;
use crate::{Options, Result};

/// The functions whose buffers only the runtime can tell the lives of.
pub(crate) struct Unsettled(HashSet<String>);

/// Settles what needs the loops as the source has them, before any becomes a kernel.
pub(crate) fn place_buffers(module: &mut Module<'_>, options: &Options) -> Result<Unsettled> {
    stack::move_large_buffers_to_heap(module)?;
    let mut functions = sweep::candidates(module.root()?, options.standalone);
    for function in deallocate::loop_carried_buffers(module.ctx, module.id)? {
        functions.remove(&function);
    }
    Ok(Unsettled(functions))
}

/// Frees the temporaries that fusion has left.
pub(crate) fn free_buffers(
    module: &mut Module<'_>,
    options: &Options,
    unsettled: &Unsettled,
) -> Result<()> {
    deallocate::local_buffers(module.ctx, module.id)?;
    sweep::insert(module, &unsettled.0, options.standalone)
}
