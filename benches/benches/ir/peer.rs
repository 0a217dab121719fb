//! The workloads through melior.

use crate::{Binding, OPS_PER_FUNCTION, PIPELINE, Step, body};
use melior::dialect::{DialectHandle, arith, func};
use melior::ir::attribute::{IntegerAttribute, StringAttribute, TypeAttribute};
use melior::ir::operation::{OperationLike, OperationResult};
use melior::ir::r#type::{FunctionType, IntegerType};
use melior::ir::{
    Block, BlockLike, Location, Module, OperationRef, Region, RegionLike, Type, Value, ValueLike,
};
use melior::{Context, IrRewriter, pass::PassManager, utility::parse_pass_pipeline};
use std::iter::successors;

pub struct Melior {
    held: Vec<OperationRef<'static, 'static>>,
    module: Module<'static>,
    /// Leaked, since a struct cannot hold both a melior context and what borrows it.
    context: &'static Context,
}

impl Binding for Melior {
    fn new() -> Self {
        let context = Box::leak(Box::new(Context::new_with_threading(false)));
        for dialect in [DialectHandle::func(), DialectHandle::arith()] {
            dialect.load_dialect(context);
        }
        Self {
            held: Vec::new(),
            module: Module::new(Location::unknown(context)),
            context,
        }
    }

    fn build(&mut self, functions: usize) {
        self.held.reserve_exact(functions * OPS_PER_FUNCTION);
        let (context, location) = (self.context, Location::unknown(self.context));
        let i64: Type<'_> = IntegerType::new(context, 64).into();
        for number in 0..functions {
            let block = Block::new(&[(i64, location)]);
            let mut last = [Value::from(block.argument(0).unwrap()); 2];
            let mut hold = |op: OperationRef<'_, '_>| {
                // SAFETY: the ops outlive the list, or leave it when they are erased.
                let unbounded = unsafe { OperationRef::from_raw(op.to_raw()) };
                self.held.push(unbounded);
            };
            for step in body() {
                let op = block.append_operation(match step {
                    Step::Constant(value) => {
                        arith::constant(context, IntegerAttribute::new(i64, value).into(), location)
                    }
                    Step::Add => arith::addi(last[0], last[1], location),
                    Step::Multiply => arith::muli(last[0], last[1], location),
                });
                last = [last[1], op.result(0).unwrap().into()];
                hold(op);
            }
            hold(block.append_operation(func::r#return(&last[1..], location)));
            let (region, name) = (
                Region::new(),
                StringAttribute::new(context, &format!("f{number}")),
            );
            region.append_block(block);
            let signature = TypeAttribute::new(FunctionType::new(context, &[i64], &[i64]).into());
            self.module.body().append_operation(func::func(
                context,
                name,
                signature,
                region,
                &[],
                location,
            ));
        }
    }

    fn traverse(&self) -> usize {
        let (i64, mut sum): (Type<'_>, _) = (IntegerType::new(self.context, 64).into(), 0);
        for function in successors(self.module.body().first_operation(), |op| {
            op.next_in_block()
        }) {
            let block = function.region(0).unwrap().first_block().unwrap();
            for op in successors(block.first_operation(), |op| op.next_in_block()) {
                sum += op.name().as_string_ref().to_raw().length;
                let definitions = op
                    .operands()
                    .filter(|operand| operand.is_operation_result());
                sum += definitions
                    .map(|operand| {
                        OperationResult::try_from(operand)
                            .unwrap()
                            .owner()
                            .operand_count()
                    })
                    .sum::<usize>();
                sum += op.results().filter(|result| result.r#type() == i64).count();
            }
        }
        sum
    }

    fn erase(&mut self) {
        let rewriter = IrRewriter::new(self.context);
        self.held
            .drain(..)
            .rev()
            .for_each(|op| rewriter.as_rewriter_base().erase_op(op));
    }

    fn run_pipeline(&mut self) {
        let manager = PassManager::new(self.context);
        parse_pass_pipeline(manager.as_operation_pass_manager(), PIPELINE).unwrap();
        manager.run(&mut self.module).unwrap();
    }
}
