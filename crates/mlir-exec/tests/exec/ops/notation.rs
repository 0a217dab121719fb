//! A short notation for programs. An entry goes on over the indented lines that follow it.
//!
//! | Entry | Meaning |
//! |---|---|
//! | `OPS => 1 2.5` | The first result of the last op has these elements |
//! | `OPS => interpreted` | It has those that the reference interpreter gives |
//! | `OPS => error WORDS` | Compiling or calling fails with these words |
//! | `SYMBOLS ;; OPS => ...` | The module also has these symbols |
//! | `let x = VALUE : TYPE` | `%x` is this, and the compiler cannot fold it. A memref is a fresh one |
//! | `const x = OP` | `%x` is the result of this op, whose text ends with its type |
//! | `alias TEXT` | Each program starts with this text |
//! | `no NAMES: REASON` | These ops have no program |
//!
//! `%f2x3` is a `tensor<2x3xf32>` of 1, 2, 3 and so on, and `!f2x3` is its type. `i` stands for
//! `i32`, and `b` for `i8`. `@(x y)` is short for `(%x, %y : X, Y)`, and `$(x y) ATTRIBUTES ->` for
//! `%x, %y ATTRIBUTES : (X, Y) ->`.

use std::collections::{BTreeMap, BTreeSet};

use mlir_core::{Context, TypeKind};

pub enum Expected {
    Numbers(Vec<f64>),
    Interpreted,
    Error(String),
}

pub struct Case {
    pub text: String,
    pub expected: Expected,
    symbols: String,
    body: String,
}

fn entries(file: &str) -> Vec<String> {
    let joined = file.replace("\n ", "\r");
    let lines = joined
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("//"));
    lines.map(|line| line.replace('\r', "\n ")).collect()
}

pub fn excused(file: &str) -> impl Iterator<Item = &str> {
    let lists = file
        .lines()
        .filter_map(|line| line.strip_prefix("no ")?.split_once(": "));
    lists.flat_map(|(names, _)| names.split(' '))
}

/// The value of a name such as `f2x3`.
fn counting(name: &str) -> Option<String> {
    let (letter, shape) = name.split_at_checked(1)?;
    let (_, element, point) = [("f", "f32", ".0"), ("i", "i32", ""), ("b", "i8", "")]
        .into_iter()
        .find(|kind| kind.0 == letter)?;
    let sizes: Vec<usize> = shape
        .split('x')
        .map(|size| size.parse().ok())
        .collect::<Option<_>>()?;
    let mut items: Vec<_> = (1..=sizes.iter().product::<usize>())
        .map(|number| format!("{number}{point}"))
        .collect();
    for &size in sizes.iter().rev() {
        items = items
            .chunks(size)
            .map(|row| format!("[{}]", row.join(", ")))
            .collect();
    }
    Some(format!("dense<{}> : tensor<{shape}x{element}>", items[0]))
}

/// The definitions of one file, each with whether it is a `const`.
#[derive(Default)]
struct Names<'a>(BTreeMap<&'a str, (&'a str, bool)>);

impl Names<'_> {
    fn value(&self, name: &str) -> Option<(String, bool)> {
        (self
            .0
            .get(name)
            .map(|&(text, is_op)| (text.to_owned(), is_op)))
        .or_else(|| Some((counting(name)?, false)))
    }

    fn ty(&self, name: &str) -> String {
        let (text, _) = self
            .value(name)
            .unwrap_or_else(|| panic!("%{name} is not defined"));
        let last = text.rsplit_once(" -> ").or(text.rsplit_once(" : "));
        last.unwrap().1.to_owned()
    }

    fn expand_lists(&self, mut text: String) -> String {
        while let Some(start) = text.find("@(").or(text.find("$(")) {
            let (list, rest) = text[start + 2..].split_once(')').unwrap();
            let each = |show: &dyn Fn(&str) -> String| {
                list.split(' ').map(show).collect::<Vec<_>>().join(", ")
            };
            let (values, types) = (
                each(&|name| format!("%{name}")),
                each(&|name| self.ty(name)),
            );
            text = match &text[start..=start] {
                "@" => format!("{}({values} : {types}){rest}", &text[..start]),
                _ => format!(
                    "{}{values}{}",
                    &text[..start],
                    rest.replacen(" ->", &format!(" : ({types}) ->"), 1)
                ),
            };
        }
        text
    }

    /// The ops that define `%name`, and the function that they call.
    fn define(&self, name: &str) -> Option<(String, String)> {
        let ((value, is_op), ty) = (self.value(name)?, self.ty(name));
        if is_op {
            return Some((format!("%{name} = {value}\n"), String::new()));
        }
        let ops = match ty.split('<').next() {
            Some("memref") => format!(
                "%t = arith.constant {}\n%v = memref.alloc() : {ty}
                bufferization.materialize_in_destination %t in writable %v : ({}, {ty}) -> ()",
                value.replace("memref", "tensor"),
                ty.replace("memref", "tensor")
            ),
            Some("complex") => format!("%v = complex.constant {value}"),
            _ => format!("%v = arith.constant {value}"),
        };
        Some((
            format!("%{name} = func.call @make_{name}() : () -> {ty}\n"),
            format!(
                "func.func private @make_{name}() -> {ty} attributes {{no_inline}} {{\n{ops}\nreturn %v : {ty}\n}}\n"
            ),
        ))
    }
}

