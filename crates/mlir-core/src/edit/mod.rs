//! Edits. Each checks everything before it changes anything, so a refusal leaves the IR as it was.

mod arguments;
mod blocks;
mod builder;
mod clone;
mod create;
pub(crate) mod infer;
mod linalg;
mod modify;
pub(crate) mod op_kinds;
mod placement;
mod symbols;
mod walk;

pub use builder::Builder;
pub use clone::ValueMap;
pub use create::OpSpec;
pub use infer::InferredShape;
pub use placement::InsertionPoint;
pub(crate) use placement::check_room;
pub use walk::{Walk, WalkOrder, Walker};
