//! Draws the body of an operation.

use std::fmt::Write;

use fastrand::Rng;
use mlir_exec::ElementType as E;

use super::{MOST_ITERATIONS, Program, is_complex, is_int, name, pick};

/// The text of a body, with each value's name and bound.
struct Body<'a> {
    rng: &'a mut Rng,
    element: E,
    /// The largest whole number that is sure to be exact.
    exact: f64,
    strict: bool,
    text: String,
}

type Term = (String, f64);

impl Body<'_> {
    fn line(&mut self, text: String, bound: f64) -> Term {
        let name = format!("%t{}", self.text.len());
        _ = writeln!(self.text, "    {name} = {text}");
        (name, bound)
    }

    fn operation(&self, kind: &str) -> String {
        match kind {
            _ if is_complex(self.element) => format!(
                "complex.{}",
                if kind.starts_with("m") && kind != "mul" {
                    "add"
                } else {
                    kind
                }
            ),
            "max" | "min" if is_int(self.element) => format!("arith.{kind}si"),
            "max" | "min" => format!("arith.{kind}imumf"),
            _ => format!(
                "arith.{kind}{}",
                if is_int(self.element) { "i" } else { "f" }
            ),
        }
    }

    fn binary(&mut self, kind: &str, a: &Term, b: &Term) -> Term {
        let bound = if kind == "mul" {
            2.0 * a.1 * b.1
        } else {
            a.1 + b.1
        };
        if bound > self.exact {
            return a.clone();
        }
        self.line(
            format!(
                "{} {}, {} : {}",
                self.operation(kind),
                a.0,
                b.0,
                name(self.element)
            ),
            bound,
        )
    }

    fn choose_greater(&mut self, a: &Term, b: &Term) -> Term {
        let (ty, compare) = (
            name(self.element),
            if is_int(self.element) {
                "cmpi sgt"
            } else {
                "cmpf ogt"
            },
        );
        let test = self.line(format!("arith.{compare}, {}, {} : {ty}", a.0, b.0), 1.0);
        self.line(
            format!("arith.select {}, {}, {} : {ty}", test.0, a.0, b.0),
            a.1.max(b.1),
        )
    }

    fn mix(&mut self, a: &Term, b: &Term) -> Term {
        let (ty, real) = (name(self.element), !is_complex(self.element));
        match self.rng.usize(..12) {
            0 if real => self.choose_greater(a, b),
            1 if self.element != E::Bool && is_int(self.element) => {
                let one = self.line(format!("arith.constant 1 : {ty}"), 1.0);
                let divisor = self.line(format!("arith.maxsi {}, {} : {ty}", b.0, one.0), b.1);
                let kind = pick(self.rng, &["divsi", "remui", "floordivsi", "xori", "minui"]);
                self.line(format!("arith.{kind} {}, {} : {ty}", a.0, divisor.0), a.1)
            }
            1..=3 if self.strict && !is_int(self.element) => {
                let function = if real {
                    pick(
                        self.rng,
                        &[
                            "math.exp",
                            "math.tanh",
                            "math.sqrt",
                            "math.rsqrt",
                            "math.floor",
                            "math.sin",
                        ],
                    )
                } else {
                    "complex.conj"
                };
                let changed = self.line(format!("{function} {} : {ty}", a.0), 1.0);
                self.binary("div", &changed, b)
            }
            _ => {
                let kind = pick(
                    self.rng,
                    &["mul", "mul", "mul", "add", "add", "sub", "max", "min"],
                );
                self.binary(kind, a, b)
            }
        }
    }
}

impl Program {
    /// A body and the bound of its result. A reduction sums at most `count` terms.
    pub(super) fn body(
        &self,
        rng: &mut Rng,
        inputs: &[usize],
        output: usize,
        loops: usize,
        count: Option<f64>,
        aliased: bool,
    ) -> (String, f64) {
        let element = self.buffers[output].element;
        let exact = match element {
            _ if self.strict || is_int(element) => f64::INFINITY,
            E::F16 => 2048.0,
            E::BF16 => 256.0,
            _ => 16e6,
        };
        let mut body = Body {
            rng,
            element,
            exact,
            strict: self.strict,
            text: String::new(),
        };
        let (ty, mut terms) = (name(element), Vec::new());
        for (at, buffer) in inputs
            .iter()
            .map(|&number| &self.buffers[number])
            .enumerate()
        {
            let widen = format!(
                "arith.{} %in{at} : {} to {ty}",
                if is_int(element) { "extsi" } else { "extf" },
                name(buffer.element)
            );
            terms.push(if buffer.element == element {
                (format!("%in{at}"), buffer.bound)
            } else {
                body.line(widen, buffer.bound)
            });
        }
        if matches!(element, E::F32 | E::F64 | E::I32) && loops > 0 && body.rng.usize(..8) == 0 {
            let dim = body.rng.usize(..loops);
            let position = body.line(format!("linalg.index {dim} : index"), 0.0);
            let integer = body.line(
                format!("arith.index_cast {} : index to i32", position.0),
                MOST_ITERATIONS as f64,
            );
            terms.push(if is_int(element) {
                integer
            } else {
                body.line(
                    format!("arith.sitofp {} : i32 to {ty}", integer.0),
                    integer.1,
                )
            });
        }
        let mut value = terms[0].clone();
        for term in &terms[1..] {
            value = body.mix(&value, term);
        }
        if body.rng.usize(..4) == 0 {
            let again = &terms[body.rng.usize(..terms.len())];
            value = body.mix(again, &value);
        }
        if let Some(count) = count {
            let old = ("%old".to_owned(), self.buffers[output].bound);
            let total = old.1 + count * value.1;
            value = match body.rng.usize(..8) {
                // An output that feeds itself grows without bound.
                _ if is_complex(element) && (aliased || total > exact) => value,
                0 if !is_complex(element) => body.choose_greater(&value, &old),
                draw if !is_complex(element) && (draw == 1 || aliased || total > exact) => body
                    .line(
                        format!("{} %old, {} : {ty}", body.operation("max"), value.0),
                        old.1.max(value.1),
                    ),
                draw => body.line(
                    format!(
                        "{} %old, {} : {ty}",
                        body.operation(if draw == 2 { "sub" } else { "add" }),
                        value.0
                    ),
                    total,
                ),
            };
            if aliased && !self.strict {
                value = terms[0].clone();
            }
        }
        (
            format!("{}    linalg.yield {} : {ty}\n", body.text, value.0),
            value.1,
        )
    }
}
