//! Runs `mlir-tblgen` for each module of `mlir.dialects`, into `OUT_DIR/dialects`.

use crate::Result;
use std::{fmt::Write, fs, path::Path, process::Command};

/// One line a module: see the file's own header.
const TABLE: &str = include_str!("dialects.txt");
const PUBLIC_MODULES: &str = "python/mlir/dialects";

struct Module<'a> {
    /// The public module's path below `mlir/dialects`, without `.py`.
    public: &'a str,
    /// The dialect's namespace, or the name of the transform extension.
    name: &'a str,
    sources: Vec<&'a str>,
}

pub fn generate(prefix: &Path, out: &Path) -> Result<()> {
    let folder = out.join("dialects");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    for line in TABLE.lines().filter(|line| !line.starts_with('#')) {
        let mut words = line.split_whitespace();
        let (Some(public), Some(name)) = (words.next(), words.next()) else {
            continue;
        };
        let sources = words.collect();
        Module {
            public,
            name,
            sources,
        }
        .generate(prefix, out, &folder)?;
    }
    Ok(())
}

impl Module<'_> {
    fn generate(&self, prefix: &Path, out: &Path, folder: &Path) -> Result<()> {
        let mut includes = String::new();
        for source in &self.sources {
            writeln!(includes, "include \"mlir/{source}.td\"")?;
        }
        let input = out.join("input.td");
        fs::write(&input, includes)?;

        let mut public = read_module(self.public)?;
        if self.name == "linalg" {
            public += &read_module("linalg/opdsl/ops/core_named_ops")?;
        }

        let is_extension =
            self.public.starts_with("transform/") && self.public != "transform/__init__";
        let mut flags = vec!["-gen-python-op-bindings".to_owned()];
        if is_extension {
            flags.push("-bind-dialect=transform".to_owned());
            flags.push(format!("-dialect-extension={}", self.name));
        } else {
            flags.push(format!("-bind-dialect={}", self.name));
        }
        let ops = tblgen(prefix, &input, &flags)?;
        fs::write(
            folder.join(format!("_{}_ops_gen.py", self.name)),
            with_exports(with_shortcuts(ops), &public),
        )?;

        let enums_module = format!("_{}_enum_gen", self.name);
        if public.contains(&enums_module) {
            let enums = tblgen(prefix, &input, &["-gen-python-enum-bindings".to_owned()])?;
            // Dialects that include the same .td file each register its builders.
            let enums = enums.replace(
                "from ..ir import register_attribute_builder",
                "from ._ods_common import register_enum_builder as register_attribute_builder",
            );
            fs::write(
                folder.join(format!("{enums_module}.py")),
                with_exports(enums, &public),
            )?;
        }
        Ok(())
    }
}

fn read_module(name: &str) -> Result<String> {
    let path = format!("{PUBLIC_MODULES}/{name}.py");
    println!("cargo::rerun-if-changed={path}");
    Ok(fs::read_to_string(&path).map_err(|e| format!("{path}: {e}"))?)
}

fn tblgen(prefix: &Path, input: &Path, flags: &[String]) -> Result<String> {
    let program = prefix.join("bin/mlir-tblgen");
    let output = Command::new(&program)
        .args(flags)
        .arg("-I")
        .arg(prefix.join("include"))
        .arg(input)
        .output()
        .map_err(|e| format!("cannot run {}: {e}", program.display()))?;
    if !output.status.success() {
        let reason = String::from_utf8_lossy(&output.stderr);
        return Err(format!("mlir-tblgen {} failed: {reason}", flags.join(" ")).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// Spares the commonest lines their keyword matching and their temporary lists. A line that a later
/// `mlir-tblgen` words differently stays as it is, and still works.
fn with_shortcuts(mut generated: String) -> String {
    generated = generated.replace(
        "attributes=attributes, results=results, operands=operands, successors=_ods_successors, \
         regions=regions, loc=loc, ip=ip)",
        "results, operands, attributes, _ods_successors, regions, loc, ip)",
    );
    for (list, method) in [("results", "_result"), ("operands", "_operand")] {
        for index in 0..4 {
            generated = generated.replace(
                &format!("self.operation.{list}[{index}]"),
                &format!("self.{method}({index})"),
            );
        }
    }
    generated
        .replace("    _ods_context = _ods_get_default_loc_context(loc)\n", "")
        .replace("=_ods_context", "=_ods_get_default_loc_context(loc)")
        .replace(
            "super().__init__(self.OPERATION_NAME",
            "_ods_ir.OpView.__init__(self, self.OPERATION_NAME",
        )
        .split_inclusive("\n@_ods_cext.register_operation(")
        .map(with_direct_result)
        .collect()
}

/// For the class and the builder of an op with one result. The builder runs `__init__` itself,
/// because calling the class would put the arguments into a dictionary twice.
fn with_direct_result(op: &str) -> String {
    const GETTER: &str = "  @builtins.property\n  def result(self) -> ";
    let direct_builder = || {
        let (before, call) = op.rsplit_once("\n  return ")?;
        let (call, after) = call.split_once('\n')?;
        let (class, arguments) = call.strip_suffix(".result")?.split_once('(')?;
        Some(format!(
            "{before}\n  _ods_op = _ods_ir.OpView.__new__({class})\n  {class}.__init__(_ods_op, {arguments}\n  return _ods_op.result\n{after}"
        ))
    };
    let Some(op) = direct_builder() else {
        return op.to_owned();
    };
    let native_getter = || {
        let (before, rest) = op.split_once(GETTER)?;
        let after = rest
            .split_once('\n')?
            .1
            .strip_prefix("    return self._result(0)\n")?;
        Some(format!("{before}  result = _ods_ir.OpView.result\n{after}"))
    };
    native_getter().unwrap_or(op)
}

/// Adds an `__all__` without the names that the public module defines itself, so that type
/// checkers see one definition of each.
fn with_exports(generated: String, public: &str) -> String {
    let replaced: Vec<&str> = public
        .lines()
        .filter_map(|line| definition(line).or_else(|| Some(line.split_once(" = ")?.0)))
        .collect();
    // Every other piece is a docstring, where an example may look like a definition.
    let mut names: Vec<String> = generated
        .split("\"\"\"")
        .step_by(2)
        .flat_map(str::lines)
        .filter_map(definition)
        .filter(|name| !name.starts_with('_') && !replaced.contains(name))
        .map(|name| format!("\"{name}\""))
        .collect();
    names.sort();
    names.dedup();
    let names = names.join(", ");
    format!("# mypy: ignore-errors\n{generated}\n__all__ = [{names}]\n")
}

/// The name of the top-level class or function that starts on this line.
fn definition(line: &str) -> Option<&str> {
    let rest = line
        .strip_prefix("class ")
        .or_else(|| line.strip_prefix("def "))?;
    rest.split(['(', ':']).next()
}
