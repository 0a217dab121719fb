//! The data and the small functions between a library's code, its runtime and its caller.

use std::fmt::Write;

use mlir_runtime::library::{DataType, Manifest, Slot};

use super::{Name, Runtime};
use crate::codegen::Piece;
use crate::engine::{Effort, Machine, Unit, entry_name, quoted};
use crate::signatures::comma_separated;
use crate::{Result, Signature, Target, ValueType};

pub(super) struct Glue {
    pub manifest: Manifest,
    pub pieces: Vec<Piece>,
    /// The functions that run the global constructors and destructors, if there are any.
    pub structors: [Option<&'static str>; 2],
}

impl Glue {
    /// With a `runtime`, the object also has the C functions.
    pub fn compile(
        &self,
        name: &Name,
        target: &Target,
        runtime: Option<&Runtime>,
    ) -> Result<Vec<u8>> {
        let mut text = self.tables(name);
        if let Some(runtime) = runtime {
            text += &self.c_functions(name, runtime);
        }
        // This code runs before the processor has been checked.
        let machine = || Machine::new(&target.oldest()?, Effort::Launches, true);
        let mut unit = Unit::read(text.as_bytes(), machine()?)?;
        machine()?.adopt(&mut unit.module)?;
        unit.into_object()
    }

    /// Defines what the code refers to, and the record that `mlir_runtime::library::Library` reads.
    fn tables(&self, name: &Name) -> String {
        let (mut text, hidden) = (String::new(), |symbol: &str| quoted(name.hidden(symbol)));
        let imports = &self.manifest.imports;
        for (index, import) in imports.iter().enumerate() {
            _ = writeln!(
                text,
                "define hidden void @{}(...) \"thunk\" {{
                   %target = load ptr, ptr getelementptr (ptr, ptr @.imports, i64 {index})
                   musttail call void (...) %target(...)
                   ret void
                 }}",
                hidden(import)
            );
        }
        let mut address = |symbol: &str| {
            _ = writeln!(text, "declare hidden void @{}()", hidden(symbol));
            format!("ptr @{}", hidden(symbol))
        };
        let deferred: String = (self.pieces.iter())
            .map(|piece| {
                let (symbol, function) =
                    (hidden(&piece.deferred_symbol()), address(&piece.symbol()));
                format!("@{symbol} = hidden global [2 x ptr] [{function}, ptr null]\n")
            })
            .collect();
        let functions = &self.manifest.functions;
        let entries = comma_separated(
            functions
                .iter()
                .map(|function| address(&entry_name(function.name()))),
        );
        let [construct, destroy] = self
            .structors
            .map(|symbol| symbol.map_or("ptr null".into(), &mut address));
        let manifest = self.manifest.to_bytes();
        format!(
            "{text}{deferred}
             @.manifest = private constant [{bytes} x i8] c{}
             @.imports = private global [{} x ptr] zeroinitializer
             @.entries = private constant [{} x ptr] [{entries}]
             @{} = hidden global {{ ptr, i64, ptr, ptr, ptr, ptr, ptr }}
               {{ ptr @.manifest, i64 {bytes}, ptr @.imports, ptr @.entries, {construct}, {destroy}, ptr null }}\n",
            quoted(&manifest),
            imports.len(),
            functions.len(),
            quoted(name.record()),
            bytes = manifest.len(),
        )
    }

    fn c_functions(&self, name: &Name, runtime: &Runtime) -> String {
        let [record, call, last_error] =
            [&name.record(), &runtime.call, &runtime.last_error].map(quoted);
        let mut text = format!(
            "declare hidden i32 @{call}(ptr, i64, ptr)
             declare hidden ptr @{last_error}(ptr)
             define ptr @{}() {{
               %message = tail call ptr @{last_error}(ptr @{record})
               ret ptr %message
             }}\n",
            name.last_error()
        );
        for (index, function) in self.manifest.functions.iter().enumerate() {
            let (parameters, slots) = fill_slots(function);
            _ = writeln!(
                text,
                "define i32 @{}({parameters}) uwtable {{
                   {slots}
                   %status = call i32 @{call}(ptr @{record}, i64 {index}, ptr %slots)
                   ret i32 %status
                 }}",
                name.exported(function.name())
            );
        }
        text
    }
}

/// The C parameters that a value is passed as: the type of each, and its place in a [`Slot`].
fn c_parts(ty: &ValueType) -> Vec<(String, usize)> {
    let real = |bits| if bits == 32 { "float" } else { "double" }.to_owned();
    let DataType { code, bits, .. } = DataType::of(ty.element());
    match (code, bits) {
        _ if ty.is_array() => vec![("ptr".into(), 0)],
        (DataType::FLOAT, 32..) => vec![(real(bits), 0)],
        (DataType::COMPLEX, _) => vec![
            (real(bits / 2), 0),
            (real(bits / 2), ty.element().alignment()),
        ],
        _ => vec![(format!("i{bits}"), 0)],
    }
}

/// The parameters of a C function, and the instructions that store them in `%slots`.
fn fill_slots(function: &Signature) -> (String, String) {
    let inputs = function
        .parameters()
        .iter()
        .map(|parameter| c_parts(parameter.ty()));
    let outputs = function.results().iter().map(|_| vec![("ptr".into(), 0)]);
    let all: Vec<_> = inputs.chain(outputs).collect();
    let ty = format!("[{} x [2 x i64]]", all.len());
    let mut text = format!("%slots = alloca {ty}\nstore {ty} zeroinitializer, ptr %slots\n");
    let mut parameters = Vec::new();
    for (index, parts) in all.into_iter().enumerate() {
        for (ty, offset) in parts {
            let at = index * size_of::<Slot>() + offset;
            parameters.push(format!("{ty} %value{at}"));
            _ = writeln!(text, "%place{at} = getelementptr i8, ptr %slots, i64 {at}");
            _ = writeln!(text, "store {ty} %value{at}, ptr %place{at}");
        }
    }
    (parameters.join(", "), text)
}
