//! What the objects hold, and how an id gets one. Their methods, which lead to one another, are above.

mod block;
mod operation;
mod value;

pub use block::{Block, Region};
pub use operation::{OpView, Operation, OperationBase, Target, forget_op_classes};
pub use value::{BlockArgument, OpResult, Value, set_value_caster};
