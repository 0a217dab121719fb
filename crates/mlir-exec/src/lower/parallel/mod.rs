//! Runs on the thread pool the parallel loops that have not become kernels.
//!
//! Such a loop becomes two functions: a task over a range of its iterations, and a launcher that
//! hands the task to the pool, with the values that it uses.

mod cells;

use mlir_core::{
    Attribute, InsertionPoint, Location, Op, OpId, OpSpec, Type, TypeKind, ValueId, ValueMap,
};
use mlir_runtime::abi::{PARALLEL_CYCLES, names};

use crate::ir::{
    Emitter, Expr, FreshNames, GENERATED, Module, Subject, is_check, is_loop, with_contents,
};
use crate::read::{LEFT_PLAIN, is_inside};
use crate::report::{Origin, Report};
use crate::{Options, Result};

/// What an inner loop or a call is taken to cost, in cycles.
const UNKNOWN_CYCLES: i64 = 2000;
/// A reduction is cut into at most this many parts, whatever the number of threads.
const PARTS: i64 = 64;

/// Outlines each outermost `scf.parallel` of `module`.
pub(crate) fn outline_parallel_loops(
    module: &mut Module<'_>,
    options: &Options,
    report: &mut Report,
) -> Result<()> {
    let is_parallel = |op: Op<'_>| op.name() == "scf.parallel";
    let is_outermost = |op: Op<'_>| {
        let function = op.ancestors().filter(|op| op.parent().is_some()).last();
        is_parallel(op)
            && !op.ancestors().any(is_parallel)
            && function.is_some_and(|op| op.name() == "func.func")
    };
    let mut names = FreshNames::new(module.root()?, "loop");
    for id in module.find(is_outermost)? {
        let op = module.ctx.op(id)?;
        let origin = Origin::of(module.ctx, op);
        match Loop::read(op, options) {
            Ok(found) => {
                found.outline(module, &names.take())?;
                report.amend(origin, "parallel");
            }
            Err(reason) => report.amend(origin, &format!("on one thread, {reason}")),
        }
    }
    Ok(())
}

struct Loop {
    op: Subject,
    cycles: i64,
    /// The values from outside that it uses, apart from constants, which are copied.
    captured: Vec<ValueId>,
    constants: Vec<OpId>,
}

/// A copy of the loop, which is taken apart.
struct Instance {
    op: Subject,
    starts: Vec<Expr>,
    steps: Vec<Expr>,
    trips: Vec<Expr>,
    /// How many iterations there are, and how many make one of the pool's items.
    total: Expr,
    length: Expr,
}

impl Loop {
    fn read(op: Op<'_>, options: &Options) -> Result<Self, &'static str> {
        if options.strict && op.result_count() > 0 {
            return Err("to keep its order");
        }
        let (ctx, mut captured, mut constants) = (op.context(), Vec::new(), Vec::new());
        for value in with_contents(op)
            .flat_map(Op::operands)
            .filter(|&value| !is_inside(value, op))
        {
            match value
                .defining_op()
                .filter(|source| source.name() == "arith.constant")
            {
                Some(source) => {
                    constants.extend(Some(source.id()).filter(|id| !constants.contains(id)))
                }
                None => captured.extend(Some(value).filter(|value| !captured.contains(value))),
            }
        }
        let fits_memory = |ty: Type| {
            !matches!(ty.kind(ctx), Ok(TypeKind::Other)) && Type::memref(ctx, &[], ty).is_ok()
        };
        if !(captured.iter().copied().chain(op.results())).all(|value| fits_memory(value.ty())) {
            return Err("because it uses a value that cannot be stored in a memref");
        }
        let cycles = |op: Op<'_>| match op.name() {
            "func.call" | "llvm.call" | "linalg.generic" if !is_check(op) => UNKNOWN_CYCLES,
            _ if is_loop(op) => UNKNOWN_CYCLES,
            _ => 1,
        };
        let least = op
            .attribute(LEFT_PLAIN)
            .map_or(1, |_| PARALLEL_CYCLES as i64);
        Ok(Self {
            op: Subject::of(op),
            cycles: least + op.descendants().map(cycles).sum::<i64>(),
            captured: captured.iter().map(|value| value.id()).collect(),
            constants,
        })
    }

