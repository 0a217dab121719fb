//! The definition of an op.

use super::{AttributeForm, Folded, TypeConstraint};
use crate::{Attribute, Builder, Context, Op, OpId, Result, Type, ValueId};
use std::{fmt, sync::Arc};

/// How many values an operand or a result stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arity {
    /// Exactly one.
    One,
    /// One or none.
    Optional,
    /// Any number.
    Variadic,
}

/// A fact about an op that MLIR's verifier and passes act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Trait {
    /// It has no effects and cannot fail, so it may be merged with its equal, hoisted or removed.
    /// An op that declares no effects in any way may do anything, and is left alone.
    Pure,
    /// It has the effects of the ops in its regions, as well as any that it declares.
    RecursiveEffects,
    /// Its operands may come in any order. Constants are moved to the end.
    Commutative,
    /// It is pure, and its one result is the value of its one attribute. Folded constants become such ops.
    Constant,
    /// It ends a block.
    Terminator,
    /// Each of its regions has at most one block.
    SingleBlock,
    /// Each of its regions has at most one block, which needs no terminator.
    NoTerminator,
    /// Its regions use no value from outside, so passes can run on it.
    IsolatedFromAbove,
    /// It defines the symbol that its attribute `sym_name` names.
    Symbol,
    /// Its one region has one block, which holds symbols.
    SymbolTable,
    /// A function that holds it is not inlined.
    NoInline,
}

/// An operand or a result.
#[derive(Clone)]
pub(super) struct Group {
    pub name: String,
    pub arity: Arity,
    pub constraint: TypeConstraint,
}

type MakeDefault = dyn Fn(&Context) -> Result<Attribute> + Send + Sync;

/// An op's attribute, or a type's parameter.
#[derive(Clone)]
pub(super) struct Field {
    pub name: String,
    pub form: AttributeForm,
    pub optional: bool,
    pub default: Option<Arc<MakeDefault>>,
}

impl Field {
    pub fn required(name: &str, form: AttributeForm) -> Self {
        Self {
            name: name.to_owned(),
            form,
            optional: false,
            default: None,
        }
    }
}

/// In the order that `mlirCoreAddEffect` takes.
#[derive(Clone, Copy)]
pub(super) enum Effect {
    Read,
    Write,
    Allocate,
    Free,
}

/// In place of an operand's name, for an effect on any memory.
pub(super) const ANY_MEMORY: &str = "*";

