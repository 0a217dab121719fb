//! Ops that only pass values along, and so convert by changing their types.

use super::Rewriter;
use crate::{Attribute, Context, Op, OpSpec, Result, Type, TypeKind};

/// The ops of `func`, `scf` and `cf` that carry values of any type.
pub(super) const STRUCTURAL_OPS: [&str; 19] = [
    "func.func",
    "func.call",
    "func.call_indirect",
    "func.constant",
    "func.return",
    "scf.condition",
    "scf.execute_region",
    "scf.for",
    "scf.if",
    "scf.index_switch",
    "scf.parallel",
    "scf.reduce",
    "scf.reduce.return",
    "scf.while",
    "scf.yield",
    "cf.assert",
    "cf.br",
    "cf.cond_br",
    "cf.switch",
];

/// The lengths of consecutive groups, once each item has become `counts` of them.
fn regroup(ctx: &Context, lengths: Attribute, counts: &[usize]) -> Result<Attribute> {
    let mut counts = counts.iter();
    let new = |length: i64| counts.by_ref().take(length as usize).sum::<usize>() as i32;
    let lengths: Vec<_> = lengths.to_i64s(ctx)?.into_iter().map(new).collect();
    Ok(Attribute::i32_array(ctx, &lengths))
}

/// An array with each item as many times as `counts` says.
fn repeat(ctx: &Context, array: Attribute, counts: &[usize]) -> Result<Attribute> {
    let items = array.to_array(ctx)?.into_iter().zip(counts);
    let items = items.flat_map(|(item, &count)| std::iter::repeat_n(item, count));
    Attribute::array(ctx, &items.collect::<Vec<_>>())
}

impl Rewriter<'_> {
    /// Converts the op to one of the same name, with converted operands, results, blocks' arguments and
    /// `function_type`. It suits any op whose meaning does not depend on those types.
    pub fn retype(&mut self) -> Result<()> {
        let (id, op) = (self.matched(), self.view()?);
        let (name, regions) = (op.name().to_owned(), op.region_count());
        let successors: Vec<_> = op.successors().map(|block| block.id()).collect();
        let (operands, results) = (self.all_operands(), self.result_types()?);
        let changed = self.retyped_attributes(op)?;
        if op
            .results()
            .map(|result| result.ty())
            .eq(results.iter().copied())
        {
            // In place, which is the only way for the op that the conversion runs on.
            if op.operand_count() > 0 {
                self.set_operands(id, &operands)?;
            }
            for (key, value) in changed {
                self.set_attribute(id, key, value)?;
            }
            return (0..regions)
                .try_for_each(|index| self.move_region(index, self.region_of(id, index)?));
        }
        let kept = op.attributes().into_iter();
        let kept = kept.filter(|(key, _)| changed.iter().all(|(other, _)| other != key));
        let kept: Vec<_> = kept.map(|(key, value)| (key.to_owned(), value)).collect();
        let attributes: Vec<_> = (kept.iter().map(|(key, value)| (&**key, *value)))
            .chain(changed)
            .collect();
        let spec = OpSpec::new(&name)
            .operands(&operands)
            .results(&results)
            .attributes(&attributes)
            .successors(&successors)
            .regions(regions);
        let new = self.create(spec)?;
        (0..regions).try_for_each(|index| self.move_region(index, self.region_of(new, index)?))?;
        self.replace(&self.results(new)?)
    }

    /// The new value of each attribute that describes the op's types.
    fn retyped_attributes(&self, op: Op<'_>) -> Result<Vec<(&'static str, Attribute)>> {
        let counts = |types: &mut dyn Iterator<Item = Type>| -> Result<Vec<usize>> {
            types
                .map(|ty| Ok(self.types().converted(self, ty)?.len()))
                .collect()
        };
        let operands: Vec<_> = self.converted.iter().map(|values| values.len()).collect();
        let results = counts(&mut op.results().map(|result| result.ty()))?;
        // An indirect call's first operand is its function.
        let skipped = usize::from(op.name() == "func.call_indirect").min(operands.len());
        let (mut inputs, mut outputs) = (operands[skipped..].to_vec(), results.clone());
        let mut changed = Vec::new();
        if let Some(signature) = op
            .attribute("function_type")
            .and_then(|ty| ty.to_type(self).ok())
        {
            if let TypeKind::Function {
                inputs: from,
                results: to,
            } = signature.kind(self)?
            {
                (inputs, outputs) = (counts(&mut from.into_iter())?, counts(&mut to.into_iter())?);
            }
            let converted = self.types().convert_one(self, signature)?;
            changed.push(("function_type", Attribute::of_type(self, converted)?));
        }
        // The operands of a switch's cases come last.
        let in_cases = match op.attribute("case_operand_segments") {
            Some(lengths) => lengths.to_i64s(self)?.iter().sum::<i64>() as usize,
            None => 0,
        };
        let cases = &operands[operands.len().saturating_sub(in_cases)..];
        type Update = fn(&Context, Attribute, &[usize]) -> Result<Attribute>;
        let updates: [(_, Update, &[usize]); 5] = [
            ("operandSegmentSizes", regroup, &operands),
            ("resultSegmentSizes", regroup, &results),
            ("case_operand_segments", regroup, cases),
            ("arg_attrs", repeat, &inputs),
            ("res_attrs", repeat, &outputs),
        ];
        for (key, update, counts) in updates {
            if let Some(old) = op.attribute(key) {
                changed.push((key, update(self, old, counts)?));
            }
        }
        Ok(changed)
    }
}