    fn outline(&self, module: &mut Module<'_>, name: &str) -> Result<()> {
        let (emit, task) = (module.before(self.op.id)?, format!("{name}.task"));
        let (inputs, results) = (emit.types(&self.captured)?, emit.types(&self.op.results)?);
        let partials = results
            .iter()
            .map(|&ty| Type::memref(emit.ctx, &[PARTS], ty));
        let partials = partials.collect::<mlir_core::Result<Vec<_>>>()?;
        let (pointer, i64) = (
            Type::parse(emit.ctx, "!llvm.ptr")?,
            Type::integer(emit.ctx, 64)?,
        );
        let task_type = define(
            module,
            &task,
            [&[pointer, i64, i64], &[]],
            |emit, arguments| {
                let shared = cells::unpack(emit, arguments[0], &[&inputs[..], &partials].concat())?;
                let (captured, partials) = shared.split_at(inputs.len());
                let items = [1, 2].map(|at| {
                    Expr::from(arguments[at]).convert("arith.index_cast", Type::index(emit.ctx))
                });
                self.copy(emit, captured)?
                    .run(emit, items, partials)
                    .map(|()| Vec::new())
            },
        )?;
        define(module, name, [&inputs, &results], |emit, captured| {
            let partials = (partials.iter().map(|&ty| cells::on_stack(emit, ty)))
                .collect::<Result<Vec<_>>>()?;
            let (shared, copy) = (
                cells::pack(emit, &[captured, &partials].concat())?,
                self.copy(emit, captured)?,
            );
            let (callee, task_type) = (
                [("value", Attribute::symbol_ref(emit.ctx, &task))],
                [task_type],
            );
            let task = emit.value(
                OpSpec::new("func.constant")
                    .attributes(&callee)
                    .results(&task_type),
            )?;
            let task = emit.convert("builtin.unrealized_conversion_cast", task, pointer)?;
            let items = copy.total.binary("arith.ceildivui", &copy.length);
            let sizes = emit.build_all([items.clone(), &copy.length * self.cycles])?;
            let [count, cycles] = [0, 1].map(|at| emit.convert("arith.index_cast", sizes[at], i64));
            emit.call_runtime(names::PARALLEL, &[task, shared, count?, cycles?], &[])?;
            copy.totals(emit, items, &partials)
        })?;
        let emit = &mut module.before(self.op.id)?;
        let totals = emit.call(name, &self.captured, &results)?;
        emit.replace(&self.op, totals.into_iter().map(Expr::from))
    }

    /// A copy that uses `values` for the captured ones.
    fn copy(&self, emit: &mut Emitter<'_>, values: &[ValueId]) -> Result<Instance> {
        let mut map: ValueMap = self
            .captured
            .iter()
            .copied()
            .zip(values.iter().copied())
            .collect();
        for &constant in &self.constants {
            emit.ctx.clone_op_mapped(constant, emit.place(), &mut map)?;
        }
        let id = emit
            .ctx
            .clone_op_mapped(self.op.id, emit.place(), &mut map)?;
        let op = Subject::of(emit.ctx.op(id)?);
        let ([starts, ends, steps], mut trips) = (emit.loop_bounds(&op)?, Vec::new());
        for ((start, end), step) in starts.iter().zip(ends).zip(&steps) {
            let count = Expr::trips(start, &end, step).min_unsigned(i64::MAX);
            trips.push(Expr::from(emit.build(count)?));
        }
        // Only a failure ends a loop of 2⁶² iterations, so a larger count may be cut. It must not wrap.
        let times = |total: Expr, count: Expr| {
            total.min_unsigned(Expr::from(i64::MAX).div_unsigned(count.max(1))) * count
        };
        let total = trips.iter().cloned().reduce(times);
        let total = Expr::from(emit.build(total.expect("a parallel loop has a counter"))?);
        let length = match op.results.is_empty() {
            true => 1.into(),
            false => emit
                .build(total.binary("arith.ceildivui", PARTS).max(1))?
                .into(),
        };
        Ok(Instance {
            op,
            starts,
            steps,
            trips,
            total,
            length,
        })
    }
}

