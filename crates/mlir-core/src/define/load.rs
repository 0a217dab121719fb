//! Loading a dialect into a context. Everything is checked before MLIR hears of any of it.

use super::dialect::{check_keywords, check_names, check_op, is_word};
use super::op::Field;
use super::registry::{Class, LoadedDialect, LoadedOp, LoadedParametric};
use super::syntax::Format;
use super::{AttributeForm, Dialect, OpDefinition, ParametricDefinition, Trait, TypeConstraint};
use super::{hooks, native};
use crate::ffi::string_ref;
use crate::native::{mlirCoreIsDefined, mlirCoreRegisteredName};
use crate::{Context, Error, ErrorKind, Result, Type};
use std::{cell::OnceCell, rc::Rc, sync::Arc};

impl Context {
    /// Loads a dialect of your own. Loading the same one again does nothing.
    ///
    /// Its name must be new: no dialect may have it, and no live op may use it. Other dialects of your
    /// own that it names must be loaded first. From then on, the context works on one thread.
    pub fn define_dialect(&mut self, dialect: &Dialect) -> Result<()> {
        let is_this = |loaded: &Rc<LoadedDialect>| Arc::ptr_eq(&loaded.definition.0, &dialect.0);
        if self.registry().dialects.borrow().iter().any(is_this) {
            return Ok(());
        }
        let (name, contents) = (dialect.name(), &*dialect.0);
        if !self.scopes.is_empty() {
            let message = "cannot define dialects while a pass, pattern or hook is running";
            return Err(Error::new(ErrorKind::OutsideScope, message));
        }
        if !is_word(name) {
            return Err(Error::invalid(format!(
                "{name:?} is not a valid name for a dialect"
            )));
        }
        if self.load_dialect(name).is_ok() {
            return Err(Error::invalid(format!(
                "there is already a dialect named '{name}'"
            )));
        }
        self.check_no_ops_of(&[name])?;
        let names = |all: &'_ [ParametricDefinition]| check_names(all.iter().map(|one| &one.name));
        check_names(contents.ops.iter().map(|op| &op.name))
            .and(names(&contents.types))
            .and(names(&contents.attributes))
            .map_err(|error| cannot_define(name, &error))?;
        let ops = contents.ops.iter().map(|op| self.prepare_op(dialect, op));
        let parametrics = (contents.types.iter().map(|ty| (Class::Type, ty)))
            .chain(contents.attributes.iter().map(|a| (Class::Attribute, a)))
            .map(|(class, definition)| self.prepare_parametric(dialect, class, definition));
        let (parametrics, ops) = (
            parametrics.collect::<Result<_>>()?,
            ops.collect::<Result<_>>()?,
        );
        self.register(dialect, parametrics, ops);
        Ok(())
    }

    fn prepare_op(&self, dialect: &Dialect, op: &OpDefinition) -> Result<Rc<LoadedOp>> {
        let name = format!("{}.{}", dialect.name(), op.name);
        let check = || {
            check_op(op)?;
            self.check_fields(dialect, &op.attributes)?;
            for slot in op.slots() {
                self.check_constraint(dialect, &op.group(slot).constraint)?;
            }
            let syntax = op.syntax.as_deref();
            syntax.map(|text| Format::of_op(text, op)).transpose()
        };
        Ok(Rc::new(LoadedOp {
            format: check().map_err(|error| cannot_define(&name, &error))?,
            registry: Rc::downgrade(self.registry()),
            name: Class::Op.intern(&name).0,
            definition: op.clone(),
            defaults: vec![OnceCell::new(); op.attributes.len()],
        }))
    }

    fn prepare_parametric(
        &self,
        dialect: &Dialect,
        class: Class,
        definition: &ParametricDefinition,
    ) -> Result<Rc<LoadedParametric>> {
        let (name, id) = class.intern(&format!("{}.{}", dialect.name(), definition.name));
        let check = || {
            check_names(definition.parameters.iter().map(|field| &field.name))?;
            check_keywords(&definition.parameters)?;
            self.check_fields(dialect, &definition.parameters)?;
            Format::of_parametric(definition)
        };
        let shown = format!("{}{name}", class.sigil());
        Ok(Rc::new(LoadedParametric {
            format: check().map_err(|error| cannot_define(&shown, &error))?,
            registry: Rc::downgrade(self.registry()),
            class,
            name,
            id,
            definition: definition.clone(),
        }))
    }

