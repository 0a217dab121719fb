//! Checking an op against its definition.

use super::op::{Side, Slot};
use super::registry::LoadedOp;
use super::{Arity, OpDefinition, Trait};
use crate::{Attribute, AttributeKind, Context, Error, ErrorKind, Op, Result, Type};
use smallvec::SmallVec;
use std::ops::Range;

pub(super) type Types = SmallVec<[Type; 4]>;
/// Where each declared operand or result lies among an op's.
pub(super) type Spans = SmallVec<[Range<usize>; 4]>;
/// The type of each variable that has been met, with the operand or result that gave it.
pub(super) type Bindings<'d> = SmallVec<[(&'d str, Type, &'d str); 2]>;

pub(super) fn types_of(op: Op<'_>, side: Side) -> Types {
    match side {
        Side::Operand => op.operands().map(|value| value.ty()).collect(),
        Side::Result => op.results().map(|value| value.ty()).collect(),
    }
}

pub(super) fn show(ctx: &Context, types: &[Type]) -> String {
    let texts: Vec<_> = types.iter().flat_map(|ty| ty.to_text(ctx)).collect();
    format!("({})", texts.join(", "))
}

fn check_count(what: &str, wanted: usize, found: usize) -> Result<()> {
    let wrong = || Error::invalid(format!("must have {wanted} {what}s, but has {found}"));
    (wanted == found).then_some(()).ok_or_else(wrong)
}

impl OpDefinition {
    /// Divides `total` operands or results among those declared. `attribute` reads one of the op's.
    pub(super) fn divide(
        &self,
        ctx: &Context,
        (side, total): (Side, usize),
        attribute: impl FnOnce(&str) -> Option<Attribute>,
    ) -> Result<Spans> {
        let (groups, what) = (self.groups(side), side.word());
        let lengths: SmallVec<[usize; 4]> = if let Some(key) = self.lengths_attribute(side) {
            let given = attribute(key).and_then(|lengths| lengths.to_i64s(ctx).ok());
            let lengths: SmallVec<_> = (given.unwrap_or_default().into_iter())
                .map(|length| usize::try_from(length).map_or(total + 1, |n| n.min(total + 1)))
                .collect();
            if lengths.len() != groups.len() || lengths.iter().sum::<usize>() != total {
                return Err(Error::invalid(format!(
                    "needs an attribute '{key}' of {} lengths that add up to its {total} {what}s",
                    groups.len()
                )));
            }
            lengths
        } else {
            let is_single = groups.iter().map(|group| group.arity == Arity::One);
            let singles = is_single.clone().filter(|&single| single).count();
            if singles == groups.len() || total < singles {
                check_count(what, singles, total)?;
            }
            is_single
                .map(|single| if single { 1 } else { total - singles })
                .collect()
        };
        let mut end = 0;
        let span = |(group, length): (&super::op::Group, usize)| {
            if matches!(
                (group.arity, length),
                (Arity::One, 0) | (Arity::One | Arity::Optional, 2..)
            ) {
                let name = &group.name;
                return Err(Error::invalid(format!(
                    "{what} '{name}' cannot be {length} values"
                )));
            }
            end += length;
            Ok(end - length..end)
        };
        groups.iter().zip(lengths).map(span).collect()
    }

    pub(super) fn spans(&self, op: Op<'_>, side: Side) -> Result<Spans> {
        let total = match side {
            Side::Operand => op.operand_count(),
            Side::Result => op.result_count(),
        };
        self.divide(op.context(), (side, total), |key| op.attribute(key))
    }

