//! The small functions between the host and lowered code, written as LLVM IR.

use std::fmt::Write;
use std::mem::offset_of;

use super::llvm::{Global, LoweredType};
use crate::signatures::comma_separated;
use crate::{ElementType, Layout, Signature, ValueType};
use mlir_runtime::Site;
use mlir_runtime::abi::{RawArgument, names};

pub(crate) fn entry_name(function: &str) -> String {
    format!("mlir_exec_entry.{function}")
}

/// The name of what [`names::CALLBACK`] is told the callback `function` by.
pub(crate) fn callback_symbol(function: &str) -> String {
    format!("mlir_exec.callback.{function}")
}

/// The name that MLIR's own engine gives a function's packed form.
pub(crate) fn packed_name(function: &str) -> String {
    format!("_mlir_{function}")
}

/// Text in quotes, with everything escaped that could end them.
pub(crate) fn quoted(text: impl AsRef<[u8]>) -> String {
    let escape = |byte: u8| match byte {
        b'"' | b'\\' | ..b' ' | 0x7f.. => format!("\\{byte:02X}"),
        _ => char::from(byte).to_string(),
    };
    format!(
        "\"{}\"",
        text.as_ref()
            .iter()
            .copied()
            .map(escape)
            .collect::<String>()
    )
}

fn scalar_type(element: ElementType) -> String {
    match element {
        ElementType::Bool => "i1".into(),
        ElementType::F16 => "half".into(),
        ElementType::BF16 => "bfloat".into(),
        ElementType::F32 => "float".into(),
        ElementType::F64 => "double".into(),
        ElementType::Complex32 => "{ float, float }".into(),
        ElementType::Complex64 => "{ double, double }".into(),
        integer => format!("i{}", 8 * integer.size()),
    }
}

/// The parameters that a value of type `ty` is passed as.
fn expanded_types(ty: &ValueType) -> Vec<String> {
    match ty.shape() {
        _ if !ty.is_array() => vec![scalar_type(ty.element)],
        Some(_) => (0..ty.words())
            .map(|field| if field < 2 { "ptr" } else { "i64" }.into())
            .collect(),
        None => vec!["i64".into(), "ptr".into()],
    }
}

/// The type that a value of type `ty` is returned as.
fn whole_type(ty: &ValueType) -> String {
    match ty.shape().map(<[_]>::len) {
        _ if !ty.is_array() => scalar_type(ty.element),
        Some(0) => "{ ptr, ptr, i64 }".into(),
        Some(rank) => format!("{{ ptr, ptr, i64, [{rank} x i64], [{rank} x i64] }}"),
        None => "{ i64, ptr }".into(),
    }
}

fn parameter_types(signature: &Signature) -> Vec<String> {
    signature
        .parameters
        .iter()
        .flat_map(|parameter| expanded_types(&parameter.ty))
        .collect()
}

fn return_type(signature: &Signature) -> String {
    match signature.results.as_slice() {
        [] => "void".into(),
        [result] => whole_type(result),
        results => format!("{{ {} }}", comma_separated(results.iter().map(whole_type))),
    }
}

fn result_text(result: Option<&LoweredType>) -> String {
    result.map_or("void".into(), LoweredType::to_string)
}

/// Whether `function` is what MLIR's default calling convention makes of `signature`.
pub(crate) fn implements(function: Global<'_>, signature: &Signature) -> bool {
    function.lowered_type().is_some_and(|(parameters, result)| {
        parameters
            .iter()
            .map(LoweredType::to_string)
            .eq(parameter_types(signature))
            && result_text(result.as_ref()) == return_type(signature)
    })
}

/// The positions, from 1, of the pointers through which the elements of ranked arguments are reached.
pub(super) fn data_pointer_positions(signature: &Signature) -> Vec<u32> {
    let (mut positions, mut next) = (Vec::new(), 1);
    for parameter in &signature.parameters {
        if parameter.ty.is_array() && parameter.ty.shape.is_some() {
            positions.push(next + 1);
        }
        next += expanded_types(&parameter.ty).len() as u32;
    }
    positions
}

/// The instructions of a function with one block.
#[derive(Default)]
struct Body {
    text: String,
    values: usize,
}

impl Body {
    fn push(&mut self, instruction: String) {
        self.text += &instruction;
        self.text.push('\n');
    }

    /// Adds an instruction, and gives the name of its result.
    fn value(&mut self, instruction: String) -> String {
        self.values += 1;
        let name = format!("%v{}", self.values);
        self.push(format!("{name} = {instruction}"));
        name
    }

    fn offset(&mut self, base: &str, bytes: impl std::fmt::Display) -> String {
        self.value(format!("getelementptr i8, ptr {base}, i64 {bytes}"))
    }

    fn load(&mut self, ty: &str, base: &str, bytes: usize) -> String {
        let address = self.offset(base, bytes);
        self.value(format!("load {ty}, ptr {address}, align 1"))
    }

