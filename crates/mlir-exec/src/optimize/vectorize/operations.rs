//! The pure operations of `arith`, `math` and `complex`, on vectors.

use super::{Datum, Frame};
use crate::optimize::emit::Value;
use crate::optimize::math;
use crate::optimize::model::{Kind, NodeId, Opcode, Ty};

/// Operations that work on vectors as they stand, and give one of their operands' values.
const EXACT: &[&str] = &[
    "arith.negf",
    "arith.maximumf",
    "arith.minimumf",
    "arith.maxnumf",
    "arith.minnumf",
    "math.absf",
    "math.copysign",
];
/// The other operations that work on vectors as they stand.
const DIRECT: &[&str] = &[
    "arith.addf",
    "arith.subf",
    "arith.mulf",
    "arith.divf",
    "arith.addi",
    "arith.subi",
    "arith.muli",
    "arith.andi",
    "arith.ori",
    "arith.xori",
    "arith.shli",
    "arith.shrsi",
    "arith.shrui",
    "arith.minsi",
    "arith.maxsi",
    "arith.minui",
    "arith.maxui",
    "math.absi",
    "math.ctlz",
    "math.cttz",
    "math.ctpop",
    "math.ceil",
    "math.floor",
    "math.round",
    "math.roundeven",
    "math.trunc",
    "math.sqrt",
    "math.fma",
];
const DIVISIONS: &[&str] = &[
    "arith.divsi",
    "arith.divui",
    "arith.remsi",
    "arith.remui",
    "arith.ceildivsi",
    "arith.ceildivui",
    "arith.floordivsi",
];
const CASTS: &[&str] = &[
    "arith.extsi",
    "arith.extui",
    "arith.trunci",
    "arith.index_cast",
    "arith.index_castui",
    "arith.sitofp",
    "arith.uitofp",
    "arith.fptosi",
    "arith.fptoui",
    "arith.extf",
    "arith.truncf",
    "arith.bitcast",
];
/// Operations that are approximated, or else computed lane by lane.
const LIBRARY: &[&str] = &[
    "math.exp",
    "math.exp2",
    "math.expm1",
    "math.log",
    "math.log2",
    "math.log10",
    "math.log1p",
    "math.tanh",
    "math.erf",
    "math.erfc",
    "math.sin",
    "math.cos",
    "math.tan",
    "math.asin",
    "math.acos",
    "math.atan",
    "math.atan2",
    "math.sinh",
    "math.cosh",
    "math.asinh",
    "math.acosh",
    "math.atanh",
    "math.cbrt",
    "math.powf",
    "math.fpowi",
    "math.ipowi",
    "arith.remf",
];
const OTHERS: &[&str] = &[
    "arith.cmpi",
    "arith.cmpf",
    "arith.select",
    "math.rsqrt",
    "math.isnan",
    "math.isinf",
    "math.isfinite",
    "complex.create",
    "complex.re",
    "complex.im",
    "complex.add",
    "complex.sub",
    "complex.mul",
    "complex.neg",
    "complex.conj",
];

/// The operation `name`, if it can be vectorized.
pub(in crate::optimize) fn opcode_named(name: &str) -> Option<Opcode> {
    let mut known = [EXACT, DIRECT, DIVISIONS, CASTS, LIBRARY, OTHERS]
        .into_iter()
        .flatten();
    known
        .find(|known| **known == name)
        .map(|name| Opcode::named(name))
}

impl Opcode {
    pub fn may_trap(self) -> bool {
        DIVISIONS.contains(&self.name) || self.name == "math.ipowi"
    }

    pub fn divides(self) -> bool {
        matches!(self.name, "arith.divf" | "math.sqrt" | "math.rsqrt")
    }

    pub fn is_costly(self) -> bool {
        LIBRARY.contains(&self.name)
    }

    /// Whether the result fits its type without rounding.
    pub(super) fn is_exact(self) -> bool {
        EXACT.contains(&self.name) || matches!(self.name, "arith.select" | "arith.bitcast")
    }
}

