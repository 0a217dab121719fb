//! Generates a module for each dialect whose feature is on, and tables of the operands and inputs of all.

mod accessors;
mod attributes;
mod builders;
mod model;
mod names;
mod operands;
mod records;
mod sources;

use crate::{Result, llvm::Llvm};
use attributes::Enums;
use names::Names;
use std::collections::BTreeMap;
use std::{env, fs, path::PathBuf};

const LINTS: &str = "#[allow(unused_mut, unused_variables, unused_imports, non_camel_case_types, non_snake_case, clippy::all)]";

pub fn generate(llvm: &Llvm) -> Result<()> {
    let (mut enums, mut source, mut checks) = (Enums::default(), String::new(), String::new());
    let (mut operands, mut inputs) = (BTreeMap::new(), BTreeMap::new());
    for &(dialect, files) in sources::DIALECTS {
        let mut unused = Enums::default();
        let enabled = env::var_os(format!("CARGO_FEATURE_{}", dialect.to_uppercase())).is_some();
        let ops = read_ops(
            llvm,
            dialect,
            files,
            if enabled { &mut enums } else { &mut unused },
        )?;
        // What guards the verifier must not depend on the features.
        for op in ops.values() {
            operands.insert(op.name.clone(), operands::source(op));
            inputs.insert(op.name.clone(), operands::inputs(op));
        }
        if !enabled {
            continue;
        }
        let module = Names::default().snake(dialect);
        source += &format!(
            "/// The `{dialect}` dialect.\n{LINTS}\npub mod {module} {{\nuse super::{{coded, support}};\n{}",
            enums.take_exports()
        );
        if sources::EXTENDED.contains(&dialect) {
            source += &format!("pub use super::{dialect}_builders::*;\n");
        }
        let mut names = Names::default();
        for op in ops.values() {
            source += &(builders::source(op, &mut names) + &accessors::source(op, &mut names));
            checks += &format!("({:?}, {}),\n", op.name, op.infers_results);
        }
        source += "}\n";
    }
    source += &format!("{LINTS}\nmod enums {{\n{}}}\n", enums.source());
    source += &format!(
        "/// Each op, and whether its builder leaves its result types to MLIR.\n#[cfg(test)]\nconst OPS: &[(&str, bool)] = &[{checks}];\n"
    );
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    for (file, table) in [("operands.rs", operands), ("inputs.rs", inputs)] {
        let entries: String = table.into_values().flatten().collect();
        fs::write(out.join(file), format!("&[\n{entries}]\n"))?;
    }
    Ok(fs::write(out.join("dialects.rs"), source)?)
}

fn read_ops(
    llvm: &Llvm,
    dialect: &str,
    files: &[&str],
    enums: &mut Enums,
) -> Result<BTreeMap<String, model::Op>> {
    let mut ops = BTreeMap::new();
    for file in files {
        let records = records::Records::load(llvm, file)?;
        let belongs = |field| {
            move |record: &records::Record<'_>| {
                record
                    .record(field)
                    .is_some_and(|owner| owner.text("name") == dialect)
            }
        };
        for attribute in records.instances("EnumAttr").filter(belongs("dialect")) {
            enums.add(attribute);
        }
        for record in records.instances("Op").filter(belongs("opDialect")) {
            ops.insert(
                record.text("opName").to_owned(),
                model::Op::read(record, dialect, enums),
            );
        }
    }
    if ops.is_empty() {
        return Err(format!("no op of the '{dialect}' dialect is defined in {files:?}").into());
    }
    Ok(ops)
}