    fn store(&mut self, ty: &str, value: &str, base: &str, bytes: usize) {
        // Storing an `i1` leaves the rest of its byte unspecified.
        let (ty, value) = if ty == "i1" {
            ("i8", self.value(format!("zext i1 {value} to i8")))
        } else {
            (ty, value.to_owned())
        };
        let address = self.offset(base, bytes);
        self.push(format!("store {ty} {value}, ptr {address}, align 1"));
    }

    /// Calls `function`, and gives its result if it has one.
    fn call(
        &mut self,
        function: Global<'_>,
        types: &[String],
        values: &[String],
        result: &str,
        attributes: &str,
    ) -> Option<String> {
        let arguments = comma_separated(
            types
                .iter()
                .zip(values)
                .map(|(ty, value)| format!("{ty} {value}")),
        );
        let call = format!(
            "call cc{} {result} @{}({arguments}) {attributes}",
            function.calling_convention(),
            quoted(function.name())
        );
        if result != "void" {
            return Some(self.value(call));
        }
        self.push(call);
        None
    }

    /// The lowered values of the [`RawArgument`] at `base`.
    fn unpack(&mut self, ty: &ValueType, base: &str) -> Vec<String> {
        if !ty.is_array() {
            return vec![self.load(&scalar_type(ty.element), base, 0)];
        }
        let [origin, first, sizes, strides] = [
            offset_of!(RawArgument, origin),
            0,
            8,
            offset_of!(RawArgument, strides),
        ]
        .map(|field| self.load("ptr", base, field));
        let Some(shape) = ty.shape() else {
            let rank = self.load("i64", base, offset_of!(RawArgument, rank));
            let bytes = self.value(format!("mul i64 {rank}, 8"));
            let words = self.value(format!("add i64 {rank}, 2"));
            let descriptor = self.value(format!("alloca [2 x i64], i64 {words}"));
            self.store("ptr", &origin, &descriptor, 0);
            self.store("ptr", &first, &descriptor, 8);
            self.store("i64", "0", &descriptor, 16);
            let mut target = self.offset(&descriptor, 24);
            for source in [sizes, strides] {
                self.push(format!("call void @llvm.memcpy.p0.p0.i64(ptr {target}, ptr {source}, i64 {bytes}, i1 false)"));
                target = self.offset(&target, &bytes);
            }
            return vec![rank, descriptor];
        };
        let sizes: Vec<_> = (shape.iter().enumerate())
            .map(|(axis, size)| {
                size.map_or_else(
                    || self.load("i64", &sizes, 8 * axis),
                    |size| size.to_string(),
                )
            })
            .collect();
        // Strides come from the type where it has them: an array's are arbitrary along a size of 1.
        let mut steps = vec!["1".to_owned(); shape.len()];
        for axis in (0..shape.len()).rev() {
            match &ty.layout {
                Layout::Strided { strides: fixed, .. } => {
                    steps[axis] = fixed[axis].map_or_else(
                        || self.load("i64", &strides, 8 * axis),
                        |stride| stride.to_string(),
                    );
                }
                _ if axis + 1 < shape.len() => {
                    steps[axis] =
                        self.value(format!("mul i64 {}, {}", steps[axis + 1], sizes[axis + 1]))
                }
                _ => {}
            }
        }
        let offset = ty.static_offset();
        let aligned = self.offset(&first, offset.wrapping_mul(-(ty.element.size() as isize)));
        [vec![origin, aligned, offset.to_string()], sizes, steps].concat()
    }
}

/// LLVM IR to be added to a module.
#[derive(Default)]
pub(crate) struct Glue {
    pub text: String,
    declared: std::collections::HashSet<String>,
}

impl Glue {
    fn declare(&mut self, name: &str, parameters: &[String], result: &str) {
        if self.declared.insert(name.to_owned()) {
            let _ = writeln!(
                self.text,
                "declare {result} @{}({})",
                quoted(name),
                parameters.join(", ")
            );
        }
    }

    fn define(&mut self, name: &str, parameters: &str, result: &str, body: &Body) {
        let _ = writeln!(
            self.text,
            "define {result} @{}({parameters}) {{\n{}}}",
            quoted(name),
            body.text
        );
    }

    /// `void entry(const Argument *arguments, uint64_t *results)`, which calls `function`.
    pub fn add_entry(&mut self, function: Global<'_>, name: &str, signature: &Signature) {
        let (types, result, mut body) = (
            parameter_types(signature),
            return_type(signature),
            Body::default(),
        );
        let mut values = Vec::new();
        for (index, parameter) in signature.parameters.iter().enumerate() {
            let base = body.offset("%arguments", index * size_of::<RawArgument>());
            values.extend(body.unpack(&parameter.ty, &base));
        }
        if let Some(all) = body.call(function, &types, &values, &result, "") {
            let mut bytes = 0;
            for (index, ty) in signature.results.iter().enumerate() {
                let value = if signature.results.len() == 1 {
                    all.clone()
                } else {
                    body.value(format!("extractvalue {result} {all}, {index}"))
                };
                body.store(&whole_type(ty), &value, "%results", bytes);
                bytes += 8 * ty.words();
            }
        }
        body.push("ret void".into());
        self.declare(&function.name(), &types, &result);
        self.define(
            &entry_name(name),
            "ptr noalias %arguments, ptr noalias %results",
            "void",
            &body,
        );
    }