/// The type in memory of each part of `ty`.
pub(super) fn stored_type(ty: Ty) -> Ty {
    match ty {
        Ty::BOOL | Ty::F16 | Ty::BF16 => ty.as_bits(),
        _ => ty.computed_as(),
    }
}

pub(super) fn from_stored(stored: Value<'_>, ty: Ty) -> Value<'_> {
    match ty {
        Ty::BOOL => stored.resize(ty),
        Ty::F16 => stored.bitcast(ty).cast("arith.extf", Ty::F32),
        Ty::BF16 => (stored.cast("arith.extui", Ty::I32) << 16).bitcast(Ty::F32),
        _ => stored,
    }
}

/// The reverse of [`from_stored`], for a value that is already rounded.
pub(super) fn to_stored(value: Value<'_>, ty: Ty) -> Value<'_> {
    match ty {
        Ty::BOOL => value.cast("arith.extui", ty.as_bits()),
        Ty::F16 => value.cast("arith.truncf", ty).bitcast(ty.as_bits()),
        Ty::BF16 => (value.bitcast(Ty::I32) >> 16).resize(ty.as_bits()),
        _ => value,
    }
}

/// Rounds an f32 that stands for a 16-bit float to the nearest such, ties to even.
pub(in crate::optimize) fn round(datum: Datum<'_>, ty: Ty) -> Datum<'_> {
    match ty {
        Ty::F16 => datum.map(|value| value.cast("arith.truncf", ty).cast("arith.extf", Ty::F32)),
        Ty::BF16 => datum.map(|value| {
            const QUIET: i64 = 0x40_0000;
            let bits = value.bitcast(Ty::I32);
            let nearest = bits + ((bits >> 16) & 1) + 0x7FFF;
            (value.is_nan().select(bits | QUIET, nearest) & -0x1_0000).bitcast(Ty::F32)
        }),
        _ => datum,
    }
}

fn convert<'e>(name: &str, value: Value<'e>, from: Ty, to: Ty) -> Value<'e> {
    let short = |ty| matches!(ty, Ty::F16 | Ty::BF16);
    match name {
        "arith.index_cast" => value.resize(to),
        "arith.index_castui" if from == Ty::I64 => value.resize(to),
        "arith.index_castui" => value.cast("arith.extui", to),
        "arith.bitcast" => {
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
        "arith.truncf" if from == Ty::F64 && short(to) => {
            from_stored(value.cast(name, to).bitcast(to.as_bits()), to)
        }
        _ => value.cast(name, to.computed_as()),
    }
}

impl<'e> Frame<'e> {
    /// A sum or difference as a fused multiply-add, if an operand is a product used only here.
    ///
    /// That is only for the term of a reduction, or where `fastmath` allows it. Elsewhere the same
    /// product may be computed twice, as in `x * s - max(x * s)`, and must round the same way.
    pub(super) fn fused(
        &mut self,
        id: NodeId,
        opcode: Opcode,
        operands: &[NodeId],
    ) -> Option<Datum<'e>> {
        let name = opcode.name;
        let (multiply, subtracts) = match name {
            _ if self.codegen.strict => return None,
            "arith.addf" | "arith.subf" => ("arith.mulf", name == "arith.subf"),
            "complex.add" | "complex.sub" => ("complex.mul", name == "complex.sub"),
            _ => return None,
        };
        let (side, factors) = [1, 0].into_iter().find_map(|side| {
            let product = operands[side];
            let factors = self.nest.graph.operands_of(product, multiply)?;
            // A product that was bound from outside has no factors here.
            let computable = self.values[product].is_none()
                || factors.iter().all(|&id| self.values[id].is_some());
            let contracts = matches!(self.nest.graph[product].kind, Kind::Apply(own, _) if own.contracts && opcode.contracts);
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
        opcode: Opcode,
        operands: &[Datum<'e>],
        from: Ty,
        to: Ty,
    ) -> Datum<'e> {
        if let Some(linear) = self.keep_linear(opcode.name, operands, to) {
            return linear;
        }
        let parts: Vec<_> = operands
            .iter()
            .flat_map(|operand| operand.parts(self.lanes.count))
            .collect();
        match (opcode.name, &parts[..]) {
            ("complex.create", &[re, im]) => Datum::Complex(re, im),
            ("complex.re", &[part, _]) | ("complex.im", &[_, part]) => Datum::Real(part),
            ("complex.neg", &[re, im]) => Datum::Complex(-re, -im),
            ("complex.conj", &[re, im]) => Datum::Complex(re, -im),
            ("complex.add", &[a, b, c, d]) => Datum::Complex(a + c, b + d),
            ("complex.sub", &[a, b, c, d]) => Datum::Complex(a - c, b - d),
            ("complex.mul", &[a, b, c, d]) => Datum::Complex(a * c - b * d, b * c + a * d),
            ("arith.select", &[test, a, b, c, d]) => {
                Datum::Complex(test.select(a, c), test.select(b, d))
            }
            _ => Datum::Real(self.apply_real(opcode, &parts, from, to)),
        }
    }

    fn keep_linear(&self, name: &str, operands: &[Datum<'e>], to: Ty) -> Option<Datum<'e>> {
        let lanes = self.lanes.count;
        if to != Ty::I64
            || !operands
                .iter()
                .any(|operand| matches!(operand, Datum::Linear { .. }))
        {
            return None;
        }
        let number = |value| self.codegen.emitter.int(value);
        Some(match (name, operands) {
            ("arith.index_cast" | "arith.index_castui", &[same]) => same,
            ("arith.addi", &[a, b]) => a.plus(b, lanes),
            ("arith.subi", &[a, b]) => a.plus(b.times(number(-1)), lanes),
            ("arith.muli", &[a, b] | &[b, a]) if b.is_uniform() => a.times(b.real()),
            ("arith.shli", &[a, b]) if b.is_uniform() => a.times(number(
                1_i64.checked_shl(b.real().known()?.try_into().ok()?)?,
            )),
            _ => return None,
        })
    }

    fn apply_real(&self, opcode: Opcode, operands: &[Value<'e>], from: Ty, to: Ty) -> Value<'e> {
        let (name, x) = (opcode.name, operands[0]);
        match name {
            "arith.cmpi" | "arith.cmpf" => x.compare(opcode.predicate, operands[1]),
            "arith.select" => x.select(operands[1], operands[2]),
            "arith.maximumf" | "arith.minimumf" => {
                math::extremum(&self.codegen.target, name, x, operands[1])
            }
            // The stock lowering rounds the root before it divides.
            "math.rsqrt" => x.same(1.0) / round(Datum::Real(x.unary("math.sqrt")), to).real(),
            "math.isnan" => x.is_nan(),
            "math.isinf" => x.abs().eq(f64::INFINITY),
            "math.isfinite" => x.abs().lt(f64::INFINITY),
            _ if CASTS.contains(&name) => convert(name, x, from, to),
            _ if opcode.may_trap() => {
                let mut right = operands[1];
                let harmless = right.known().is_some_and(|known| known > 0)
                    || (x.is_scalar() && right.is_scalar());
                if let Some(mask) = self.lanes.mask.filter(|_| !harmless) {
                    right = mask.select(right, 1);
                }
                // With the source's location, a division gets its check when it has been lowered.
                let location = opcode
                    .location
                    .filter(|_| right.known().is_none_or(|known| known <= 0));
                match location.map(|at| &self.codegen.operands.locations[at]) {
                    _ if opcode.is_costly() => math::by_lane(name, &[x, right]),
                    Some(location) => x.binary(name, right).located(location),
                    None => x.binary(name, right),
                }
            }
            _ if opcode.is_costly() => {
                self.spend(20.0);
                let approximate = || math::approximate(&self.codegen.target, name, operands);
                (!self.codegen.strict)
                    .then(approximate)
                    .flatten()
                    .unwrap_or_else(|| math::by_lane(name, operands))
            }
            _ => x.emitter.apply(name, "", operands, x.ty),
        }
    }
}
