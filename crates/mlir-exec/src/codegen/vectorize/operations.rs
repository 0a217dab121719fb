//! The pure operations of `arith`, `math` and `complex`, on vectors.

use super::{Datum, Frame};
use crate::codegen::emit::Value;
use crate::codegen::math;
use crate::model::{Kind, NodeId, Opcode, Operation, Ty};

/// The type in memory of each part of `ty`.
pub(super) fn stored_type(ty: Ty) -> Ty {
    match ty {
        Ty::Int(_) | Ty::F16 | Ty::BF16 => ty.as_bits(),
        _ => ty.computed_as(),
    }
}

pub(super) fn from_stored(stored: Value<'_>, ty: Ty) -> Value<'_> {
    match ty {
        Ty::Int(_) if ty != ty.as_bits() => stored.resize(ty),
        Ty::F16 => stored.bitcast(ty).cast(Opcode::ExtF, Ty::F32),
        Ty::BF16 => (stored.cast(Opcode::ExtUI, Ty::I32) << 16).bitcast(Ty::F32),
        _ => stored,
    }
}

/// The reverse of [`from_stored`], for a value that is already rounded.
pub(super) fn to_stored(value: Value<'_>, ty: Ty) -> Value<'_> {
    match ty {
        Ty::Int(_) if ty != ty.as_bits() => value.cast(Opcode::ExtUI, ty.as_bits()),
        Ty::F16 => value.cast(Opcode::TruncF, ty).bitcast(ty.as_bits()),
        Ty::BF16 => (value.bitcast(Ty::I32) >> 16).resize(ty.as_bits()),
        _ => value,
    }
}

/// Rounds an f32 that stands for a 16-bit float to the nearest such, ties to even.
pub(in crate::codegen) fn round(datum: Datum<'_>, ty: Ty) -> Datum<'_> {
    match ty {
        Ty::F16 => datum.map(|value| value.cast(Opcode::TruncF, ty).cast(Opcode::ExtF, Ty::F32)),
        Ty::BF16 => datum.map(|value| {
            const QUIET: i64 = 0x40_0000;
            let bits = value.bitcast(Ty::I32);
            let nearest = bits + ((bits >> 16) & 1) + 0x7FFF;
            (value.is_nan().select(bits | QUIET, nearest) & -0x1_0000).bitcast(Ty::F32)
        }),
        _ => datum,
    }
}

fn convert<'e>(opcode: Opcode, value: Value<'e>, from: Ty, to: Ty) -> Value<'e> {
    let short = |ty| matches!(ty, Ty::F16 | Ty::BF16);
    match opcode {
        Opcode::IndexCast => value.resize(to),
        Opcode::IndexCastUI if from == Ty::I64 => value.resize(to),
        Opcode::IndexCastUI => value.cast(Opcode::ExtUI, to),
        Opcode::Bitcast => {
            let bits = if short(from) {
                to_stored(value, from)
            } else {
                value
            };
            if short(to) {
                from_stored(bits, to)
            } else {
                bits.bitcast(to)
            }
        }
        // Going through f32 would round twice.
        Opcode::TruncF if from == Ty::F64 && short(to) => {
            from_stored(value.cast(opcode, to).bitcast(to.as_bits()), to)
        }
        _ => value.cast(opcode, to.computed_as()),
    }
}

/// Converts between floats and 64-bit integers, in vectors where every lane fits 32 bits.
fn convert_by_32_bits(opcode: Opcode, value: Value<'_>, to: Ty) -> Value<'_> {
    const LIMIT: i64 = 1 << 31;
    // Inactive lanes may hold poison.
    let value = value.frozen();
    let (fits, narrow) = match opcode {
        Opcode::FPToSI => (value.abs().lt(LIMIT as f64), value.cast(opcode, Ty::I32)),
        _ => (
            ((value + LIMIT) & (-2 * LIMIT)).eq(0),
            value.resize(Ty::I32),
        ),
    };
    let widen = if to.is_int() { Opcode::ExtSI } else { opcode };
    value.emitter.choose(
        (!fits).any(),
        || vec![value.cast(opcode, to)],
        || vec![narrow.cast(widen, to)],
    )[0]
}

impl<'e> Frame<'e> {
    /// A sum or difference as a fused multiply-add, if an operand is a product used only here.
    ///
    /// That is only for the term of a reduction, or where `fastmath` allows it. Elsewhere the same
    /// product may be computed twice, as in `x * s - max(x * s)`, and must round the same way.
    pub(super) fn fused(
        &mut self,
        id: NodeId,
        operation: Operation,
        operands: &[NodeId],
    ) -> Option<Datum<'e>> {
        let opcode = operation.opcode;
        let (multiply, subtracts) = match opcode {
            _ if self.codegen.kernel.strict => return None,
            Opcode::AddF | Opcode::SubF => (Opcode::MulF, opcode == Opcode::SubF),
            Opcode::ComplexAdd | Opcode::ComplexSub => {
                (Opcode::ComplexMul, opcode == Opcode::ComplexSub)
            }
            _ => return None,
        };
        let (side, factors) = [1, 0].into_iter().find_map(|side| {
            let product = operands[side];
            let factors = self.nest.graph.operands_of(product, multiply)?;
            // A product that was bound from outside has no factors here.
            let computable = self.values[product].is_none()
                || factors.iter().all(|&id| self.values[id].is_some());
            let contracts = matches!(self.nest.graph[product].kind, Kind::Apply(own, _) if own.contracts && operation.contracts);
            let allowed = contracts || self.accumulations.contains(&(id, product));
            (self.uses[product] == 1 && computable && allowed).then_some((side, factors))
        })?;
        let (mut a, b, mut addend) = (
            self.get(factors[0]),
            self.get(factors[1]),
            self.get(operands[1 - side]),
        );
        if subtracts {
            let negated = if side == 1 { &mut a } else { &mut addend };
            *negated = negated.map(|part| -part);
        }
        Some(match (a, b, addend) {
            (Datum::Complex(a, b), Datum::Complex(c, d), Datum::Complex(re, im)) => Datum::Complex(
                (-b).mul_add(d, a.mul_add(c, re)),
                b.mul_add(c, a.mul_add(d, im)),
            ),
            _ => Datum::Real(a.real().mul_add(b.real(), addend.real())),
        })
    }

    /// Computes an operation whose first operand has type `from`, without rounding to `to`.
    pub(super) fn apply(
        &self,
        operation: Operation,
        operands: &[Datum<'e>],
        from: Ty,
        to: Ty,
    ) -> Datum<'e> {
        if let Some(linear) = self.keep_linear(operation.opcode, operands, to) {
            return linear;
        }
        let parts: Vec<_> = operands
            .iter()
            .flat_map(|operand| operand.parts(self.lanes.count))
            .collect();
        match (operation.opcode, &parts[..]) {
            (Opcode::ComplexCreate, &[re, im]) => Datum::Complex(re, im),
            (Opcode::ComplexRe, &[part, _]) | (Opcode::ComplexIm, &[_, part]) => Datum::Real(part),
            (Opcode::ComplexNeg, &[re, im]) => Datum::Complex(-re, -im),
            (Opcode::ComplexConj, &[re, im]) => Datum::Complex(re, -im),
            (Opcode::ComplexAdd, &[a, b, c, d]) => Datum::Complex(a + c, b + d),
            (Opcode::ComplexSub, &[a, b, c, d]) => Datum::Complex(a - c, b - d),
            (Opcode::ComplexMul, &[a, b, c, d]) => Datum::Complex(a * c - b * d, b * c + a * d),
            (Opcode::Select, &[test, a, b, c, d]) => {
                Datum::Complex(test.select(a, c), test.select(b, d))
            }
            _ => Datum::Real(self.apply_real(operation, &parts, from, to)),
        }
    }

    fn keep_linear(&self, opcode: Opcode, operands: &[Datum<'e>], to: Ty) -> Option<Datum<'e>> {
        let lanes = self.lanes.count;
        if to != Ty::I64
            || !operands
                .iter()
                .any(|operand| matches!(operand, Datum::Linear { .. }))
        {
            return None;
        }
        let number = |value| self.codegen.emitter.int(value);
        Some(match (opcode, operands) {
            (Opcode::IndexCast | Opcode::IndexCastUI, &[same]) => same,
            (Opcode::AddI, &[a, b]) => a.plus(b, lanes),
            (Opcode::SubI, &[a, b]) => a.plus(b.times(number(-1)), lanes),
            (Opcode::MulI, &[a, b] | &[b, a]) if b.is_uniform() => a.times(b.real()),
            (Opcode::ShlI, &[a, b]) if b.is_uniform() => a.times(number(
                1_i64.checked_shl(b.real().known()?.try_into().ok()?)?,
            )),
            _ => return None,
        })
    }

    fn apply_real(
        &self,
        operation: Operation,
        operands: &[Value<'e>],
        from: Ty,
        to: Ty,
    ) -> Value<'e> {
        let (opcode, x, target) = (operation.opcode, operands[0], self.codegen.target);
        match opcode {
            Opcode::CmpI | Opcode::CmpF => x.compare(operation.predicate, operands[1]),
            Opcode::Select => x.select(operands[1], operands[2]),
            Opcode::MaximumF | Opcode::MinimumF if !self.codegen.kernel.strict => {
                math::extremum(target, opcode, x, operands[1])
            }
            // The stock lowering rounds the root before it divides.
            Opcode::Rsqrt => x.same(1.0) / round(Datum::Real(x.unary(Opcode::Sqrt)), to).real(),
            Opcode::IsNan => x.is_nan(),
            Opcode::IsInf => x.abs().eq(f64::INFINITY),
            Opcode::IsFinite => x.abs().lt(f64::INFINITY),
            Opcode::FPowI => math::integer_power(x, operands[1]),
            Opcode::FPToSI | Opcode::SIToFP
                if x.lanes > 2
                    && [from, to].contains(&Ty::I64)
                    && !target.converts_long_lanes() =>
            {
                convert_by_32_bits(opcode, x, to.computed_as())
            }
            _ if opcode.is_cast() => convert(opcode, x, from, to),
            _ if opcode.may_trap() => self.divide(operation, x, operands[1]),
            _ if opcode.is_costly() => (!self.codegen.kernel.strict)
                .then(|| math::approximate(target, opcode, operands))
                .flatten()
                .unwrap_or_else(|| math::by_lane(opcode, operands)),
            _ => x.emitter.apply(opcode, operands, x.ty),
        }
    }
}
