//! Looking symbols up.

use crate::{AttributeKind, Error, ErrorKind, Op, Region, Result};
use hashbrown::HashMap;

/// The symbols directly inside an op, indexed by name. It borrows the context, so it cannot go stale:
///
/// ```compile_fail,E0502
/// let mut ctx = mlir_core::Context::new();
/// let module = ctx.parse_module("func.func private @f()").unwrap();
/// let table = ctx.op(module).unwrap().symbol_table().unwrap();
/// ctx.erase(module).unwrap();
/// table.get("f");
/// ```
#[derive(Clone, Debug)]
pub struct SymbolTable<'c>(HashMap<&'c [u8], Op<'c>>);

impl<'c> SymbolTable<'c> {
    /// The symbol of that name.
    #[must_use]
    pub fn get(&self, name: &str) -> Option<Op<'c>> {
        self.0.get(name.as_bytes()).copied()
    }
}

impl<'c> Op<'c> {
    pub(crate) fn symbol_bytes(self) -> Option<&'c [u8]> {
        match self.attribute("sym_name")?.kind(self.context()) {
            Ok(AttributeKind::String(name)) => Some(name),
            _ => None,
        }
    }

    /// The name under which this op is a symbol.
    pub fn symbol_name(self) -> Option<&'c str> {
        std::str::from_utf8(self.symbol_bytes()?).ok()
    }

    pub(crate) fn check_symbol_table(self) -> Result<()> {
        if !self.is_symbol_table() {
            return Err(Error::invalid(format!(
                "'{}' is not a symbol table",
                self.name()
            )));
        }
        if self.region_count() != 1 || self.region(0)?.blocks().count() != 1 {
            return Err(Error::new(
                ErrorKind::Verification,
                format!(
                    "the symbol table '{}' must have exactly one block",
                    self.name()
                ),
            ));
        }
        Ok(())
    }

    /// Indexes the symbols directly inside this op. Two of one name are an error.
    pub fn symbol_table(self) -> Result<SymbolTable<'c>> {
        self.check_symbol_table()?;
        let mut symbols = HashMap::new();
        for op in self.children() {
            if let Some(name) = op.symbol_bytes()
                && symbols.insert(name, op).is_some()
            {
                let message = format!(
                    "redefinition of symbol named '{}'",
                    String::from_utf8_lossy(name)
                );
                return Err(self.context().error_at(
                    ErrorKind::Verification,
                    "the symbol table does not verify",
                    op.location(),
                    &message,
                ));
            }
        }
        Ok(SymbolTable(symbols))
    }

    /// The first symbol of that name directly inside this op.
    pub fn lookup_symbol(self, name: &str) -> Option<Self> {
        self.regions()
            .flat_map(Region::blocks)
            .find_map(|block| block.find_symbol(name, None))
    }
}
