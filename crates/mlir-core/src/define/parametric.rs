//! Types and attributes that users define. Each is a name and a list of attributes, its parameters.

use super::op::Field;
use super::registry::{Class, LoadedParametric};
use super::{AttributeForm, native};
use crate::{Attribute, Context, Error, Result, Type, TypeId, sys};
use std::{ffi::c_void, fmt, ptr, sync::Arc};

type Verifier = dyn Fn(&Context, &[Attribute]) -> Result<()> + Send + Sync;

/// A type or an attribute of a [`Dialect`](super::Dialect).
#[derive(Clone)]
#[must_use]
pub struct ParametricDefinition {
    pub(super) name: String,
    pub(super) parameters: Vec<Field>,
    pub(super) syntax: Option<String>,
    verifiers: Vec<Arc<Verifier>>,
}

impl ParametricDefinition {
    /// A definition with no parameters. The name does not include the dialect's.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            parameters: Vec::new(),
            syntax: None,
            verifiers: Vec::new(),
        }
    }

    /// Adds a parameter.
    pub fn parameter(mut self, name: &str, form: AttributeForm) -> Self {
        self.parameters.push(Field::required(name, form));
        self
    }

    /// Sets the syntax that follows the name, which must be inside `<` and `>`. Without one, the
    /// parameters are listed there with commas.
    pub fn syntax(mut self, format: &str) -> Self {
        self.syntax = Some(format.to_owned());
        self
    }

    /// Adds a check of the parameters, which runs whenever a value is made or parsed.
    pub fn verify(
        mut self,
        check: impl Fn(&Context, &[Attribute]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.verifiers.push(Arc::new(check));
        self
    }
}

impl fmt::Debug for ParametricDefinition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ParametricDefinition({})", self.name)
    }
}

impl LoadedParametric {
    fn check(&self, ctx: &Context, parameters: &[Attribute]) -> Result<()> {
        let declared = &self.definition.parameters;
        if parameters.len() != declared.len() {
            return Err(Error::invalid(format!(
                "it has {} parameters, but {} were given",
                declared.len(),
                parameters.len()
            )));
        }
        for (field, &given) in declared.iter().zip(parameters) {
            field.form.check(ctx, ("parameter", &field.name), given)?;
        }
        let mut verifiers = self.definition.verifiers.iter();
        verifiers.try_for_each(|verify| ctx.call_hook(|| verify(ctx, parameters)))
    }

    /// The handle of the verified type or attribute that has these parameters.
    pub(super) fn make(&self, ctx: &Context, parameters: &[Attribute]) -> Result<*const c_void> {
        let values = Attribute::array(ctx, parameters)?.as_raw(ctx)?;
        let checked = ctx.registry().read(|ctx| self.check(ctx, parameters));
        checked.map_err(|error| {
            let sigil = self.class.sigil();
            Error::invalid(format!("invalid {sigil}{}: {error}", self.name))
        })?;
        let (id, definition) = (self.id.as_raw(), ptr::from_ref(self).cast());
        // SAFETY: this definition was registered under that id in this context, which owns the array.
        Ok(
            unsafe {
                native::mlirCoreParametric(id, definition, values, self.class == Class::Type)
            },
        )
    }
}

/// # Safety
/// The handle must be a live type or attribute of the context, as `class` says, and have that id.
unsafe fn parts(
    ctx: &Context,
    (class, id): (Class, TypeId),
    handle: *const c_void,
) -> Result<Option<(&str, Vec<Attribute>)>> {
    let Some(name) = ctx.registry().parametric_name(id) else {
        return Ok(None);
    };
    // SAFETY: the caller's promise, and a user defined what has this id.
    let values = unsafe {
        Attribute::wrap(
            ctx.id,
            native::mlirCoreParameters(handle, class == Class::Type),
        )
    };
    Ok(Some((name, values.to_array(ctx)?)))
}

impl TypeId {
    /// The id that the type or attribute of this full name has in every context that defines it.
    #[doc(hidden)]
    pub fn of_defined(name: &str, is_type: bool) -> Self {
        let class = if is_type {
            Class::Type
        } else {
            Class::Attribute
        };
        class.intern(name).1
    }
}

impl Type {
    /// A type of a user's dialect, by its full name, such as `arr.array`.
    pub fn defined(ctx: &Context, name: &str, parameters: &[Attribute]) -> Result<Self> {
        let ptr = ctx
            .registry()
            .required_parametric(Class::Type, name)?
            .make(ctx, parameters)?;
        // SAFETY: it is a type of this context.
        Ok(unsafe { Self::wrap(ctx.id, sys::MlirType { ptr }) })
    }

    /// The full name and the parameters, if this is a type of a user's dialect.
    pub fn defined_parts(self, ctx: &Context) -> Result<Option<(&str, Vec<Attribute>)>> {
        let (id, raw) = (self.type_id(ctx)?, self.as_raw(ctx)?);
        // SAFETY: the type is live.
        unsafe { parts(ctx, (Class::Type, id), raw.ptr) }
    }
}

impl Attribute {
    /// An attribute of a user's dialect, by its full name.
    pub fn defined(ctx: &Context, name: &str, parameters: &[Self]) -> Result<Self> {
        let ptr = ctx
            .registry()
            .required_parametric(Class::Attribute, name)?
            .make(ctx, parameters)?;
        // SAFETY: it is an attribute of this context.
        Ok(unsafe { Self::wrap(ctx.id, sys::MlirAttribute { ptr }) })
    }

    /// The full name and the parameters, if this is an attribute of a user's dialect.
    pub fn defined_parts(self, ctx: &Context) -> Result<Option<(&str, Vec<Self>)>> {
        let (id, raw) = (self.type_id(ctx)?, self.as_raw(ctx)?);
        // SAFETY: the attribute is live.
        unsafe { parts(ctx, (Class::Attribute, id), raw.ptr) }
    }
}