    fn check_fields(&self, dialect: &Dialect, fields: &[Field]) -> Result<()> {
        fields.iter().try_for_each(|field| match &field.form {
            AttributeForm::Type(constraint) => self.check_constraint(dialect, constraint),
            AttributeForm::Named(name) => self.check_class(dialect, Class::Attribute, name),
            AttributeForm::Defined(name) => {
                self.check_class(dialect, Class::Attribute, name)?;
                let is_own = name.split('.').next() == Some(dialect.name());
                let is_users =
                    is_own || self.registry().parametric(Class::Attribute, name).is_some();
                let stock = || Error::invalid(format!("#{name} is not of a user's dialect"));
                is_users.then_some(()).ok_or_else(stock)
            }
            _ => Ok(()),
        })
    }

    fn check_constraint(&self, dialect: &Dialect, constraint: &TypeConstraint) -> Result<()> {
        // The dialect's own types cannot be parsed yet, so a mistake in one shows when it is first used.
        let own = ["!", "#"].map(|sigil| format!("{sigil}{}.", dialect.name()));
        for (text, is_class) in constraint.names() {
            if is_class {
                self.check_class(dialect, Class::Type, text)?;
            } else if !own.iter().any(|prefix| text.contains(prefix)) {
                Type::parse(self, text).map_err(|error| error.because(text))?;
            }
        }
        Ok(())
    }

    fn check_class(&self, dialect: &Dialect, class: Class, name: &str) -> Result<()> {
        let (namespace, rest) = name.split_once('.').unwrap_or_default();
        let is_type = class == Class::Type;
        let exists = if namespace == dialect.name() {
            let own = [&dialect.0.attributes, &dialect.0.types][usize::from(is_type)];
            own.iter().any(|definition| definition.name == rest)
        } else {
            // SAFETY: the context is live.
            self.load_dialect(namespace).is_ok()
                && unsafe { mlirCoreIsDefined(self.raw, string_ref(name), is_type) }
        };
        let missing = || Error::invalid(format!("no dialect defines {}{name}", class.sigil()));
        exists.then_some(()).ok_or_else(missing)
    }

    fn register(
        &mut self,
        dialect: &Dialect,
        parametrics: Vec<Rc<LoadedParametric>>,
        ops: Vec<Rc<LoadedOp>>,
    ) {
        let registry = self.registry();
        let loaded = Rc::new(LoadedDialect {
            registry: Rc::downgrade(registry),
            definition: dialect.clone(),
        });
        let (name, id) = Class::Dialect.intern(dialect.name());
        let (name, id, definition) = (string_ref(name), id.as_raw(), Rc::as_ptr(&loaded).cast());
        // SAFETY: the name is new and never freed, and the registry keeps the definition.
        let raw =
            unsafe { native::mlirCoreDefineDialect(self.raw, name, id, &hooks::ALL, definition) };
        registry.dialects.borrow_mut().push(loaded);
        for loaded in parametrics {
            let (name, is_type) = (string_ref(loaded.name), loaded.class == Class::Type);
            // SAFETY: the dialect is ours, and the name is new and never freed.
            unsafe { native::mlirCoreDefineParametric(raw, name, loaded.id.as_raw(), is_type) };
            registry.parametrics.borrow_mut().insert(loaded);
        }
        for loaded in ops {
            let op = &loaded.definition;
            let named: Vec<_> = (op.attributes.iter())
                .filter(|field| {
                    op.has(Trait::Constant) || matches!(field.form, AttributeForm::Symbol)
                })
                .map(|field| string_ref(&field.name))
                .collect();
            let (name, id) = (string_ref(loaded.name), Class::Op.intern(loaded.name).1);
            // SAFETY: the dialect is ours, no op has the name, and the registry keeps the definition.
            let registered = unsafe {
                let (traits, definition) = (traits_of(op), Rc::as_ptr(&loaded).cast());
                let (list, count) = (named.as_ptr(), named.len());
                native::mlirCoreDefineOp(raw, name, id.as_raw(), &traits, list, count, definition);
                mlirCoreRegisteredName(self.raw, name)
            };
            registry.ops.borrow_mut().insert(registered, loaded);
        }
    }
}

fn cannot_define(name: &str, error: &Error) -> Error {
    Error::invalid(format!("cannot define '{name}': {error}"))
}

fn traits_of(op: &OpDefinition) -> native::OpTraits {
    native::OpTraits {
        terminator: op.has(Trait::Terminator),
        commutative: op.has(Trait::Commutative),
        constant: op.has(Trait::Constant),
        isolated: op.has(Trait::IsolatedFromAbove),
        symbol: op.has(Trait::Symbol),
        symbol_table: op.has(Trait::SymbolTable),
        no_terminator: op.has(Trait::NoTerminator),
        single_block: op.has_single_blocks(),
        no_inline: op.has(Trait::NoInline),
        pure: op.has(Trait::Pure) || op.has(Trait::Constant),
        recursive: op.has(Trait::RecursiveEffects),
        has_effects: !op.effects.is_empty(),
        folds: op.fold.is_some(),
        rewrites: !op.patterns.is_empty(),
    }
}
