//! Functions of `math` that MLIR's lowering computes badly, or not at all.

use mlir_core::{FloatKind, Op, OpSpec, Type, TypeKind};

use crate::Result;
use crate::ir::{Emitter, Expr, Subject, constant};

pub(super) fn applies(op: Op<'_>) -> bool {
    match op.name() {
        // A few multiplications are as accurate as `pow`, and cannot overflow on the way.
        "math.fpowi" => !op
            .operand(1)
            .ok()
            .and_then(constant)
            .is_some_and(|power| (0..=4).contains(&power)),
        name => matches!(name, "math.expm1" | "math.isinf" | "math.isnormal"),
    }
}

pub(super) fn expand(emit: &mut Emitter<'_>, op: &Subject) -> Result<()> {
    let (x, element) = (Expr::from(op.operands[0]), emit.element(op.operands[0])?);
    let TypeKind::Float(kind) = element.kind(emit.ctx)? else {
        return Ok(());
    };
    let result = match op.name.as_str() {
        "math.isinf" => x.abs().eq(f64::INFINITY),
        "math.isnormal" => {
            let class = [("bit", emit.attribute("264 : i32")?)];
            let (operands, results) = ([op.operands[0]], [emit.ty(op.results[0])?]);
            (emit.value(
                OpSpec::new("llvm.intr.is.fpclass")
                    .operands(&operands)
                    .attributes(&class)
                    .results(&results),
            )?)
            .into()
        }
        _ if kind.width() > 64 => return Ok(()),
        // An `f64` holds every exponent that matters, apart from whether it is odd.
        "math.fpowi" => {
            let (power, f64) = (Expr::from(op.operands[1]), Type::f64(emit.ctx));
            let power = match emit.element(op.operands[1])? == Type::index(emit.ctx) {
                true => power.convert("arith.index_cast", Type::integer(emit.ctx, 64)?),
                false => power,
            };
            let size = x
                .convert("arith.extf", f64)
                .abs()
                .binary("math.powf", power.convert("arith.sitofp", f64));
            let size = size.convert("arith.truncf", element);
            (power & 1).eq(0).select(&size, size.copy_sign(x))
        }
        _ => expm1(emit, x, element, kind == FloatKind::F64)?,
    };
    emit.replace(op, [result])
}

/// Calls the C library, where MLIR would compute `exp(x) - 1` and so lose the function's point.
fn expm1(emit: &mut Emitter<'_>, x: Expr, element: Type, is_double: bool) -> Result<Expr> {
    let (name, computed) = if is_double {
        ("expm1", Type::f64(emit.ctx))
    } else {
        ("expm1f", Type::f32(emit.ctx))
    };
    let text = computed.to_text(emit.ctx)?;
    emit.declare(
        name,
        &format!("func.func private @{name}({text}) -> {text}"),
    )?;
    let x = emit.build(x.convert("arith.extf", computed))?;
    let result = match emit.shape(x)? {
        None => emit.call(name, &[x], &[computed])?[0],
        Some(shape) => {
            let types = vec![computed; shape.iter().product::<i64>() as usize];
            let mut lanes = emit.values(
                OpSpec::new("vector.to_elements")
                    .operands(&[x])
                    .results(&types),
            )?;
            for lane in &mut lanes {
                *lane = emit.call(name, &[*lane], &[computed])?[0];
            }
            emit.apply("vector.from_elements", &lanes, emit.ty(x)?)?
        }
    };
    Ok(Expr::from(result).convert("arith.truncf", element))
}