fn words_after(mark: char, text: &str) -> BTreeSet<&str> {
    let words = text.split(mark).skip(1);
    words
        .filter_map(|rest| {
            rest.split(|c: char| !c.is_alphanumeric() && c != '_')
                .next()
        })
        .collect()
}

pub fn cases(file: &str) -> Vec<Case> {
    let (entries, mut names, mut aliases, mut cases) =
        (entries(file), Names::default(), String::new(), Vec::new());
    for entry in &entries {
        match entry.split_once(' ').unwrap() {
            ("no", _) => {}
            ("alias", text) => aliases += &format!("{text}\n"),
            (kind @ ("let" | "const"), rest) => {
                let (name, value) = rest.split_once(" = ").unwrap();
                names.0.insert(name, (value, kind == "const"));
            }
            _ => {
                let (program, expected) = entry
                    .rsplit_once("=> ")
                    .unwrap_or_else(|| panic!("{entry}"));
                let program = names.expand_lists(program.to_owned());
                let (own, body) = program.split_once(";;").unwrap_or(("", &program));
                let (values, functions): (String, String) = words_after('%', body)
                    .into_iter()
                    .filter_map(|name| names.define(name))
                    .unzip();
                let types = words_after('!', &program)
                    .into_iter()
                    .filter(|name| counting(name).is_some());
                let types: String = types
                    .map(|name| format!("!{name} = {}\n", names.ty(name)))
                    .collect();
                let expected = match expected.strip_prefix("error ") {
                    Some(words) => Expected::Error(words.to_owned()),
                    None if expected == "interpreted" => Expected::Interpreted,
                    None => Expected::Numbers(
                        expected
                            .split_whitespace()
                            .map(|number| number.parse().unwrap())
                            .collect(),
                    ),
                };
                let symbols = format!("{aliases}{types}{own}\n{functions}");
                cases.push(Case {
                    text: entry.clone(),
                    expected,
                    symbols,
                    body: values + body,
                });
            }
        }
    }
    cases
}

impl Case {
    /// A module whose function `@f` returns the value, or a tensor for a vector.
    pub fn source(&self, ctx: &mut Context) -> mlir_core::Result<String> {
        let text = format!(
            "{}func.func @f() {{\n{}\nreturn\n}}",
            self.symbols, self.body
        );
        let module = ctx.parse_module(text)?;
        let function = ctx.op(module)?.lookup_symbol("f").unwrap();
        let end = function.children().last().unwrap();
        let value = end
            .previous()
            .map_or_else(|| end.block().unwrap().argument(0), |last| last.result(0))?;
        let (function, end, mut value, mut ty) = (function.id(), end.id(), value.id(), value.ty());
        if let TypeKind::Vector { shape, element, .. } = ty.kind(ctx)? {
            let (vector, zeros) = (ty.to_text(ctx)?, vec!["%zero"; shape.len()].join(", "));
            ty = mlir_core::Type::tensor(ctx, &shape, element)?;
            let tensor = ty.to_text(ctx)?;
            let store = ctx.parse_op(format!(
                "func.func @store(%v: {vector}) {{
                  %zero = arith.constant 0 : index
                  %empty = tensor.empty() : {tensor}
                  %full = vector.transfer_write %v, %empty[{zeros}] : {vector}, {tensor}
                  return
                }}"
            ))?;
            let body = ctx.op(store)?.body()?;
            let (block, last) = (body.id(), body.last_op().unwrap());
            let (last, full) = (last.id(), last.previous().unwrap().result(0)?.id());
            ctx.erase(last)?;
            ctx.inline_block(block, mlir_core::InsertionPoint::Before(end), &[value])?;
            value = full;
        }
        ctx.set_operands(end, &[value])?;
        let signature = mlir_core::Type::function(ctx, &[], &[ty])?;
        ctx.set_attribute(
            function,
            "function_type",
            mlir_core::Attribute::of_type(ctx, signature)?,
        )?;
        ctx.op(module)?.to_text(&mlir_core::PrintOptions::default())
    }
}