type Hook<T> = dyn Fn(Op<'_>) -> Result<T> + Send + Sync;
type Fold = dyn Fn(Op<'_>, &[Option<Attribute>]) -> Result<Option<Vec<Folded>>> + Send + Sync;
type Pattern = dyn Fn(&mut Builder<'_>, OpId) -> Result<Option<Vec<ValueId>>> + Send + Sync;

/// An op of a [`Dialect`](super::Dialect). Mistakes in it are reported when the dialect is loaded.
#[derive(Clone, Default)]
#[must_use]
pub struct OpDefinition {
    pub(super) name: String,
    pub(super) operands: Vec<Group>,
    pub(super) results: Vec<Group>,
    pub(super) attributes: Vec<Field>,
    pub(super) regions: Vec<String>,
    /// Each with the operand that gives its block's arguments.
    pub(super) successors: Vec<(String, Option<String>)>,
    pub(super) traits: Vec<Trait>,
    pub(super) parents: Vec<String>,
    pub(super) effects: Vec<(Effect, String)>,
    pub(super) syntax: Option<String>,
    pub(super) verifiers: Vec<Arc<Hook<()>>>,
    pub(super) infer: Option<Arc<Hook<Vec<Type>>>>,
    pub(super) fold: Option<Arc<Fold>>,
    pub(super) patterns: Vec<Arc<Pattern>>,
}

impl OpDefinition {
    /// An op with no parts. The name does not include the dialect's.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::default()
        }
    }

    /// Adds an operand. If several are optional or variadic, `operandSegmentSizes` holds their lengths.
    pub fn operand(mut self, name: &str, arity: Arity, ty: impl Into<TypeConstraint>) -> Self {
        self.operands.push(Group {
            name: name.to_owned(),
            arity,
            constraint: ty.into(),
        });
        self
    }

    /// Adds a result. If several are optional or variadic, `resultSegmentSizes` holds their lengths.
    pub fn result(mut self, name: &str, arity: Arity, ty: impl Into<TypeConstraint>) -> Self {
        self.results.push(Group {
            name: name.to_owned(),
            arity,
            constraint: ty.into(),
        });
        self
    }

    /// Adds an attribute that the op must have.
    pub fn attribute(mut self, name: &str, form: AttributeForm) -> Self {
        self.attributes.push(Field::required(name, form));
        self
    }

    /// Adds an attribute that the op may lack.
    pub fn optional_attribute(mut self, name: &str, form: AttributeForm) -> Self {
        self.attributes.push(Field {
            optional: true,
            ..Field::required(name, form)
        });
        self
    }

    /// Adds an attribute that an op gets from `default` if it is created or parsed without it.
    pub fn attribute_with_default(
        mut self,
        name: &str,
        form: AttributeForm,
        default: impl Fn(&Context) -> Result<Attribute> + Send + Sync + 'static,
    ) -> Self {
        self.attributes.push(Field {
            default: Some(Arc::new(default)),
            ..Field::required(name, form)
        });
        self
    }

    /// Adds a region.
    pub fn region(mut self, name: &str) -> Self {
        self.regions.push(name.to_owned());
        self
    }

    /// Adds a block to branch to, whose arguments are the values of the operand named `arguments`.
    pub fn successor(mut self, name: &str, arguments: Option<&str>) -> Self {
        self.successors
            .push((name.to_owned(), arguments.map(str::to_owned)));
        self
    }

    /// Adds traits.
    pub fn traits(mut self, traits: impl IntoIterator<Item = Trait>) -> Self {
        self.traits.extend(traits);
        self
    }

    /// Allows the op only directly inside ops of the full names given to this method.
    pub fn parent(mut self, name: &str) -> Self {
        self.parents.push(name.to_owned());
        self
    }

    fn effect(mut self, effect: Effect, part: &str) -> Self {
        self.effects.push((effect, part.to_owned()));
        self
    }

    /// Declares that the op reads the memory of an operand, or with `*` any memory.
    /// An op that declares effects has no others.
    pub fn reads(self, operand: &str) -> Self {
        self.effect(Effect::Read, operand)
    }

    /// Declares that the op writes the memory of an operand, or with `*` any memory.
    pub fn writes(self, operand: &str) -> Self {
        self.effect(Effect::Write, operand)
    }

    /// Declares that the op allocates the memory of a result.
    pub fn allocates(self, result: &str) -> Self {
        self.effect(Effect::Allocate, result)
    }

    /// Declares that the op frees the memory of an operand.
    pub fn frees(self, operand: &str) -> Self {
        self.effect(Effect::Free, operand)
    }

    /// Sets the custom syntax, which `docs/dialects.md` describes. Without one, the op has the generic form.
    pub fn syntax(mut self, format: &str) -> Self {
        self.syntax = Some(format.to_owned());
        self
    }

    /// Adds a check, which runs once the op is known to have the parts that it declares.
    pub fn verify(mut self, check: impl Fn(Op<'_>) -> Result<()> + Send + Sync + 'static) -> Self {
        self.verifiers.push(Arc::new(check));
        self
    }

    /// Sets how the result types follow from the operands' types and the attributes, which are all that
    /// the function may read. An op whose results have other types does not verify.
    pub fn infer(
        mut self,
        types: impl Fn(Op<'_>) -> Result<Vec<Type>> + Send + Sync + 'static,
    ) -> Self {
        self.infer = Some(Arc::new(types));
        self
    }

    /// Sets the folder. It gets the value of each operand that is a constant, and gives a constant or
    /// an existing value for each result, or `None` to leave the op.
    pub fn fold(
        mut self,
        folder: impl Fn(Op<'_>, &[Option<Attribute>]) -> Result<Option<Vec<Folded>>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.fold = Some(Arc::new(folder));
        self
    }

    /// Adds a pattern that `canonicalize` applies. It builds any new ops that it needs, and gives the
    /// values that replace the op's results, or `None` to leave the op. It cannot edit existing ops.
    pub fn canonicalize(
        mut self,
        pattern: impl Fn(&mut Builder<'_>, OpId) -> Result<Option<Vec<ValueId>>> + Send + Sync + 'static,
    ) -> Self {
        self.patterns.push(Arc::new(pattern));
        self
    }

    pub(super) fn has(&self, wanted: Trait) -> bool {
        self.traits.contains(&wanted)
    }

    pub(super) fn has_single_blocks(&self) -> bool {
        [Trait::SingleBlock, Trait::NoTerminator, Trait::SymbolTable]
            .iter()
            .any(|one| self.traits.contains(one))
    }

    pub(super) fn groups(&self, side: Side) -> &[Group] {
        match side {
            Side::Operand => &self.operands,
            Side::Result => &self.results,
        }
    }

    /// The operand or result of that name.
    pub(super) fn slot(&self, name: &str) -> Option<Slot> {
        self.slots().find(|&slot| self.group(slot).name == name)
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = Slot> {
        self.slots_of(Side::Operand)
            .chain(self.slots_of(Side::Result))
    }

    pub(super) fn slots_of(&self, side: Side) -> impl Iterator<Item = Slot> {
        (0..self.groups(side).len()).map(move |index| Slot { side, index })
    }

    pub(super) fn group(&self, slot: Slot) -> &Group {
        &self.groups(slot.side)[slot.index]
    }

    /// The attribute that holds the groups' lengths, if they need one.
    pub(super) fn lengths_attribute(&self, side: Side) -> Option<&'static str> {
        let variable = |group: &&Group| group.arity != Arity::One;
        (self.groups(side).iter().filter(variable).count() > 1).then_some(match side {
            Side::Operand => "operandSegmentSizes",
            Side::Result => "resultSegmentSizes",
        })
    }
}

/// Operands or results.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Operand,
    Result,
}

impl Side {
    pub fn word(self) -> &'static str {
        match self {
            Self::Operand => "operand",
            Self::Result => "result",
        }
    }
}

/// The place of a [`Group`] in its op's definition.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Slot {
    pub side: Side,
    pub index: usize,
}

impl fmt::Debug for OpDefinition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OpDefinition({})", self.name)
    }
}
