//! From the dataclasses of `mlir.dialects._ext.description` to a `Dialect`.

use std::sync::Arc;

use mlir_core::define::{
    Arity, AttributeForm, Dialect, Folded, OpDefinition, ParametricDefinition, Trait,
    TypeConstraint, constraint,
};
use mlir_core::{Attribute, Context, Error, InsertionPoint, Op, Result, Type, ValueId};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::hook::Hook;
use crate::argument::Argument;
use crate::calls::Any;
use crate::context::entity::Entity;
use crate::context::{Ctx, Turns};
use crate::gil::{self, Few};
use crate::ir::Block;
use crate::uniqued::{self, Part};

/// A set of types or of attributes. What `detail` holds depends on the kind.
#[derive(FromPyObject)]
struct Constraint<'py> {
    kind: String,
    text: String,
    detail: Any<'py>,
    variable: Option<String>,
}

#[derive(FromPyObject)]
struct Field<'py> {
    name: String,
    role: String,
    arity: String,
    constraint: Constraint<'py>,
    /// A function that makes an attribute's default, or the name of the operand that a successor is passed.
    detail: Option<Any<'py>>,
}

#[derive(FromPyObject)]
struct Definition<'py> {
    name: String,
    fields: Vec<Field<'py>>,
    /// Each is the name of a method of the Rust definition, and its argument.
    settings: Vec<(String, Any<'py>)>,
}

fn unknown(what: &str, name: &str) -> PyErr {
    PyValueError::new_err(format!("there is no {what} named '{name}'"))
}

fn accepts(hook: &Hook, ctx: &Context, given: impl Into<Entity>) -> Result<bool> {
    hook.read((ctx, None), |call, _| {
        call.invoke((uniqued::wrap(call.context, given)?,))?
            .is_truthy()
    })
}

/// A verifier gives `None`, or what is wrong.
fn verdict(complaint: Option<String>) -> Result<()> {
    complaint.map_or(Ok(()), |complaint| Err(Error::callback(complaint)))
}

impl Constraint<'_> {
    fn of_types(&self, context: &Ctx<'_>) -> PyResult<TypeConstraint> {
        let made = match &*self.kind {
            "any" => constraint::any(),
            "exactly" => constraint::exactly(&self.text),
            "named" => constraint::named(&self.text),
            "any_of" => {
                let choices: Vec<Constraint<'_>> = self.detail.extract()?;
                let choices = choices.iter().map(|choice| choice.of_types(context));
                constraint::any_of(choices.collect::<PyResult<Vec<_>>>()?)
            }
            "satisfying" => {
                let hook = Hook::weak(context, &self.detail)?;
                constraint::satisfying(&self.text, move |ctx, ty| accepts(&hook, ctx, ty))
            }
            other => return Err(unknown("constraint", other)),
        };
        Ok(self
            .variable
            .iter()
            .fold(made, |made, name| made.bind(name)))
    }

    fn of_attributes(&self, context: &Ctx<'_>) -> PyResult<AttributeForm> {
        Ok(match &*self.kind {
            "any" => AttributeForm::Any,
            "bool" => AttributeForm::Bool,
            "integer" => AttributeForm::Integer,
            "float" => AttributeForm::Float,
            "string" => AttributeForm::String,
            "keyword" => AttributeForm::Keyword(self.detail.extract()?),
            "symbol" => AttributeForm::Symbol,
            "type" => {
                AttributeForm::Type(self.detail.extract::<Constraint<'_>>()?.of_types(context)?)
            }
            "integers" => AttributeForm::Integers,
            "shape" => AttributeForm::Shape,
            "defined" => AttributeForm::Defined(self.text.clone()),
            "satisfying" => {
                let hook = Hook::weak(context, &self.detail)?;
                let accepts = move |ctx: &Context, attribute| accepts(&hook, ctx, attribute);
                AttributeForm::Satisfying(self.text.clone(), Arc::new(accepts))
            }
            other => return Err(unknown("constraint", other)),
        })
    }
}

impl Field<'_> {
    fn add_to(&self, op: OpDefinition, context: &Ctx<'_>) -> PyResult<OpDefinition> {
        let (name, constraint) = (&self.name, &self.constraint);
        let arity = match &*self.arity {
            "optional" => Arity::Optional,
            "variadic" => Arity::Variadic,
            _ => Arity::One,
        };
        Ok(match (&*self.role, &self.detail) {
            ("operand", _) => op.operand(name, arity, constraint.of_types(context)?),
            ("result", _) => op.result(name, arity, constraint.of_types(context)?),
            ("region", _) => op.region(name),
            ("successor", None) => op.successor(name, None),
            ("successor", Some(operand)) => op.successor(name, Some(&operand.extract::<String>()?)),
            (_, Some(default)) => {
                let hook = Hook::weak(context, default)?;
                op.attribute_with_default(name, constraint.of_attributes(context)?, move |ctx| {
                    hook.read((ctx, None), |call, _| {
                        Argument::extract(&call.invoke((call.context,))?)
                    })
                })
            }
            _ if arity == Arity::One => op.attribute(name, constraint.of_attributes(context)?),
            _ => op.optional_attribute(name, constraint.of_attributes(context)?),
        })
    }
}

fn trait_named(name: &str) -> PyResult<Trait> {
    Ok(match name {
        "PURE" => Trait::Pure,
        "RECURSIVE_EFFECTS" => Trait::RecursiveEffects,
        "COMMUTATIVE" => Trait::Commutative,
        "CONSTANT" => Trait::Constant,
        "TERMINATOR" => Trait::Terminator,
        "SINGLE_BLOCK" => Trait::SingleBlock,
        "NO_TERMINATOR" => Trait::NoTerminator,
        "ISOLATED_FROM_ABOVE" => Trait::IsolatedFromAbove,
        "SYMBOL" => Trait::Symbol,
        "SYMBOL_TABLE" => Trait::SymbolTable,
        "NO_INLINE" => Trait::NoInline,
        other => return Err(unknown("trait", other)),
    })
}

