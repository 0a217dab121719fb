//! Adding and renaming symbols.

use crate::ffi::string_ref;
use crate::{Attribute, Context, Error, ErrorKind, InsertionPoint, OpId, Result, stack, sys};

impl Context {
    /// Puts a symbol in a table, under a fresh name if its own is taken, and gives the name that it has.
    ///
    /// The op must be a root, which goes at the end of the table, or already be in the table. Each call
    /// reads the whole table, so put many ops whose names are known to be free there with [`Context::move_op`].
    pub fn insert_symbol(&mut self, table: OpId, symbol: OpId) -> Result<String> {
        let (holder, op) = (self.op(table)?, self.op(symbol)?);
        holder.check_symbol_table()?;
        let wanted = op
            .symbol_name()
            .ok_or_else(|| Error::invalid(format!("'{}' has no symbol name", op.name())))?;
        let inside = op.parent() == Some(holder);
        if !inside && op.block().is_some() {
            return Err(Error::new(
                ErrorKind::InvalidMove,
                format!("the symbol '{wanted}' is already in another block"),
            ));
        }
        let rivals = holder
            .children()
            .filter(|&other| other != op)
            .filter_map(|other| other.symbol_name());
        let taken: hashbrown::HashSet<_> = rivals.filter(|name| name.starts_with(wanted)).collect();
        let (mut name, mut suffix) = (wanted.to_owned(), 0);
        while taken.contains(name.as_str()) {
            (name, suffix) = (format!("{wanted}_{suffix}"), suffix + 1);
        }
        drop(taken);
        if !inside {
            let body = holder.body()?;
            let at = body.terminator().map_or_else(
                || InsertionPoint::End(body.id()),
                |last| InsertionPoint::Before(last.id()),
            );
            self.move_op(symbol, at)?;
        }
        self.set_attribute(symbol, "sym_name", Attribute::string(self, &name))?;
        Ok(name)
    }

    /// Makes every reference to the symbol `old`, inside `within`, refer to `new`. The symbol itself keeps its name.
    pub fn replace_symbol_uses(&mut self, within: OpId, old: &str, new: &str) -> Result<()> {
        let view = self.op(within)?;
        self.check_can_run_on(view)?;
        // MLIR would stop halfway at an op that might be a symbol table of an unknown dialect.
        if let Some(unknown) = view
            .descendants()
            .find(|op| op.region_count() == 1 && !op.is_registered())
        {
            return Err(Error::invalid(format!(
                "cannot tell whether {} holds symbols of its own",
                unknown.describe()
            )));
        }
        let raw = view.as_raw();
        self.sound_root.set(0);
        self.record_edit_of(within, false)?;
        self.require(ErrorKind::InvalidArgument, "the symbol's uses could not be replaced", || {
            // SAFETY: the op is live. This changes attributes and erases nothing.
            stack::for_ir(|| unsafe { sys::mlirSymbolTableReplaceAllSymbolUses(string_ref(old), string_ref(new), raw) }.value != 0)
        })
    }
}
