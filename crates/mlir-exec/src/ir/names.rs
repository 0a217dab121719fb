//! Names for the functions that the compiler adds.

use mlir_core::Op;

const PREFIX: &str = "mlir_exec.";

/// Names of one kind that no symbol of a module starts with.
pub(crate) struct FreshNames {
    stem: String,
    count: usize,
}

impl FreshNames {
    pub fn new(module: Op<'_>, kind: &str) -> Self {
        let mut stem = format!("{PREFIX}{kind}");
        let names = || module.children().filter_map(Op::symbol_name);
        while names().any(|taken| taken.starts_with(&stem)) {
            stem.push('_');
        }
        Self { stem, count: 0 }
    }

    pub fn take(&mut self) -> String {
        self.count += 1;
        format!("{}{}", self.stem, self.count - 1)
    }
}