/// Calls a hook that takes an op, and gives what `read` makes of its result.
fn call_with_op<R>(hook: &Hook, op: Op<'_>, read: fn(&Any<'_>) -> PyResult<R>) -> Result<R> {
    hook.read((op.context(), Some(op)), |call, op| {
        read(&call.invoke((call.op(op)?,))?)
    })
}

/// The ids that Python makes end with its sandbox, so values leave it as the C API's handles.
fn fold(hook: &Hook, op: Op<'_>, constants: &[Option<Attribute>]) -> Result<Option<Vec<Folded>>> {
    let ctx = op.context();
    let folded = hook.read((ctx, Some(op)), |call, op| {
        let constants = Part::from(constants.to_vec()).into_python(call.context)?;
        let given = call.invoke((call.op(op)?, constants))?;
        let one = |item: &Any<'_>| match <Attribute as Argument>::extract(item) {
            Ok(constant) => Ok(Ok(constant)),
            Err(_) => {
                let value: ValueId = Argument::extract(item)?;
                let existing = call.context.with(|sandbox| sandbox.existing_value(value));
                existing.map(Err)
            }
        };
        (!given.is_none())
            .then(|| gil::each(&given, one))
            .transpose()
    })?;
    let bring_back = |item: std::result::Result<Attribute, _>| match item {
        Ok(constant) => Ok(Folded::Constant(constant)),
        // SAFETY: the value is in a tree that the sandbox only borrowed, so it is still live.
        Err(value) => unsafe { ctx.value_from_raw(value) }.map(Folded::Value),
    };
    folded
        .map(|all| all.into_iter().map(bring_back).collect())
        .transpose()
}

fn with_hook(op: OpDefinition, setting: &str, hook: Hook) -> PyResult<OpDefinition> {
    Ok(match setting {
        "verify" => op.verify(move |op| verdict(call_with_op(&hook, op, |given| given.extract())?)),
        "infer" => op.infer(move |op| {
            let inferred = call_with_op(&hook, op, |given| match given.extract::<String>() {
                Ok(complaint) => Ok(Err(Error::callback(complaint))),
                Err(_) => <Few<Type> as Argument>::extract(given).map(Ok),
            });
            inferred?.map(Few::into_vec)
        }),
        "fold" => op.fold(move |op, constants| fold(&hook, op, constants)),
        "canonicalize" => op.canonicalize(move |builder, op| {
            let InsertionPoint::End(block) = builder.insertion_point() else {
                return Ok(None);
            };
            hook.edit(builder, |call| {
                let given = call.invoke((call.op(Some(op))?, Block::wrap(call.context, block)?))?;
                let values: Option<Few<ValueId>> = Argument::extract(&given)?;
                Ok(values.map(Few::into_vec))
            })
        }),
        other => return Err(unknown("setting", other)),
    })
}

impl Definition<'_> {
    fn of_op(&self, context: &Ctx<'_>) -> PyResult<OpDefinition> {
        let mut op = OpDefinition::new(&self.name);
        for field in &self.fields {
            op = field.add_to(op, context)?;
        }
        for (setting, value) in &self.settings {
            let text = || value.extract::<String>();
            op = match &**setting {
                "trait" => op.traits([trait_named(&text()?)?]),
                "syntax" => op.syntax(&text()?),
                "parent" => op.parent(&text()?),
                "reads" => op.reads(&text()?),
                "writes" => op.writes(&text()?),
                "allocates" => op.allocates(&text()?),
                "frees" => op.frees(&text()?),
                hook => with_hook(op, hook, Hook::weak(context, value)?)?,
            };
        }
        Ok(op)
    }

    fn of_parametric(&self, context: &Ctx<'_>) -> PyResult<ParametricDefinition> {
        let mut made = ParametricDefinition::new(&self.name);
        for field in &self.fields {
            made = made.parameter(&field.name, field.constraint.of_attributes(context)?);
        }
        for (setting, value) in &self.settings {
            made = match &**setting {
                "syntax" => made.syntax(&value.extract::<String>()?),
                _ => {
                    let hook = Hook::weak(context, value)?;
                    made.verify(move |ctx, parameters| {
                        verdict(hook.read((ctx, None), |call, _| {
                            let parameters =
                                Part::from(parameters.to_vec()).into_python(call.context)?;
                            call.invoke((call.context, parameters))?.extract()
                        })?)
                    })
                }
            };
        }
        Ok(made)
    }
}

#[pyfunction]
pub fn define_dialect<'py>(
    context: &Ctx<'py>,
    name: &str,
    ops: &Any<'py>,
    types: &Any<'py>,
    attributes: &Any<'py>,
) -> PyResult<()> {
    let mut dialect = Dialect::new(name);
    for op in ops.extract::<Vec<Definition<'_>>>()? {
        dialect = dialect.with_op(op.of_op(context)?);
    }
    for ty in types.extract::<Vec<Definition<'_>>>()? {
        dialect = dialect.with_type(ty.of_parametric(context)?);
    }
    for attribute in attributes.extract::<Vec<Definition<'_>>>()? {
        dialect = dialect.with_attribute(attribute.of_parametric(context)?);
    }
    context.with(|ctx| {
        ctx.collect_all();
        ctx.define_dialect(&dialect)
    })
}
