//! TableGen's records, as `llvm-tblgen --dump-json` gives them.

use crate::{Result, llvm::Llvm};
use serde_json::Value;
use std::process::Command;

pub struct Records(Value);

#[derive(Clone, Copy)]
pub struct Record<'r> {
    all: &'r Records,
    fields: &'r Value,
}

impl Records {
    pub fn load(llvm: &Llvm, file: &str) -> Result<Self> {
        let path = llvm.include.join("mlir/Dialect").join(format!("{file}.td"));
        let output = Command::new(llvm.bin.join("llvm-tblgen"))
            .arg("--dump-json")
            .arg("-I")
            .arg(&llvm.include)
            .arg("-I")
            .arg(path.with_file_name(""))
            .arg(&path)
            .output();
        let output = output.map_err(|error| {
            format!(
                "cannot run llvm-tblgen from {}: {error}",
                llvm.bin.display()
            )
        })?;
        if !output.status.success() {
            return Err(format!(
                "llvm-tblgen failed on {}: {}",
                path.display(),
                String::from_utf8_lossy(&output.stderr)
            )
            .into());
        }
        Ok(Self(serde_json::from_slice(&output.stdout)?))
    }

    pub fn instances(&self, class: &str) -> impl Iterator<Item = Record<'_>> {
        let names = self.0["!instanceof"][class]
            .as_array()
            .into_iter()
            .flatten();
        names.filter_map(|name| self.named(name))
    }

    fn named(&self, name: &Value) -> Option<Record<'_>> {
        Some(Record {
            all: self,
            fields: self.0.get(name.as_str()?)?,
        })
    }
}

impl<'r> Record<'r> {
    pub fn is(self, class: &str) -> bool {
        self.fields["!superclasses"]
            .as_array()
            .is_some_and(|classes| classes.iter().any(|name| name == class))
    }

    /// Whether the files that this record came from define one of that name.
    pub fn sees(self, name: &str) -> bool {
        self.all.0.get(name).is_some()
    }

    pub fn text(self, field: &str) -> &'r str {
        self.fields[field].as_str().unwrap_or_default()
    }

    pub fn texts(self, field: &str) -> Vec<&'r str> {
        self.fields[field]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect()
    }

    pub fn number(self, field: &str) -> i64 {
        self.fields[field].as_i64().unwrap_or_default()
    }

    pub fn record(self, field: &str) -> Option<Self> {
        self.all.named(&self.fields[field]["def"])
    }

    pub fn records(self, field: &str) -> impl Iterator<Item = Self> + use<'r> {
        self.fields[field]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(move |item| self.all.named(&item["def"]))
    }

    /// The named constraints of a field such as `(ins I32:$lhs, I32:$rhs)`.
    pub fn dag(self, field: &str) -> impl Iterator<Item = (&'r str, Self)> + use<'r> {
        self.fields[field]["args"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(move |pair| {
                let record = self.all.named(&pair[0]["def"])?;
                let constraint = if record.is("OpVariable") {
                    record.record("constraint")?
                } else {
                    record
                };
                Some((pair[1].as_str().unwrap_or_default(), constraint))
            })
    }

    /// One line that is safe in a doc comment.
    pub fn summary(self) -> String {
        let words: Vec<_> = self.text("summary").split_whitespace().collect();
        words
            .join(" ")
            .replace('[', "\\[")
            .replace(']', "\\]")
            .replace('<', "\\<")
    }
}
