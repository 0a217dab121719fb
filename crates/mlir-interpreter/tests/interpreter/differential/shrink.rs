//! Makes a failing case smaller, one edit at a time, for as long as it fails in the same way.

use std::time::{Duration, Instant};

use itertools::Itertools;
use mlir_core::{
    Attribute, Context, InsertionPoint, Location, Op, OpId, Type, TypeKind, Value, ValueId,
};
use mlir_interpreter::Reductions;

use super::judge::{Setting, Verdict, interpret};
use super::worker::Worker;
use crate::case::{self, Case, ENTRY};

const PATIENCE: Duration = Duration::from_secs(30);

/// An edit that does not apply fails with any error.
type Attempt<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Changes a case at one of its ops.
type Edit = fn(&mut Draft, OpId) -> Attempt;

const EDITS: [Edit; 9] = [
    |draft, _| draft.set_results(&[]),
    Draft::return_only,
    Draft::erase,
    Draft::pass_as_argument,
    |draft, op| draft.bypass(op, 0),
    |draft, op| draft.bypass(op, 1),
    |draft, op| draft.unwrap_region(op, 0),
    |draft, op| draft.unwrap_region(op, 1),
    Draft::stop_returning,
];

/// Gives the smallest case found, and why it fails.
pub fn shrink(
    worker: &mut Worker,
    mut case: Case,
    setting: Setting,
    mut verdict: Verdict,
) -> (Case, String) {
    let (start, mut tried) = (Instant::now(), std::collections::HashSet::new());
    let mut has_shrunk = true;
    while std::mem::take(&mut has_shrunk) {
        for edit in EDITS {
            let mut position = 0;
            while start.elapsed() < PATIENCE
                && let Some((mut draft, op)) = Draft::at(&case, position)
            {
                let before = draft.size();
                if let Ok(smaller) = edit(&mut draft, op).and_then(|()| draft.finish())
                    && draft.size() < before
                    && tried.insert(smaller.to_string())
                    && let again = worker.judge(&smaller, setting)
                    && again.kind() == verdict.kind()
                {
                    (case, verdict, has_shrunk) = (smaller, again, true);
                } else {
                    position += 1;
                }
            }
        }
    }
    (case, verdict.to_string())
}

struct Draft {
    ctx: Box<Context>,
    module: OpId,
    function: OpId,
    case: Case,
}

fn ids<'c>(values: impl Iterator<Item = Value<'c>>) -> Vec<ValueId> {
    values.map(Value::id).collect()
}

fn is_removable(op: Op) -> bool {
    let writes = |op: Op| {
        (op.result_count() == 0 && !op.is_terminator())
            || ["func.call", "memref.atomic_rmw"].contains(&op.name())
    };
    op.result_count() > 0
        && !op.results().any(Value::is_used)
        && !writes(op)
        && !op.descendants().any(writes)
}

impl Draft {
    /// The case, parsed, and the op at a position counted from its end.
    fn at(case: &Case, position: usize) -> Option<(Self, OpId)> {
        let mut ctx = Context::new();
        let module = ctx.parse_module(&case.source).ok()?;
        let root = ctx.op(module).ok()?;
        let ops = root
            .descendants()
            .filter(|op| !op.is_terminator() && !op.is_module() && op.symbol_name() != Some(ENTRY));
        let op = ops.collect_vec().into_iter().rev().nth(position)?.id();
        let function = root.lookup_symbol(ENTRY)?.id();
        Some((
            Self {
                ctx,
                module,
                function,
                case: case.clone(),
            },
            op,
        ))
    }

    fn size(&self) -> usize {
        self.ctx
            .op(self.module)
            .unwrap()
            .descendants()
            .map(|op| 4 + op.operand_count())
            .sum()
    }

