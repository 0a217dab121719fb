//! The ops of `arith`, `index` and `math` that take integers.

use super::{Element, Number, Operation, POISON, UNSPECIFIED};
use crate::fault::{FaultKind, Result, unsupported};

/// The low `width` bits, extended by their sign.
pub(crate) fn wrap(value: i128, width: u32) -> Number {
    Number::Integer((value as i64) << (64 - width) >> (64 - width))
}

pub(crate) fn unsigned(value: i64, width: u32) -> i128 {
    i128::from(value) & ((1 << width) - 1)
}

pub(crate) fn floor_divide(a: i128, b: i128) -> i128 {
    (a * b.signum()).div_euclid(b.abs())
}

/// A division traps whether or not its dividend is defined.
pub(super) fn check_division(op: Operation, operands: &[Number]) -> Result<()> {
    let is_signed = match op.name {
        "divsi" | "divs" | "ceildivsi" | "ceildivs" | "floordivsi" | "floordivs" | "remsi"
        | "rems" => true,
        "divui" | "divu" | "ceildivui" | "ceildivu" | "remui" | "remu" => false,
        _ => return Ok(()),
    };
    let divisor = operands[1].integer()?;
    let least = -1 << (op.from.width() - 1);
    if divisor == 0 || (is_signed && divisor == -1 && operands[0].integer()? == least) {
        return Err(FaultKind::Division.because(format!("{} by {divisor}", operands[0])));
    }
    Ok(())
}

pub(super) fn apply(op: Operation, width: u32, operands: &[Number]) -> Result<Number> {
    let (first, last) = (
        operands[0].integer()?,
        operands[operands.len() - 1].integer()?,
    );
    let (a, b) = (i128::from(first), i128::from(last));
    let (ua, ub) = (unsigned(first, width), unsigned(last, width));
    if let Element::Float(format) = op.to {
        return Ok(match op.name {
            "sitofp" => format.round_integer(a).into(),
            "uitofp" => format.round_integer(ua).into(),
            // Ops may treat a signalling NaN differently from a quiet one.
            "bitcast" if format.decode(ua as u64).is_nan() => UNSPECIFIED,
            "bitcast" => format.decode(ua as u64).into(),
            name => return unsupported(name),
        });
    }
    let to = op.to.width();
    let promises = |flag| {
        op.attribute("overflowFlags")
            .is_some_and(|flags| flags.contains(flag))
    };
    let wrapping = |signed: i128, unsigned: i128| {
        let overflows_signed = ![0, -1].contains(&(signed >> (to - 1)));
        if (overflows_signed && promises("nsw")) || (unsigned >> to != 0 && promises("nuw")) {
            return POISON;
        }
        wrap(signed, to)
    };
    let is_inexact = |remainder: i128| remainder != 0 && op.attribute("isExact").is_some();
    let value = match op.name {
        "addi" | "add" => return Ok(wrapping(a + b, ua + ub)),
        "subi" | "sub" => return Ok(wrapping(a - b, ua - ub)),
        "muli" | "mul" => return Ok(wrapping(a * b, ua.saturating_mul(ub))),
        "trunci" => return Ok(wrapping(a, ua)),
        "shli" | "shl" | "shrsi" | "shrs" | "shrui" | "shru" if ub >= width.into() => {
            return Ok(POISON);
        }
        "shli" | "shl" => return Ok(wrapping(a << ub, ua << ub)),
        "shrsi" | "shrui" if is_inexact(ua % (1 << ub)) => return Ok(POISON),
        "divsi" if is_inexact(a % b) => return Ok(POISON),
        "divui" if is_inexact(ua % ub) => return Ok(POISON),
        "shrsi" | "shrs" => a >> ub,
        "shrui" | "shru" => ua >> ub,
        "divsi" | "divs" => a / b,
        "divui" | "divu" => ua / ub,
        "remsi" | "rems" => a % b,
        "remui" | "remu" => ua % ub,
        "floordivsi" | "floordivs" => floor_divide(a, b),
        "ceildivsi" | "ceildivs" => -floor_divide(-a, b),
        "ceildivui" | "ceildivu" => -floor_divide(-ua, ub),
        "andi" | "and" => a & b,
        "ori" | "or" => a | b,
        "xori" | "xor" => a ^ b,
        "maxsi" | "maxs" => a.max(b),
        "minsi" | "mins" => a.min(b),
        "maxui" | "maxu" => ua.max(ub),
        "minui" | "minu" => ua.min(ub),
        "extsi" | "index_cast" | "casts" | "bitcast" => a,
        "extui" | "index_castui" | "castu" => ua,
        // The second results of the ops that have two.
        "addui_extended" => (ua + ub) >> width,
        "mulsi_extended" => (a * b) >> width,
        "mului_extended" => ua.wrapping_mul(ub) >> width,
        "absi" => a.abs(),
        "ctpop" => ua.count_ones().into(),
        "ctlz" => (ua.leading_zeros() + width - 128).into(),
        "cttz" => ua.trailing_zeros().min(width).into(),
        "ipowi" => match (a, b) {
            (0, ..0) => return Err(FaultKind::Undefined.because("zero to a negative power")),
            (1 | -1, _) => a.pow((b & 1) as u32),
            (_, ..0) => 0,
            _ => (0..64).rev().fold(1, |power: i128, bit| {
                power
                    .wrapping_mul(power)
                    .wrapping_mul(if b >> bit & 1 == 1 { a } else { 1 })
            }),
        },
        "cmpi" | "cmp" => {
            let holds = [
                a == b,
                a != b,
                a < b,
                a <= b,
                a > b,
                a >= b,
                ua < ub,
                ua <= ub,
                ua > ub,
                ua >= ub,
            ];
            holds[predicate(op)].into()
        }
        name => return unsupported(name),
    };
    Ok(wrap(value, to))
}

fn predicate(op: Operation) -> usize {
    const NAMES: [&str; 10] = [
        "eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge",
    ];
    // The `index` dialect keeps its predicate in an attribute that only prints.
    let named = |text: String| {
        NAMES
            .iter()
            .position(|name| text.ends_with(&format!("{name}>")))
    };
    op.enum_attribute("predicate")
        .map(|number| number as usize)
        .or_else(|| named(op.attribute("pred")?))
        .unwrap_or_default()
}
