//! Edits. Each checks everything before it changes anything, so a refusal leaves the IR as it was.

mod blocks;
mod clone;
mod create;
pub(crate) mod infer;
mod linalg;
mod modify;
pub(crate) mod op_kinds;
mod placement;
mod symbols;
mod walk;

pub use clone::ValueMap;
pub use create::{Builder, OpSpec};
pub use infer::InferredShape;
pub use placement::InsertionPoint;
pub(crate) use placement::check_room;
pub use walk::{Walk, WalkOrder, Walker};
