//! How LLVM spells each operation.

use super::{Emitter, Value, type_text, typed};
use crate::model::{Opcode, Ty};

enum Spelling {
    Instruction(&'static str),
    Cast(&'static str),
    Intrinsic(&'static str),
    /// An intrinsic that is also told that no operand gives poison.
    Total(&'static str),
    /// The function of the C library for `double`. It takes only scalars.
    Library(&'static str),
}

fn spelling(opcode: Opcode) -> Spelling {
    use Opcode::*;
    use Spelling::*;
    match opcode {
        NegF => Instruction("fneg"),
        AddF => Instruction("fadd"),
        SubF => Instruction("fsub"),
        MulF => Instruction("fmul"),
        DivF => Instruction("fdiv"),
        RemF => Instruction("frem"),
        AddI => Instruction("add"),
        SubI => Instruction("sub"),
        MulI => Instruction("mul"),
        AndI => Instruction("and"),
        OrI => Instruction("or"),
        XorI => Instruction("xor"),
        ShlI => Instruction("shl"),
        ShrSI => Instruction("ashr"),
        ShrUI => Instruction("lshr"),
        DivSI => Instruction("sdiv"),
        DivUI => Instruction("udiv"),
        RemSI => Instruction("srem"),
        RemUI => Instruction("urem"),
        ExtSI => Cast("sext"),
        ExtUI => Cast("zext"),
        TruncI => Cast("trunc"),
        SIToFP => Cast("sitofp"),
        UIToFP => Cast("uitofp"),
        FPToSI => Cast("fptosi"),
        FPToUI => Cast("fptoui"),
        ExtF => Cast("fpext"),
        TruncF => Cast("fptrunc"),
        Bitcast => Cast("bitcast"),
        MaximumF => Intrinsic("maximum"),
        MinimumF => Intrinsic("minimum"),
        MaxNumF => Intrinsic("maxnum"),
        MinNumF => Intrinsic("minnum"),
        AbsF => Intrinsic("fabs"),
        CopySign => Intrinsic("copysign"),
        MinSI => Intrinsic("smin"),
        MaxSI => Intrinsic("smax"),
        MinUI => Intrinsic("umin"),
        MaxUI => Intrinsic("umax"),
        CtPop => Intrinsic("ctpop"),
        Ceil => Intrinsic("ceil"),
        Floor => Intrinsic("floor"),
        Round => Intrinsic("round"),
        RoundEven => Intrinsic("roundeven"),
        Trunc => Intrinsic("trunc"),
        Sqrt => Intrinsic("sqrt"),
        Fma => Intrinsic("fma"),
        AbsI => Total("abs"),
        Ctlz => Total("ctlz"),
        Cttz => Total("cttz"),
        PowF => Library("pow"),
        Exp => Library("exp"),
        Exp2 => Library("exp2"),
        Expm1 => Library("expm1"),
        Log => Library("log"),
        Log2 => Library("log2"),
        Log10 => Library("log10"),
        Log1p => Library("log1p"),
        Tanh => Library("tanh"),
        Erf => Library("erf"),
        Erfc => Library("erfc"),
        Sin => Library("sin"),
        Cos => Library("cos"),
        Tan => Library("tan"),
        Asin => Library("asin"),
        Acos => Library("acos"),
        Atan => Library("atan"),
        Atan2 => Library("atan2"),
        Sinh => Library("sinh"),
        Cosh => Library("cosh"),
        Asinh => Library("asinh"),
        Acosh => Library("acosh"),
        Atanh => Library("atanh"),
        Cbrt => Library("cbrt"),
        _ => unreachable!("{opcode:?} is made of other operations"),
    }
}

impl Emitter {
    /// Writes an operation whose result has type `ty`. Scalar operands are repeated across the lanes.
    pub fn apply<'e>(&'e self, opcode: Opcode, operands: &[Value<'e>], ty: Ty) -> Value<'e> {
        let (mut operands, lanes) = with_equal_lanes(operands);
        let first = operands[0].typed();
        let may_be_poison = match (opcode, ty) {
            (Opcode::FPToSI | Opcode::FPToUI, _) => true,
            (Opcode::ShlI | Opcode::ShrSI | Opcode::ShrUI, Ty::Int(bits)) => {
                (operands[1].known()).is_none_or(|amount| !(0..bits.into()).contains(&amount))
            }
            _ => false,
        };
        let result = match (spelling(opcode), &operands[..]) {
            (Spelling::Instruction(name), [_, second]) => {
                self.define(ty, lanes, format_args!("{name} {first}, {second}"))
            }
            (Spelling::Instruction(name), _) => {
                self.define(ty, lanes, format_args!("{name} {first}"))
            }
            (Spelling::Cast(name), _) => operands[0].convert(name, ty, lanes),
            (Spelling::Intrinsic(name), _) => {
                self.call(&format!("llvm.{name}"), &operands, ty, lanes)
            }
            (Spelling::Total(name), _) => {
                operands.push(self.flag(false));
                self.call(&format!("llvm.{name}"), &operands, ty, lanes)
            }
            (Spelling::Library(name), _) => {
                let suffix = if ty == Ty::F32 { "f" } else { "" };
                self.call(&format!("{name}{suffix}"), &operands, ty, lanes)
            }
        };
        // LLVM may take poison for one number in a check, and for another in the access.
        match may_be_poison {
            true => result.frozen(),
            false => result,
        }
    }
}

fn with_equal_lanes<'e>(operands: &[Value<'e>]) -> (Vec<Value<'e>>, u32) {
    let lanes = operands
        .iter()
        .fold(1, |lanes, operand| operand.lanes.max(lanes));
    (
        operands
            .iter()
            .map(|operand| operand.splat(lanes))
            .collect(),
        lanes,
    )
}

impl<'e> Value<'e> {
    pub(super) fn convert(self, instruction: &str, ty: Ty, lanes: u32) -> Self {
        let (from, to) = (self.typed(), type_text(ty, lanes));
        (self.emitter).define(ty, lanes, format_args!("{instruction} {from} to {to}"))
    }

    pub fn frozen(self) -> Self {
        (self.emitter).define(self.ty, self.lanes, format_args!("freeze {}", self.typed()))
    }

    /// This counter, hidden from LLVM's strength reduction. In a loop of few iterations that takes
    /// a third of the time to compile, and gains nothing.
    pub fn opaque(self) -> Self {
        match self.known() {
            Some(_) => self,
            None => (self.emitter).define(
                Ty::I64,
                1,
                format_args!("call i64 asm \"\", \"=r,0\"(i64 {self}) nounwind memory(none)"),
            ),
        }
    }

    /// `self * factor + addend`, rounded once where the processor can.
    pub fn mul_add(self, factor: impl super::Operand<'e>, addend: impl super::Operand<'e>) -> Self {
        let (operands, lanes) = with_equal_lanes(&[self, self.same(factor), self.same(addend)]);
        self.emitter.call("llvm.fmuladd", &operands, self.ty, lanes)
    }

    /// Compares by one of `arith`'s predicates.
    pub fn compare(self, predicate: i64, other: Self) -> Self {
        let (instruction, predicates) = match self.ty.is_int() {
            true => ("icmp", "eq ne slt sle sgt sge ult ule ugt uge"),
            false => (
                "fcmp",
                "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true",
            ),
        };
        let name = predicates
            .split(' ')
            .nth(predicate as usize)
            .expect("the op verified");
        let (operands, lanes) = with_equal_lanes(&[self, other]);
        let (left, right) = (operands[0].typed(), operands[1]);
        (self.emitter).define(
            Ty::BOOL,
            lanes,
            format_args!("{instruction} {name} {left}, {right}"),
        )
    }

    /// `then` where this is true, and `otherwise` elsewhere.
    pub fn select(self, then: Self, otherwise: impl super::Operand<'e>) -> Self {
        let otherwise = then.same(otherwise);
        let lanes = self.lanes.max(then.lanes).max(otherwise.lanes);
        match self.known() {
            Some(0) => otherwise.splat(lanes),
            Some(_) => then.splat(lanes),
            None => {
                let operands = typed([self, then.splat(lanes), otherwise.splat(lanes)]);
                (self.emitter).define(then.ty, lanes, format_args!("select {operands}"))
            }
        }
    }
}
