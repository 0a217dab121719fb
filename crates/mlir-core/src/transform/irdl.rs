//! Dialects defined in IRDL.

use crate::ffi::string_ref;
use crate::{Context, Error, ErrorKind, Op, OpId, Result, native, stack, sys};

/// MLIR finds these faults only once it has defined part of a dialect, or not at all.
fn check_loadable(op: Op<'_>) -> Result<()> {
    let ctx = op.context();
    if op.name() == "irdl.c_pred" {
        return Err(Error::invalid(format!(
            "{} holds C++, which cannot be loaded",
            op.describe()
        )));
    }
    let Some(base) = op
        .attribute("base_name")
        .filter(|_| op.name() == "irdl.base")
    else {
        return Ok(());
    };
    let base = base.to_str(ctx)?;
    let name = base.get(1..).unwrap_or_default();
    let loaded = name
        .split_once('.')
        .is_some_and(|(dialect, _)| ctx.load_dialect(dialect).is_ok());
    let is_type = base.starts_with('!');
    // SAFETY: the context is live.
    if loaded && unsafe { native::mlirCoreIsDefined(ctx.raw, string_ref(name), is_type) } {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{} names {base}, which no dialect defines",
        op.describe()
    )))
}

impl Context {
    /// Loads the dialects that a module's `irdl.dialect` ops define. The module is not needed afterwards.
    ///
    /// A dialect's name must be new: no dialect may have it, and no live op may use it.
    pub fn load_irdl_dialects(&mut self, module: OpId) -> Result<()> {
        let view = self.op(module)?;
        if !view.is_module() {
            return Err(Error::invalid(format!(
                "IRDL definitions must be in a module, not in '{}'",
                view.name()
            )));
        }
        if !self.scopes.is_empty() {
            return Err(Error::new(
                ErrorKind::OutsideScope,
                "cannot define dialects while a pass or pattern is running",
            ));
        }
        view.check_sound_tree()?;
        view.descendants().try_for_each(check_loadable)?;
        let mut names = Vec::new();
        for name in view
            .descendants()
            .filter(|op| op.name() == "irdl.dialect")
            .filter_map(|op| op.symbol_name())
        {
            if names.contains(&name) || self.load_dialect(name).is_ok() {
                return Err(Error::invalid(format!(
                    "there is already a dialect named '{name}'"
                )));
            }
            names.push(name);
        }
        self.check_no_ops_of(&names)?;
        let raw = view.as_raw();
        let load = || {
            // SAFETY: the op is a live, sound module, which is only read, and no op uses the new names.
            stack::for_ir(|| unsafe {
                sys::mlirLoadIRDLDialects(sys::mlirModuleFromOperation(raw))
            })
            .value
                != 0
        };
        self.require(
            ErrorKind::InvalidArgument,
            "the IRDL dialects could not be loaded",
            load,
        )
    }

    /// Refuses if any op is of one of these dialects, which are about to be defined.
    pub(crate) fn check_no_ops_of(&self, names: &[&str]) -> Result<()> {
        // Registering a name frees the record that unregistered ops of that name point to.
        for root in self.roots() {
            let root = self.op(root)?;
            let of_new_dialect = |op: &Op<'_>| {
                names.iter().any(|name| {
                    op.name()
                        .strip_prefix(name)
                        .is_some_and(|rest| rest.starts_with('.'))
                })
            };
            if let Some(op) = std::iter::once(root)
                .chain(root.descendants())
                .find(of_new_dialect)
            {
                return Err(Error::new(
                    ErrorKind::InUse,
                    format!(
                        "cannot define the dialect of {}, which already exists",
                        op.describe()
                    ),
                ));
            }
        }
        Ok(())
    }
}