    /// Checks the types of one operand or result, and adds the variable that it binds.
    pub(super) fn check_types<'d>(
        &'d self,
        ctx: &Context,
        (slot, types): (Slot, &[Type]),
        bindings: &mut Bindings<'d>,
    ) -> Result<()> {
        let group = self.group(slot);
        for &ty in types {
            let refuse = |wanted: &dyn std::fmt::Display| {
                let (what, name, given) = (slot.side.word(), &group.name, ty.to_text(ctx)?);
                Err(Error::invalid(format!(
                    "{what} '{name}' must be {wanted}, but is {given}"
                )))
            };
            if !group.constraint.accepts(ctx, ty)? {
                return refuse(&group.constraint);
            }
            let Some(variable) = group.constraint.variable.as_deref() else {
                continue;
            };
            match bindings.iter().find(|(bound, ..)| *bound == variable) {
                None => bindings.push((variable, ty, &group.name)),
                Some(&(_, bound, by)) if bound != ty => {
                    return refuse(&format!("{}, as '{by}' is", bound.to_text(ctx)?));
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn check_side<'d>(&'d self, op: Op<'_>, side: Side, bindings: &mut Bindings<'d>) -> Result<()> {
        let types = types_of(op, side);
        for (slot, span) in self.slots_of(side).zip(self.spans(op, side)?) {
            self.check_types(op.context(), (slot, &types[span]), bindings)?;
        }
        Ok(())
    }

    fn check_regions(&self, op: Op<'_>) -> Result<()> {
        check_count("region", self.regions.len(), op.region_count())?;
        for (name, region) in self.regions.iter().zip(op.regions()) {
            if self.has_single_blocks() && region.blocks().nth(1).is_some() {
                return Err(Error::invalid(format!(
                    "region '{name}' must have at most one block"
                )));
            }
            // MLIR's passes take it that a symbol table has its block, before they verify what is in it.
            if self.has(Trait::SymbolTable) && region.first_block().is_none() {
                return Err(Error::invalid(format!("region '{name}' must have a block")));
            }
        }
        Ok(())
    }

    fn check_successors(&self, op: Op<'_>) -> Result<()> {
        check_count("successor", self.successors.len(), op.successor_count())?;
        for ((name, operand), block) in self.successors.iter().zip(op.successors()) {
            let span = match operand.as_deref().and_then(|operand| self.slot(operand)) {
                Some(slot) => self.spans(op, Side::Operand)?[slot.index].clone(),
                None => 0..0,
            };
            let taken: Types = block.arguments().map(|value| value.ty()).collect();
            let passed = &types_of(op, Side::Operand)[span];
            if *passed != *taken {
                let [passed, taken] = [passed, &taken].map(|types| show(op.context(), types));
                return Err(Error::invalid(format!(
                    "passes {passed} to successor '{name}', which takes {taken}"
                )));
            }
        }
        Ok(())
    }

    fn check_parent(&self, op: Op<'_>) -> Result<()> {
        let parent = op.parent();
        let is_parent = |name: &String| parent.is_some_and(|parent| parent.name() == name);
        if !self.parents.is_empty() && !self.parents.iter().any(is_parent) {
            return Err(Error::invalid(format!(
                "must be directly inside '{}'",
                self.parents.join("' or '")
            )));
        }
        let holds_no_symbols = |parent: Op<'_>| parent.is_registered() && !parent.is_symbol_table();
        if self.has(Trait::Symbol) && parent.is_some_and(holds_no_symbols) {
            return Err(Error::invalid("must be directly inside a symbol table"));
        }
        Ok(())
    }
}

/// Refuses a constant that stock folders would misread. They trust its attribute to be of its type.
pub(super) fn check_constant(ctx: &Context, value: Attribute, ty: Type) -> Result<()> {
    use AttributeKind::{Bool, DenseElements, DenseResource, Float, Integer, SparseElements};
    let is_number = matches!(
        value.kind(ctx)?,
        Bool(_)
            | Integer(_)
            | Float(_)
            | DenseElements(_)
            | DenseResource { .. }
            | SparseElements { .. }
    );
    if (is_number && value.ty(ctx)? == Some(ty)) || ty.defined_parts(ctx)?.is_some() {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the constant {} is not of the type {}",
        value.to_text(ctx)?,
        ty.to_text(ctx)?
    )))
}

impl LoadedOp {
    /// Checks the attributes, which `attribute` reads.
    pub(super) fn check_attributes(
        &self,
        ctx: &Context,
        attribute: impl Fn(&str) -> Option<Attribute>,
    ) -> Result<()> {
        for (index, field) in self.definition.attributes.iter().enumerate() {
            match attribute(&field.name) {
                Some(given) => field.form.check(ctx, ("attribute", &field.name), given)?,
                None if field.optional => {}
                None => {
                    self.default_of(ctx, index)?;
                    let name = &field.name;
                    return Err(Error::invalid(format!("requires the attribute '{name}'")));
                }
            }
        }
        Ok(())
    }

    /// The error's text goes after the op's name.
    pub(super) fn verify(&self, op: Op<'_>) -> Result<()> {
        let (ctx, definition, mut bindings) = (op.context(), &self.definition, Bindings::new());
        definition.check_side(op, Side::Operand, &mut bindings)?;
        self.check_attributes(ctx, |name| op.attribute(name))?;
        definition.check_side(op, Side::Result, &mut bindings)?;
        definition.check_regions(op)?;
        definition.check_successors(op)?;
        definition.check_parent(op)?;
        if definition.has(Trait::Constant)
            && let Some(value) = op.attribute(&definition.attributes[0].name)
        {
            check_constant(ctx, value, op.result(0)?.ty())?;
        }
        if let Some(infer) = &definition.infer {
            let (inferred, found) = (ctx.call_hook(|| infer(op))?, types_of(op, Side::Result));
            if inferred[..] != found[..] {
                let [inferred, found] = [&inferred, &found[..]].map(|types| show(ctx, types));
                return Err(Error::invalid(format!(
                    "has results of the types {found}, but {inferred} were inferred"
                )));
            }
        }
        let mut verifiers = definition.verifiers.iter();
        verifiers.try_for_each(|verify| ctx.call_hook(|| verify(op)))
    }
}

impl Op<'_> {
    /// The positions of the operand or result that has this name in an op of a user's dialect.
    pub fn range_of(self, name: &str) -> Result<Range<usize>> {
        let loaded = self.context().registry().definition_of(self);
        let Some((slot, definition)) = (loaded.as_ref())
            .and_then(|loaded| Some((loaded.definition.slot(name)?, &loaded.definition)))
        else {
            let message = format!("'{}' declares no operand or result '{name}'", self.name());
            return Err(Error::new(ErrorKind::NotFound, message));
        };
        let spans = definition.spans(self, slot.side).map_err(|error| {
            let message = format!("{} {error}", self.describe());
            Error::new(ErrorKind::Verification, message)
        })?;
        Ok(spans[slot.index].clone())
    }
}
