//! The workloads through mlir-core.

use crate::{Binding, OPS_PER_FUNCTION, PIPELINE, Step, body};
use mlir_core::dialects::{arith, func};
use mlir_core::{Builder, Context, InsertionPoint, Location, OpId, PassManager, Type};

pub struct Core {
    ctx: Box<Context>,
    module: OpId,
    held: Vec<OpId>,
}

impl Core {
    pub fn look_up_every_id(&self) {
        let bodies = self
            .ctx
            .op(self.module)
            .unwrap()
            .children()
            .flat_map(|function| function.children());
        assert!(bodies.map(|op| op.id()).eq(self.held.iter().copied()));
    }
}

impl Binding for Core {
    fn new() -> Self {
        let mut ctx = Context::new();
        ctx.set_multithreading(false);
        ["func", "arith"]
            .into_iter()
            .for_each(|dialect| ctx.load_dialect(dialect).unwrap());
        let module = ctx.create_module(Location::unknown(&ctx)).unwrap();
        Self {
            ctx,
            module,
            held: Vec::new(),
        }
    }

    fn build(&mut self, functions: usize) {
        self.held.reserve_exact(functions * OPS_PER_FUNCTION);
        let (i64, at) = (
            Type::i64(&self.ctx),
            InsertionPoint::End(self.ctx.body(self.module).unwrap()),
        );
        let (mut b, ty) = (Builder::new(&mut self.ctx, at), [i64]);
        for number in 0..functions {
            let ty = Type::function(&b, &ty, &ty).unwrap();
            let function = func::func_op(&mut b, &format!("f{number}"), ty).unwrap();
            let region = b.region_of(function, 0).unwrap();
            let block = b.append_block(region, &[i64]).unwrap();
            let mut last = [b.arguments(block).unwrap()[0]; 2];
            let b = &mut b.at(InsertionPoint::End(block));
            for step in body() {
                let value = match step {
                    Step::Constant(value) => arith::constant_int(b, i64, value.into()),
                    Step::Add => arith::addi(b, last[0], last[1]),
                    Step::Multiply => arith::muli(b, last[0], last[1]),
                };
                last = [last[1], value.unwrap()];
                self.held.extend(last[1].defining_op());
            }
            self.held.push(func::return_(b, &last[1..]).unwrap());
        }
    }

    fn traverse(&self) -> usize {
        let (i64, mut sum) = (Type::i64(&self.ctx), 0);
        for function in self.ctx.op(self.module).unwrap().body().unwrap().ops() {
            for op in function.body().unwrap().ops() {
                sum += op.name().len();
                sum += op
                    .operands()
                    .filter_map(|operand| operand.defining_op())
                    .map(|op| op.operand_count())
                    .sum::<usize>();
                sum += op.results().filter(|result| result.ty() == i64).count();
            }
        }
        sum
    }

    fn erase(&mut self) {
        self.held
            .drain(..)
            .rev()
            .for_each(|op| self.ctx.erase(op).unwrap());
    }

    fn run_pipeline(&mut self) {
        PassManager::parse(PIPELINE)
            .unwrap()
            .run(&mut self.ctx, self.module)
            .unwrap();
    }
}
