//! Modules, operations, regions, blocks and values.

mod attribute_map;
mod block;
mod create;
mod insertion_point;
mod lists;
mod module;
mod objects;
mod operation;
mod print;
mod value;
mod view;

use pyo3::prelude::*;

use insertion_point::BaseInsertionPoint;
pub use module::Module;
pub use objects::{Block, OpView, Operation, OperationBase, Region, Value};
pub use print::PrintFlags;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    use {attribute_map::*, block::*, lists::*, objects::*, value::*};
    // As a plain method, `super().__init__(...)` reaches it without a tuple and a dict being built.
    let view = module.py().get_type::<OpView>();
    view.setattr("__init__", view.getattr("_initialize")?)?;
    crate::export!(module:
        Module, OperationBase, Operation, OpView, OpAttributeMap, BaseInsertionPoint, print::AsmState,
        Block, BlockList, Region, OperationList, OperationIterator,
        Value, OpResult, BlockArgument, OpOperand,
        Slice, OpOperandList, OpResultList, BlockArgumentList, RegionSequence, OpSuccessors,
        BlockSuccessors, BlockPredecessors;
        forget_op_classes, set_value_caster, create::infer_results, create::implements_inference)
}
