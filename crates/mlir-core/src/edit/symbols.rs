//! Adding and renaming symbols.

use crate::ffi::string_ref;
use crate::{
    Attribute, Block, Context, Error, ErrorKind, InsertionPoint, Op, OpId, Result, stack, sys,
};

/// The first of `name_0`, `name_1` and so on that no symbol in a block has.
fn numbered_name(block: Block<'_>, name: &str) -> String {
    let names = block.ops().filter_map(Op::symbol_name);
    let taken: hashbrown::HashSet<_> = names.filter(|other| other.starts_with(name)).collect();
    (0_u64..)
        .map(|number| format!("{name}_{number}"))
        .find(|name| !taken.contains(name.as_str()))
        .expect("there are more numbers than symbols")
}

impl Context {
    /// Puts a symbol in a table, under a fresh name if its own is taken, and gives the name that it has.
    ///
    /// The op must be a root, which goes at the end of the table, or already be in the table.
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
        let body = holder.body()?;
        let name = match body.find_symbol(wanted, Some(op)) {
            Some(_) => numbered_name(body, wanted),
            None => wanted.to_owned(),
        };
        if !inside {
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
        self.note_edit();
        self.record_edit_of(within, false)?;
        self.require(ErrorKind::InvalidArgument, "the symbol's uses could not be replaced", || {
            // SAFETY: the op is live. This changes attributes and erases nothing.
            stack::for_ir(|| unsafe { sys::mlirSymbolTableReplaceAllSymbolUses(string_ref(old), string_ref(new), raw) }.value != 0)
        })
    }
}
