//! The pure operations of `arith`, `math` and `complex` that a nest can hold.

use super::ScalarId;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    /// Its result fits its type without rounding.
    Exact,
    Direct,
    /// One instruction that takes many cycles.
    Slow,
    Division,
    Cast,
    /// It is approximated, or else computed lane by lane.
    Library,
}

macro_rules! opcodes {
    ($($class:ident: $($variant:ident $name:literal),*;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Opcode {
            $($($variant,)*)*
        }

        impl Opcode {
            /// The opcode of the op that MLIR calls `name`.
            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($($name => Some(Self::$variant),)*)*
                    _ => None,
                }
            }

            fn class(self) -> Class {
                match self {
                    $($(Self::$variant)|* => Class::$class,)*
                }
            }
        }
    };
}

opcodes! {
    Exact:
        NegF "arith.negf", MaximumF "arith.maximumf", MinimumF "arith.minimumf",
        MaxNumF "arith.maxnumf", MinNumF "arith.minnumf", AbsF "math.absf",
        CopySign "math.copysign", Select "arith.select", Bitcast "arith.bitcast";
    Direct:
        AddF "arith.addf", SubF "arith.subf", MulF "arith.mulf", AddI "arith.addi",
        SubI "arith.subi", MulI "arith.muli", AndI "arith.andi", OrI "arith.ori", XorI "arith.xori",
        ShlI "arith.shli", ShrSI "arith.shrsi", ShrUI "arith.shrui", MinSI "arith.minsi",
        MaxSI "arith.maxsi", MinUI "arith.minui", MaxUI "arith.maxui", CmpI "arith.cmpi",
        CmpF "arith.cmpf", AbsI "math.absi", Ctlz "math.ctlz", Cttz "math.cttz", CtPop "math.ctpop",
        Ceil "math.ceil", Floor "math.floor", Round "math.round", RoundEven "math.roundeven",
        Trunc "math.trunc", Fma "math.fma", IsNan "math.isnan", IsInf "math.isinf",
        IsFinite "math.isfinite", ComplexCreate "complex.create", ComplexRe "complex.re",
        ComplexIm "complex.im", ComplexAdd "complex.add", ComplexSub "complex.sub",
        ComplexMul "complex.mul", ComplexNeg "complex.neg", ComplexConj "complex.conj";
    Slow:
        DivF "arith.divf", Sqrt "math.sqrt", Rsqrt "math.rsqrt";
    Division:
        DivSI "arith.divsi", DivUI "arith.divui", RemSI "arith.remsi", RemUI "arith.remui",
        CeilDivSI "arith.ceildivsi", CeilDivUI "arith.ceildivui", FloorDivSI "arith.floordivsi";
    Cast:
        ExtSI "arith.extsi", ExtUI "arith.extui", TruncI "arith.trunci",
        IndexCast "arith.index_cast", IndexCastUI "arith.index_castui", SIToFP "arith.sitofp",
        UIToFP "arith.uitofp", FPToSI "arith.fptosi", FPToUI "arith.fptoui", ExtF "arith.extf",
        TruncF "arith.truncf";
    Library:
        Exp "math.exp", Exp2 "math.exp2", Expm1 "math.expm1", Log "math.log", Log2 "math.log2",
        Log10 "math.log10", Log1p "math.log1p", Tanh "math.tanh", Erf "math.erf", Erfc "math.erfc",
        Sin "math.sin", Cos "math.cos", Tan "math.tan", Asin "math.asin", Acos "math.acos",
        Atan "math.atan", Atan2 "math.atan2", Sinh "math.sinh", Cosh "math.cosh",
        Asinh "math.asinh", Acosh "math.acosh", Atanh "math.atanh", Cbrt "math.cbrt",
        PowF "math.powf", FPowI "math.fpowi", IPowI "math.ipowi", RemF "arith.remf";
}

impl Opcode {
    pub fn may_trap(self) -> bool {
        self.class() == Class::Division || self == Self::IPowI
    }

    /// Whether it is a function or an integer division, which take many instructions for a vector.
    pub fn is_slow(self) -> bool {
        self.is_costly() || self.may_trap()
    }

    pub fn divides(self) -> bool {
        self.class() == Class::Slow
    }

    pub fn is_costly(self) -> bool {
        self.class() == Class::Library
    }

    pub fn is_exact(self) -> bool {
        self.class() == Class::Exact
    }

    pub fn is_cast(self) -> bool {
        self.class() == Class::Cast || self == Self::Bitcast
    }
}

/// An opcode with its attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operation {
    pub opcode: Opcode,
    /// For comparisons, as `arith` numbers them.
    pub predicate: i64,
    /// Whether `fastmath` lets it be part of a fused multiply-add.
    pub contracts: bool,
    /// For a checked division, the scalar that holds its site for a zero divisor. The next site
    /// is that for an overflow.
    pub site: Option<ScalarId>,
}

impl From<Opcode> for Operation {
    fn from(opcode: Opcode) -> Self {
        Self {
            opcode,
            predicate: 0,
            contracts: false,
            site: None,
        }
    }
}

/// Predicates, as `arith` numbers them.
impl Operation {
    /// Of integers.
    pub const EQUAL: i64 = 0;
    /// Of floats, and false for NaN.
    pub const GREATER: i64 = 2;
}
