//! What a context knows of the dialects that were defined in it.

use super::syntax::Format;
use super::{Dialect, OpDefinition, ParametricDefinition};
use crate::context::diagnostics::Diagnostics;
use crate::context::global::lock;
use crate::native::{self, Name};
use crate::{Attribute, Context, ContextId, Error, ErrorKind, Op, Result, Type, TypeId, sys};
use hashbrown::HashMap;
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::{LazyLock, Mutex};

/// The kinds of things that have a name in a dialect.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Class {
    Dialect,
    Op,
    Type,
    Attribute,
}

impl Class {
    pub fn sigil(self) -> &'static str {
        match self {
            Self::Type => "!",
            Self::Attribute => "#",
            Self::Dialect | Self::Op => "",
        }
    }

    /// The name and the id to register. Both last for the process, since MLIR copies neither and a
    /// [`TypeId`] is the same in every context.
    pub fn intern(self, name: &str) -> (&'static str, TypeId) {
        type Interned = HashMap<(Class, String), &'static String>;
        static INTERNED: LazyLock<Mutex<Interned>> = LazyLock::new(Mutex::default);
        let mut interned = lock(&INTERNED);
        let entry = interned.entry((self, name.to_owned()));
        let kept: &'static String = entry.or_insert_with(|| Box::leak(Box::new(name.to_owned())));
        const { assert!(align_of::<String>() >= 8, "MLIR aligns its ids so") };
        let ptr = std::ptr::from_ref(kept).cast();
        (kept, TypeId::from_raw(sys::MlirTypeID { ptr }))
    }
}

/// MLIR holds the address of each of these three, and passes it to the hooks.
pub(super) struct LoadedDialect {
    pub registry: Weak<Registry>,
    pub definition: Dialect,
}

pub(super) struct LoadedOp {
    pub registry: Weak<Registry>,
    pub name: &'static str,
    pub definition: OpDefinition,
    pub format: Option<Format>,
    /// For each attribute, its default, once that has been made.
    pub defaults: Vec<OnceCell<Attribute>>,
}

pub(super) struct LoadedParametric {
    pub registry: Weak<Registry>,
    pub class: Class,
    pub name: &'static str,
    pub id: TypeId,
    pub definition: ParametricDefinition,
    pub format: Format,
}

/// A context and its sandboxes share this. It outlives the MLIR context.
pub(super) struct Registry {
    pub raw: sys::MlirContext,
    pub id: ContextId,
    pub diagnostics: Diagnostics,
    pub dialects: RefCell<Vec<Rc<LoadedDialect>>>,
    pub ops: RefCell<HashMap<Name, Rc<LoadedOp>>>,
    pub parametrics: RefCell<Parametrics>,
    parsed_types: RefCell<HashMap<Box<str>, Type>>,
    pub idle_sandboxes: RefCell<Vec<Box<Context>>>,
    /// How many hooks are running, one inside another.
    pub depth: Cell<usize>,
    /// The first error of a folder or pattern in this run. MLIR takes their failure for "no match".
    pub failure: RefCell<Option<Error>>,
    pub rewrites: Cell<u64>,
    pub max_rewrites: Cell<Option<u64>>,
}

#[derive(Default)]
pub(super) struct Parametrics {
    types: HashMap<&'static str, Rc<LoadedParametric>>,
    attributes: HashMap<&'static str, Rc<LoadedParametric>>,
    names: HashMap<TypeId, &'static str>,
}

impl Parametrics {
    pub fn insert(&mut self, loaded: Rc<LoadedParametric>) {
        self.names.insert(loaded.id, loaded.name);
        match loaded.class {
            Class::Type => self.types.insert(loaded.name, loaded),
            _ => self.attributes.insert(loaded.name, loaded),
        };
    }
}

impl Registry {
    pub fn new(ctx: &Context) -> Self {
        Self {
            raw: ctx.raw,
            id: ctx.id,
            diagnostics: ctx.diagnostics.share(),
            dialects: RefCell::default(),
            ops: RefCell::default(),
            parametrics: RefCell::default(),
            parsed_types: RefCell::default(),
            idle_sandboxes: RefCell::default(),
            depth: Cell::new(0),
            failure: RefCell::default(),
            rewrites: Cell::new(0),
            max_rewrites: Cell::new(None),
        }
    }

    pub fn op(&self, name: Name) -> Option<Rc<LoadedOp>> {
        self.ops.borrow().get(&name).cloned()
    }

    pub fn definition_of(&self, op: Op<'_>) -> Option<Rc<LoadedOp>> {
        // SAFETY: the op is live.
        self.op(unsafe { native::mlirCoreNameOf(op.as_raw()) })
    }

    pub fn parametric(&self, class: Class, name: &str) -> Option<Rc<LoadedParametric>> {
        let all = self.parametrics.borrow();
        match class {
            Class::Type => all.types.get(name).cloned(),
            _ => all.attributes.get(name).cloned(),
        }
    }

    pub fn required_parametric(&self, class: Class, name: &str) -> Result<Rc<LoadedParametric>> {
        let message = || format!("no dialect defines {}{name}", class.sigil());
        (self.parametric(class, name)).ok_or_else(|| Error::new(ErrorKind::NotFound, message()))
    }

    pub fn parametric_name(&self, id: TypeId) -> Option<&'static str> {
        self.parametrics.borrow().names.get(&id).copied()
    }

    /// The type that a constraint gives as text.
    pub fn parsed_type(&self, ctx: &Context, text: &str) -> Result<Type> {
        if let Some(&ty) = self.parsed_types.borrow().get(text) {
            return Ok(ty);
        }
        let ty = Type::parse(ctx, text)?;
        self.parsed_types.borrow_mut().insert(text.into(), ty);
        Ok(ty)
    }
}

impl LoadedOp {
    /// The default of the attribute at this position, if it has one.
    pub fn default_of(&self, ctx: &Context, index: usize) -> Result<Option<Attribute>> {
        let (field, known) = (&self.definition.attributes[index], &self.defaults[index]);
        let (Some(make), None) = (&field.default, known.get()) else {
            return Ok(known.get().copied());
        };
        let default = ctx.call_hook(|| make(ctx))?;
        default.as_raw(ctx)?;
        let role = ("the default of attribute", &*field.name);
        field.form.check(ctx, role, default)?;
        Ok(Some(*known.get_or_init(|| default)))
    }
}

impl Context {
    /// Whether a user's dialect is loaded. Its hooks read beyond their op, so MLIR must keep to one thread.
    pub(crate) fn has_defined_dialects(&self) -> bool {
        let registry = self.hosting.registry.get();
        registry.is_some_and(|registry| !registry.dialects.borrow().is_empty())
    }

    /// Call before native code that may fold or canonicalize.
    pub(crate) fn reset_hooks(&self) {
        if let Some(registry) = self.hosting.registry.get() {
            registry.failure.take();
            registry.rewrites.set(0);
            registry.max_rewrites.set(None);
        }
    }

    /// The error of a folder or pattern since [`Context::reset_hooks`].
    pub(crate) fn take_hook_failure(&self) -> Result<()> {
        let registry = self.hosting.registry.get();
        let failure = registry.and_then(|registry| registry.failure.take());
        failure.map_or(Ok(()), Err)
    }
}