    fn terminator(&self) -> Attempt<Op<'_>> {
        Ok(self
            .ctx
            .op(self.function)?
            .body()?
            .terminator()
            .ok_or("no terminator")?)
    }

    fn set_results(&mut self, values: &[ValueId]) -> Attempt {
        let terminator = self.terminator()?.id();
        Ok(self.ctx.set_operands(terminator, values)?)
    }

    /// An op's results, if the entry function could return them.
    fn returnable(&self, op: OpId) -> Attempt<Vec<ValueId>> {
        let op = self.ctx.op(op)?;
        let suits_host = |value: Value| {
            let (ty, odd) = (
                value.ty().to_text(&self.ctx).unwrap(),
                ["vector", "*", "i4", "i7", "i24", "i33"],
            );
            let is_returned = value.uses().any(|used| used.user.name() == "func.return");
            is_returned
                || op.name() == "memref.alloc"
                || !(ty.starts_with("memref") || odd.iter().any(|word| ty.contains(word)))
        };
        let is_top_level = op
            .parent()
            .is_some_and(|parent| parent.id() == self.function);
        match is_top_level && op.result_count() > 0 && op.results().all(suits_host) {
            true => Ok(ids(op.results())),
            false => Err("the host cannot take its results".into()),
        }
    }

    fn return_only(&mut self, op: OpId) -> Attempt {
        self.set_results(&self.returnable(op)?)
    }

    fn stop_returning(&mut self, op: OpId) -> Attempt {
        let (dropped, mut kept) = (self.returnable(op)?, ids(self.terminator()?.operands()));
        kept.remove(
            kept.iter()
                .rposition(|value| dropped.contains(value))
                .ok_or("it is not returned")?,
        );
        self.set_results(&kept)
    }

    fn erase(&mut self, op: OpId) -> Attempt {
        Ok(self.ctx.erase(op)?)
    }

    /// Replaces an op's results by new parameters that have the same values.
    fn pass_as_argument(&mut self, op: OpId) -> Attempt {
        if self.ctx.op(op)?.operand_count() == 0 {
            return Err("a constant is as simple as a parameter".into());
        }
        let (results, returned) = (self.returnable(op)?, ids(self.terminator()?.operands()));
        self.set_results(&results)?;
        let values = interpret(self.ctx.op(self.function)?, &self.case, Reductions::InOrder)?;
        self.set_results(&returned)?;
        let function = self.ctx.op(self.function)?;
        let (body, attributes) = (function.body()?.id(), function.attribute("arg_attrs"));
        let mut attributes = attributes
            .map(|list| list.to_array(&self.ctx))
            .transpose()?;
        for (result, value) in results.into_iter().zip(values) {
            let ty = self.ctx.value(result)?.ty();
            let element = if let TypeKind::Tensor { element, .. }
            | TypeKind::MemRef { element, .. } = ty.kind(&self.ctx)?
            {
                element
            } else {
                ty
            };
            self.case.arguments.push(case::argument(
                &element.to_text(&self.ctx)?,
                value.shape(),
                &value.numbers(),
            ));
            let parameter = self
                .ctx
                .append_argument(body, ty, Location::unknown(&self.ctx))?;
            self.ctx.replace_all_uses(result, parameter)?;
            attributes
                .iter_mut()
                .for_each(|list| list.push(Attribute::dictionary(&self.ctx, &[]).unwrap()));
        }
        if let Some(attributes) = attributes {
            self.ctx.set_attribute(
                self.function,
                "arg_attrs",
                Attribute::array(&self.ctx, &attributes)?,
            )?;
        }
        Ok(())
    }

    /// Replaces each of an op's results by an operand, or an argument of its block, of the same type.
    fn bypass(&mut self, op: OpId, choice: usize) -> Attempt {
        let view = self.ctx.op(op)?;
        let candidates = view
            .operands()
            .chain(view.block().into_iter().flat_map(|block| block.arguments()))
            .collect_vec();
        let like = |result: Value| {
            candidates
                .iter()
                .copied()
                .filter(|value| value.ty() == result.ty())
                .nth(choice)
                .map(Value::id)
        };
        let values: Option<Vec<_>> = view.results().map(like).collect();
        Ok(self
            .ctx
            .replace_op(op, &values.ok_or("no value has its type")?)?)
    }

    /// Replaces a branch by one of its arms, a loop by its first iteration, or a call by its callee.
    fn unwrap_region(&mut self, op: OpId, region: usize) -> Attempt {
        let view = self.ctx.op(op)?;
        let callee = view
            .attribute("callee")
            .map(|name| name.to_text(&self.ctx))
            .transpose()?;
        let owner = callee
            .and_then(|name| view.root().lookup_symbol(&name[1..]))
            .unwrap_or(view);
        let block = owner
            .region(region)?
            .first_block()
            .filter(|block| block.next().is_none())
            .ok_or("it has no single block")?;
        let arguments = match view.name() {
            "scf.for" => ids(view.operands().take(1).chain(view.operands().skip(3))),
            "func.call" => ids(view.operands()),
            "scf.if" | "scf.index_switch" | "affine.if" => Vec::new(),
            _ => return Err("it is not a branch, a loop or a call".into()),
        };
        let (block, terminator) = (block.id(), block.terminator().ok_or("no terminator")?.id());
        self.ctx
            .inline_block(block, InsertionPoint::Before(op), &arguments)?;
        let yielded = ids(self.ctx.op(terminator)?.operands());
        self.ctx.erase(terminator)?;
        Ok(self.ctx.replace_op(op, &yielded)?)
    }

    /// Removes what is now unused, and brings the function's type up to date.
    fn finish(&mut self) -> Attempt<Case> {
        let ops = self
            .ctx
            .op(self.module)?
            .descendants()
            .map(Op::id)
            .collect_vec();
        for op in ops.into_iter().rev() {
            if self.ctx.op(op).is_ok_and(is_removable) {
                self.ctx.erase(op)?;
            }
        }
        let function = self.ctx.op(self.function)?;
        let (body, unused) = (
            function.body()?.id(),
            function
                .body()?
                .arguments()
                .positions(|value| !value.is_used())
                .collect_vec(),
        );
        let mut attributes = function
            .attribute("arg_attrs")
            .map(|list| list.to_array(&self.ctx))
            .transpose()?;
        for position in unused.into_iter().rev() {
            self.ctx.erase_argument(body, position)?;
            self.case.arguments.remove(position);
            attributes
                .iter_mut()
                .for_each(|list| _ = list.remove(position));
        }
        if let Some(attributes) = attributes {
            self.ctx.set_attribute(
                self.function,
                "arg_attrs",
                Attribute::array(&self.ctx, &attributes)?,
            )?;
        }
        let inputs = self
            .ctx
            .block(body)?
            .arguments()
            .map(Value::ty)
            .collect_vec();
        let ty = Type::function(
            &self.ctx,
            &inputs,
            &self.terminator()?.operands().map(Value::ty).collect_vec(),
        )?;
        self.ctx.set_attribute(
            self.function,
            "function_type",
            Attribute::of_type(&self.ctx, ty)?,
        )?;
        let module = self.ctx.op(self.module)?;
        module.verify()?;
        Ok(Case {
            source: module.to_string(),
            arguments: self.case.arguments.clone(),
        })
    }
}
