//! A compiler for a small expression language: it builds IR with mlir-core, and runs it with mlir-exec.
//!
//! `cargo run -p mlir-exec --example expression -- "sqrt(x * x + 1) - 2 * x"` tabulates an expression in `x`.

#![forbid(unsafe_code)]

use mlir_core::dialects::{arith, func, linalg, math};
use mlir_core::{
    AffineMap, Builder, Context, Error, InsertionPoint, Location, OpId, Result, Type, ValueId,
};
use mlir_exec::Compiler;
use ndarray::{Array1, array};

/// A recursive-descent parser that emits each op as it recognizes it.
struct Parser<'s> {
    source: &'s str,
    rest: &'s str,
    x: ValueId,
}

impl<'s> Parser<'s> {
    fn take(&mut self, wanted: fn(char) -> bool) -> &'s str {
        let rest = self.rest.trim_start();
        let token;
        (token, self.rest) = rest.split_at(rest.find(|c| !wanted(c)).unwrap_or(rest.len()));
        token
    }

    fn eat(&mut self, symbol: char) -> bool {
        let rest = self.rest.trim_start().strip_prefix(symbol);
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    fn expected(&self, what: &str) -> Error {
        Error::callback(format!(
            "expected {what} after {:?}",
            &self.source[..self.source.len() - self.rest.len()]
        ))
    }

    fn sum(&mut self, b: &mut Builder<'_>) -> Result<ValueId> {
        let mut value = self.product(b)?;
        while let Some(symbol) = ['+', '-'].into_iter().find(|&symbol| self.eat(symbol)) {
            let term = self.product(b)?;
            value = if symbol == '+' {
                arith::addf(b, value, term)?
            } else {
                arith::subf(b, value, term)?
            };
        }
        Ok(value)
    }

    fn product(&mut self, b: &mut Builder<'_>) -> Result<ValueId> {
        let mut value = self.atom(b)?;
        while let Some(symbol) = ['*', '/'].into_iter().find(|&symbol| self.eat(symbol)) {
            let factor = self.atom(b)?;
            value = if symbol == '*' {
                arith::mulf(b, value, factor)?
            } else {
                arith::divf(b, value, factor)?
            };
        }
        Ok(value)
    }

    fn atom(&mut self, b: &mut Builder<'_>) -> Result<ValueId> {
        if self.eat('-') {
            return self.atom(b).and_then(|value| arith::negf(b, value));
        }
        if self.eat('(') {
            let value = self.sum(b)?;
            return if self.eat(')') {
                Ok(value)
            } else {
                Err(self.expected("')'"))
            };
        }
        match self.take(|c| c.is_ascii_alphanumeric() || c == '.') {
            "x" => Ok(self.x),
            "sqrt" => self.atom(b).and_then(|value| math::sqrt(b, value)),
            "exp" => self.atom(b).and_then(|value| math::exp(b, value)),
            word => {
                let (number, f64) = (
                    word.parse()
                        .map_err(|_| self.expected("a number, x, sqrt or exp"))?,
                    Type::f64(b),
                );
                arith::constant_float(b, f64, number)
            }
        }
    }
}

/// Builds `func.func @evaluate(%xs: memref<?xf64>, %ys: memref<?xf64>)`.
fn build(ctx: &mut Context, source: &str) -> Result<OpId> {
    let (array, each) = (
        Type::memref(ctx, &[Type::DYNAMIC], Type::f64(ctx))?,
        AffineMap::identity(ctx, 1)?,
    );
    let location = Location::name(ctx, source, None)?;
    let mut b = Builder::new(ctx, InsertionPoint::Detached);
    b.set_location(location);
    func::func(&mut b, "evaluate", &[array, array], &[], |b, arrays| {
        linalg::generic(
            b,
            &arrays[..1],
            &arrays[1..],
            &[each, each],
            &[linalg::IteratorType::Parallel],
            |b, elements| {
                let mut parser = Parser {
                    source,
                    rest: source,
                    x: elements[0],
                };
                let value = parser.sum(b)?;
                if parser.rest.trim().is_empty() {
                    Ok(vec![value])
                } else {
                    Err(parser.expected("an operator"))
                }
            },
        )?;
        Ok(Vec::new())
    })
}

fn evaluate(source: &str, xs: &Array1<f64>) -> Result<Array1<f64>, Box<dyn std::error::Error>> {
    let mut ctx = Context::new();
    let function = build(&mut ctx, source)?;
    let program = Compiler::new().compile_safe(ctx.op(function)?)?;
    let mut ys = Array1::zeros(xs.len());
    program.kernel("evaluate")?.call((xs, &mut ys))?;
    Ok(ys)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let source = std::env::args()
        .nth(1)
        .unwrap_or_else(|| "sqrt(x * x + 1) - 2 * x".into());
    let xs = array![0.0, 0.5, 1.0, 2.0];
    for (x, y) in xs.iter().zip(&evaluate(&source, &xs)?) {
        println!("{x}\t{y}");
    }
    Ok(())
}

#[test]
fn expressions_compute_what_they_say() {
    assert_eq!(
        evaluate("sqrt(x * x + 16) - 6 / -(x - 1)", &array![0.0, 3.0]).unwrap(),
        array![-2.0, 8.0]
    );
    assert!(
        evaluate("x + (1", &array![])
            .unwrap_err()
            .to_string()
            .contains("expected ')'")
    );
}