    /// `void packed(void **slots)`, where the slots point to the arguments and then to the result.
    pub fn add_packed(
        &mut self,
        function: Global<'_>,
        parameters: &[LoweredType],
        result: Option<&LoweredType>,
    ) {
        let types: Vec<_> = parameters.iter().map(LoweredType::to_string).collect();
        let (result, mut body) = (result_text(result), Body::default());
        let mut load = |(index, ty): (usize, &String)| {
            let slot = body.load("ptr", "%slots", 8 * index);
            body.load(ty, &slot, 0)
        };
        let values: Vec<_> = types.iter().enumerate().map(&mut load).collect();
        if let Some(value) = body.call(function, &types, &values, &result, "noinline") {
            let slot = body.load("ptr", "%slots", 8 * types.len());
            body.store(&result, &value, &slot, 0);
        }
        body.push("ret void".into());
        self.declare(&function.name(), &types, &result);
        self.define(&packed_name(&function.name()), "ptr %slots", "void", &body);
    }

    /// Defines the function that a callback stands for.
    pub fn add_callback(&mut self, symbol: &str, signature: &Signature) {
        let (result, mut body) = (return_type(signature), Body::default());
        let argument_words: usize = signature
            .parameters
            .iter()
            .map(|parameter| parameter.ty.words())
            .sum();
        let result_words: usize = signature.results.iter().map(ValueType::words).sum();
        let [arguments, results] = [argument_words, result_words]
            .map(|words| body.value(format!("alloca [{words} x i64]")));
        body.store(
            &format!("[{argument_words} x i64]"),
            "zeroinitializer",
            &arguments,
            0,
        );
        let (mut parameters, mut bytes) = (Vec::new(), 0);
        for parameter in &signature.parameters {
            for (field, ty) in expanded_types(&parameter.ty).iter().enumerate() {
                let name = format!("%p{}", parameters.len());
                body.store(ty, &name, &arguments, bytes + 8 * field);
                parameters.push(format!("{ty} {name}"));
            }
            bytes += 8 * parameter.ty.words();
        }
        let callback = quoted(callback_symbol(&signature.name));
        let _ = writeln!(self.text, "@{callback} = external global i8");
        body.push(format!(
            "call void @{}(ptr @{callback}, ptr {arguments}, ptr {results})",
            names::CALLBACK
        ));
        let (mut all, mut bytes) = (if result == "void" { "" } else { "poison" }.to_owned(), 0);
        for (index, ty) in signature.results.iter().enumerate() {
            let value = body.load(&whole_type(ty), &results, bytes);
            all = if signature.results.len() == 1 {
                value
            } else {
                body.value(format!(
                    "insertvalue {result} {all}, {} {value}, {index}",
                    whole_type(ty)
                ))
            };
            bytes += 8 * ty.words();
        }
        body.push(format!("ret {result} {all}"));
        self.declare(
            names::CALLBACK,
            &["ptr".into(), "ptr".into(), "ptr".into()],
            "void",
        );
        self.define(symbol, &parameters.join(", "), &result, &body);
    }

    /// Stands in for the runtime in an object file: a failed check prints its message and aborts.
    pub fn add_standalone_checks(&mut self, sites: &[Site]) {
        let mut messages = Vec::new();
        for (index, site) in sites.iter().enumerate() {
            let message = site.message(["?", "?"]) + "\0";
            let _ = writeln!(
                self.text,
                "@message.{index} = private constant [{} x i8] c{}",
                message.len(),
                quoted(&message)
            );
            messages.push(format!("ptr @message.{index}"));
        }
        let _ = writeln!(
            self.text,
            "@messages = private constant [{} x ptr] [{}]",
            sites.len(),
            messages.join(", ")
        );
        self.declare("puts", &["ptr".into()], "i32");
        self.declare("fflush", &["ptr".into()], "i32");
        self.declare("abort", &[], "void");
        let mut body = Body::default();
        body.push("br i1 %ok, label %done, label %failed\ndone:\nret void\nfailed:".into());
        let slot = body.value("getelementptr ptr, ptr @messages, i64 %site".into());
        let message = body.load("ptr", &slot, 0);
        body.value(format!("call i32 @puts(ptr {message})"));
        body.value("call i32 @fflush(ptr null)".into());
        body.push("call void @abort()\nunreachable".into());
        self.define(names::REQUIRE, "i1 %ok, i64 %site, i64, i64", "void", &body);
        self.define(
            names::AT,
            "i64",
            "void",
            &Body {
                text: "ret void\n".into(),
                values: 0,
            },
        );
    }

    /// Stands in for the thread pool in an object file.
    pub fn add_serial_loop(&mut self) {
        let mut body = Body::default();
        body.push("%some = icmp sgt i64 %count, 0\nbr i1 %some, label %run, label %done".into());
        body.push("run:\ncall void %task(ptr %captures, i64 0, i64 %count)\nbr label %done\ndone:\nret void".into());
        self.define(
            names::PARALLEL,
            "ptr %task, ptr %captures, i64 %count, i64",
            "void",
            &body,
        );
    }
}
