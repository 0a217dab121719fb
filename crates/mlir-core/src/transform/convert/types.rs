//! Converting types.

use crate::error::guard;
use crate::{
    Attribute, AttributeKind, Builder, Context, Error, MAX_NESTING, Op, Region, Result, Type,
    TypeKind, ValueId, stack,
};
use hashbrown::HashMap;
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};
use std::fmt;

pub(super) type Types = SmallVec<[Type; 2]>;
type Rule<'a> = dyn Fn(&Context, Type, &TypeConverter<'_>) -> Result<Option<Vec<Type>>> + 'a;
type Materialization<'a> =
    dyn Fn(&mut Builder<'_>, &[ValueId], &[Type]) -> Result<Option<Vec<ValueId>>> + 'a;

/// Says what each type becomes: one type, several or none. It is not tied to a context.
///
/// A type that no rule takes stays, with the types inside it converted. That covers function, tuple,
/// tensor, memref, vector and complex types, and those of users' dialects.
#[derive(Default)]
#[must_use]
pub struct TypeConverter<'a> {
    rules: Vec<Box<Rule<'a>>>,
    pub(super) materializations: Vec<Box<Materialization<'a>>>,
    known: RefCell<HashMap<Type, Types>>,
    depth: Cell<usize>,
}

impl<'a> TypeConverter<'a> {
    /// A converter that leaves every type as it is.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a rule, which gives what a type becomes, or `None` to leave it to later rules. It also gets
    /// this converter, for the types inside. It is asked once for each type.
    pub fn rule(
        &mut self,
        rule: impl Fn(&Context, Type, &TypeConverter<'_>) -> Result<Option<Vec<Type>>> + 'a,
    ) -> &mut Self {
        self.rules.push(Box::new(rule));
        self.known.get_mut().clear();
        self
    }

    /// Adds a way to make values of the wanted types from others, or `None` to leave that to later ones.
    /// It is used in both directions, wherever a converted op meets one that stays.
    pub fn materialization(
        &mut self,
        build: impl Fn(&mut Builder<'_>, &[ValueId], &[Type]) -> Result<Option<Vec<ValueId>>> + 'a,
    ) -> &mut Self {
        self.materializations.push(Box::new(build));
        self
    }

    /// The types that a type becomes.
    pub fn convert(&self, ctx: &Context, ty: Type) -> Result<Vec<Type>> {
        self.converted(ctx, ty).map(Types::into_vec)
    }

    /// The type that a type becomes. It is an error if that is not exactly one.
    pub fn convert_one(&self, ctx: &Context, ty: Type) -> Result<Type> {
        match self.converted(ctx, ty)?[..] {
            [one] => Ok(one),
            ref all => Err(Error::invalid(format!(
                "{} converts to {} types, where there is room for exactly one",
                ty.to_text(ctx)?,
                all.len()
            ))),
        }
    }

    /// The types that a list of types becomes, one after another.
    pub fn convert_all(&self, ctx: &Context, types: &[Type]) -> Result<Vec<Type>> {
        let mut all = Vec::with_capacity(types.len());
        for &ty in types {
            all.extend(self.converted(ctx, ty)?);
        }
        Ok(all)
    }

    /// Whether the types of an op's operands, results, blocks' arguments and `function_type` all stay.
    pub fn is_legal(&self, op: Op<'_>) -> Result<bool> {
        let ctx = op.context();
        let blocks = op.regions().flat_map(Region::blocks);
        let values =
            (op.operands().chain(op.results())).chain(blocks.flat_map(|block| block.arguments()));
        let signature = op.attribute("function_type");
        let signature = signature.and_then(|signature| signature.to_type(ctx).ok());
        for ty in values.map(|value| value.ty()).chain(signature) {
            if self.converted(ctx, ty)?[..] != [ty] {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline]
    pub(super) fn converted(&self, ctx: &Context, ty: Type) -> Result<Types> {
        ty.as_raw(ctx)?;
        if self.rules.is_empty() {
            return Ok(Types::from_slice(&[ty]));
        }
        if let Some(known) = self.known.borrow().get(&ty) {
            return Ok(Types::from_slice(known));
        }
        // Text may nest types four times as deep as code may.
        if self.depth.get() > 4 * MAX_NESTING {
            return Err(stack::too_deep("the conversion of a type"));
        }
        self.depth.set(self.depth.get() + 1);
        let converted = stack::with(128 << 10, || guard(|| self.apply_rules(ctx, ty)));
        self.depth.set(self.depth.get() - 1);
        let converted = converted?;
        self.known.borrow_mut().insert(ty, converted.clone());
        Ok(converted)
    }

    fn apply_rules(&self, ctx: &Context, ty: Type) -> Result<Types> {
        for rule in &self.rules {
            if let Some(types) = rule(ctx, ty, self)? {
                types.iter().try_for_each(|ty| ty.as_raw(ctx).map(drop))?;
                return Ok(types.into());
            }
        }
        Ok(Types::from_slice(&[self.convert_inside(ctx, ty)?]))
    }

    fn convert_inside(&self, ctx: &Context, ty: Type) -> Result<Type> {
        if let Some((name, parameters)) = ty.defined_parts(ctx)? {
            let convert = |parameter: Attribute| match parameter.kind(ctx)? {
                AttributeKind::Type(inner) => {
                    Attribute::of_type(ctx, self.convert_one(ctx, inner)?)
                }
                _ => Ok(parameter),
            };
            let converted = parameters.into_iter().map(convert);
            return Type::defined(ctx, name, &converted.collect::<Result<Vec<_>>>()?);
        }
        let one = |inner| self.convert_one(ctx, inner);
        if let Some(element) = ty.element(ctx)?
            && one(element)? == element
        {
            return Ok(ty);
        }
        match ty.kind(ctx)? {
            TypeKind::Function { inputs, results } => {
                let inputs = self.convert_all(ctx, &inputs)?;
                Type::function(ctx, &inputs, &self.convert_all(ctx, &results)?)
            }
            TypeKind::Tuple(items) => Type::tuple(ctx, &self.convert_all(ctx, &items)?),
            TypeKind::Complex(element) => Type::complex(ctx, one(element)?),
            TypeKind::UnrankedTensor(element) => Type::unranked_tensor(ctx, one(element)?),
            TypeKind::Vector {
                shape,
                scalable,
                element,
            } => Type::scalable_vector(ctx, &shape, &scalable, one(element)?),
            TypeKind::Tensor {
                shape,
                element,
                encoding,
            } => Type::tensor_with(ctx, &shape, one(element)?, encoding),
            TypeKind::MemRef {
                shape,
                element,
                layout,
                memory_space,
            } => Type::memref_with(ctx, &shape, one(element)?, Some(layout), memory_space),
            TypeKind::UnrankedMemRef {
                element,
                memory_space,
            } => Type::unranked_memref(ctx, one(element)?, memory_space),
            _ => Ok(ty),
        }
    }
}

impl fmt::Debug for TypeConverter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TypeConverter({} rules)", self.rules.len())
    }
}
