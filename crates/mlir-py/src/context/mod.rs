//! Contexts, the ways to work in one, and what every object that belongs to one holds.

mod base;
pub mod capsule;
pub mod defaults;
mod diagnostics;
pub mod entity;
mod errors;
mod handle;
mod lock;
mod methods;
pub mod recent;
mod registry;
pub mod remembered;
mod threads;
mod turns;

use pyo3::prelude::*;

pub use base::{BaseContext, Ctx, Cursor};
pub use errors::{Failure, Raised, Signalled, plain_error};
pub use handle::Handle;
pub use registry::DialectRegistry;
pub use turns::Turns;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    use defaults::*;
    crate::export!(module: BaseContext, DialectRegistry;
        enter, leave, current_context, current_location, current_insertion_point,
        default_loc_context, set_location_source, methods::emit_error, entity::bind_base_class, capsule::opaque_capsule, remembered::remembered, threads::after_fork)
}