impl Instance {
    /// Runs the items `first..end`. Each leaves what it has reduced in `partials`.
    fn run(
        self,
        emit: &mut Emitter<'_>,
        [first, end]: [Expr; 2],
        partials: &[ValueId],
    ) -> Result<()> {
        let (width, stride) = (
            &self.trips[self.trips.len() - 1],
            if partials.is_empty() {
                &end - &first
            } else {
                1.into()
            },
        );
        emit.count([first, end, stride.clone()], &[], &mut |emit, item, _| {
            let from = &self.length * item;
            let to = (&from + &self.length * &stride).min_unsigned(&self.total);
            let rows = [
                from.div_unsigned(width),
                to.binary("arith.ceildivui", width),
                1.into(),
            ];
            emit.count(rows, &[], &mut |emit, row, _| {
                let [left, right] = [&from, &to].map(|end| end - width * row);
                emit.count(
                    [left.max(0), right.min(width), 1.into()],
                    &[],
                    &mut |emit, column, _| {
                        let is_later = left.ne(column);
                        for (index, term) in
                            self.iterate(emit, [row, column])?.into_iter().enumerate()
                        {
                            // An item starts from its first term, as the reduction need not have an identity.
                            let cell = [partials[index], item];
                            let sum = emit.when(is_later.clone(), &[term], |emit| {
                                let old = emit.apply("memref.load", &cell, emit.ty(term)?)?;
                                self.combine(emit, index, [old, term])
                            })?;
                            emit.perform("memref.store", &[sum[0], cell[0], cell[1]])?;
                        }
                        Ok(Vec::new())
                    },
                )
            })
        })?;
        Ok(emit.ctx.erase(self.op.id)?)
    }

    /// Moves the body here, to run in this column of the last loop, and in this row of the others.
    fn iterate(&self, emit: &mut Emitter<'_>, [row, column]: [ValueId; 2]) -> Result<Vec<ValueId>> {
        let (counters, mut rest) = (
            Subject::arguments(emit.ctx.op(self.op.id)?.body()?),
            Expr::from(row),
        );
        for (dim, counter) in counters.iter().enumerate().rev() {
            let mut position = Expr::from(column);
            if dim + 1 < counters.len() {
                let trips = self.trips[dim].max(1);
                (position, rest) = (rest.binary("arith.remui", &trips), rest.div_unsigned(trips));
            }
            let value = emit.build(position * &self.steps[dim] + &self.starts[dim])?;
            emit.ctx.replace_all_uses(*counter, value)?;
        }
        emit.inline_region((self.op.id, 0))
    }

    /// Moves here the region that combines two values of one result.
    fn combine(
        &self,
        emit: &mut Emitter<'_>,
        index: usize,
        pair: [ValueId; 2],
    ) -> Result<Vec<ValueId>> {
        let reduce = emit
            .ctx
            .op(self.op.id)?
            .body()?
            .last_op()
            .expect("a block ends with a terminator");
        let block = reduce
            .region(index)?
            .first_block()
            .expect("the op verifies");
        let (reduce, arguments) = (reduce.id(), Subject::arguments(block));
        (arguments.into_iter().zip(pair))
            .try_for_each(|(old, new)| emit.ctx.replace_all_uses(old, new))?;
        emit.inline_region((reduce, index))
    }

    /// Combines the initial values with the `count` partial results, in order.
    fn totals(
        self,
        emit: &mut Emitter<'_>,
        count: Expr,
        partials: &[ValueId],
    ) -> Result<Vec<ValueId>> {
        let (initial, mut totals) = (&self.op.operands[3 * self.trips.len()..], Vec::new());
        for (index, (&first, &partials)) in initial.iter().zip(partials).enumerate() {
            totals.extend(
                emit.repeat(count.clone(), &[first], &mut |emit, item, old| {
                    let partial = emit.apply("memref.load", &[partials, item], emit.ty(first)?)?;
                    self.combine(emit, index, [old[0], partial])
                })?,
            );
        }
        emit.ctx.erase(self.op.id)?;
        Ok(totals)
    }
}

/// Adds a private function, and gives its type.
fn define(
    module: &mut Module<'_>,
    name: &str,
    [inputs, results]: [&[Type]; 2],
    body: impl FnOnce(&mut Emitter<'_>, &[ValueId]) -> Result<Vec<ValueId>>,
) -> Result<Type> {
    let (ctx, end) = (
        &*module.ctx,
        InsertionPoint::End(module.root()?.body()?.id()),
    );
    let (ty, location) = (
        Type::function(ctx, inputs, results)?,
        Location::file(ctx, GENERATED, 1, 1),
    );
    let attributes = [
        ("sym_name", Attribute::string(ctx, name)),
        ("sym_visibility", Attribute::string(ctx, "private")),
        ("function_type", Attribute::of_type(ctx, ty)?),
    ];
    let spec = OpSpec::new("func.func")
        .attributes(&attributes)
        .results(&[]);
    let function = module.ctx.create_op(spec.regions(1), location, end)?;
    (module.before(function)?).fill_region((function, 0), inputs, "func.return", body)?;
    Ok(ty)
}
