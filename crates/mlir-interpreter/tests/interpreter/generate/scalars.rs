//! Expressions of `arith`, `math`, `complex` and `index`, on scalars or on each element.

use super::data::ELEMENTS;
use super::types::{Element, Kind, Ty, Var, is_complex, is_float, is_integer};
use super::{Generator, Step};
use crate::case::{part, width};

pub const STEPS: &[Step] = &[
    |g| g.elementwise(&g.subject(&[Kind::Scalar])).map(drop),
    |g| g.elementwise(&g.subject(&[Kind::Tensor])).map(drop),
    |g| {
        g.elementwise(&g.subject(&[Kind::Scalar, Kind::Vector, Kind::Tensor]))
            .map(drop)
    },
];

const APPROXIMATED: &str = "exp exp2 expm1 cbrt rsqrt log log2 log10 log1p sin cos tan asin acos \
                            atan sinh cosh tanh asinh acosh atanh erf erfc";

impl Generator {
    /// An expression of `x`, with the same shape.
    pub fn elementwise(&self, x: &Var) -> Option<Var> {
        let element = match x.ty.kind {
            Kind::Scalar => self.element(),
            _ if is_complex(x.ty.element) => return None,
            _ => self.real_element(),
        };
        let ty = x.ty.with_element(self.one_of(&[element, x.ty.element]));
        Some(self.offer(self.operation(&ty, std::slice::from_ref(x), self.between(0, 2))))
    }

    /// A tree of ops, most of whose leaves are `inputs`. Those have the shape of `ty`.
    pub fn expression(&self, ty: &Ty, inputs: &[Var], depth: usize) -> Var {
        if depth > 0 && self.chance(0.8) {
            return self.operation(ty, inputs, depth - 1);
        }
        match self.between(0, 9) {
            0..=6 if !inputs.is_empty() => self.convert(&self.one_of(inputs), ty.element),
            7 if ty.kind != Kind::Tensor && !is_complex(ty.element) && self.chance(0.02) => {
                self.temporary(ty, format!("ub.poison : {ty}"))
            }
            7 | 8 => self.constant(ty),
            _ => self.any(ty),
        }
    }

    pub fn unary(&self, op: &str, x: &Var) -> Var {
        self.temporary(&x.ty, format!("{op} {}", x.typed()))
    }

    pub fn binary(&self, op: &str, a: &Var, b: &Var) -> Var {
        let ty = if op.starts_with("index.") {
            String::new()
        } else {
            format!(" : {}", a.ty)
        };
        self.temporary(&a.ty, format!("{op} {a}, {b}{ty}"))
    }

    pub fn compare(&self, predicate: &str, a: &Var, b: &Var) -> Var {
        let op = if is_float(a.ty.element) {
            "arith.cmpf"
        } else {
            "arith.cmpi"
        };
        self.temporary(
            &a.ty.with_element("i1"),
            format!("{op} {predicate}, {a}, {}", b.typed()),
        )
    }

    pub fn select(&self, condition: &Var, a: &Var, b: &Var) -> Var {
        let mask = if condition.ty.kind == Kind::Scalar {
            String::new()
        } else {
            format!("{}, ", condition.ty)
        };
        self.temporary(
            &a.ty,
            format!("arith.select {condition}, {a}, {b} : {mask}{}", a.ty),
        )
    }

    /// A comparison with the shape of `ty`.
    pub fn condition(&self, ty: &Ty, inputs: &[Var], depth: usize) -> Var {
        let element = if inputs.is_empty() {
            self.real_element()
        } else {
            self.one_of(inputs).ty.element
        };
        let operand = || self.expression(&ty.with_element(element), inputs, depth);
        let (a, truth) = (operand(), ty.with_element("i1"));
        if is_complex(element) {
            self.temporary(
                &truth,
                format!("complex.{} {a}, {}", self.word("eq neq"), operand().typed()),
            )
        } else if is_float(element) && self.chance(0.1) {
            self.temporary(
                &truth,
                format!(
                    "math.{} {}",
                    self.word("isnan isinf isfinite isnormal"),
                    a.typed()
                ),
            )
        } else if is_float(element) {
            self.compare(
                self.word("oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno"),
                &a,
                &operand(),
            )
        } else {
            let predicate = self.word("eq ne slt sle sgt sge ult ule ugt uge");
            if a.ty == Ty::scalar("index") && self.chance(0.5) {
                return self
                    .temporary(&truth, format!("index.cmp {predicate}({a}, {})", operand()));
            }
            self.compare(predicate, &a, &operand())
        }
    }

    fn operation(&self, ty: &Ty, inputs: &[Var], depth: usize) -> Var {
        let operand = || self.expression(ty, inputs, depth);
        match self.between(0, 19) {
            0 | 1 => self.select(&self.condition(ty, inputs, depth), &operand(), &operand()),
            2 | 3 => self.cast_chain(operand()),
            4 => self.undone(operand(), operand()),
            5..=12 if ty.element == "i1" => self.condition(ty, inputs, depth),
            _ if is_integer(ty.element) => self.integer_operation(operand(), &operand),
            _ if is_float(ty.element) => self.float_operation(operand(), &operand),
            _ => self.complex_operation(operand(), &operand),
        }
    }

    /// An op and then its inverse, which need not give `x` back.
    fn undone(&self, x: Var, y: Var) -> Var {
        let pairs: &[_] = match x.ty.element {
            element if is_integer(element) => &[
                ("arith.addi", "arith.subi"),
                ("arith.xori", "arith.xori"),
                ("arith.maxsi", "arith.minsi"),
                ("arith.ori", "arith.andi"),
            ],
            element if is_float(element) => &[
                ("arith.addf", "arith.subf"),
                ("arith.mulf", "arith.divf"),
                ("arith.mulf", "arith.addf"),
            ],
            _ => &[
                ("complex.add", "complex.sub"),
                ("complex.mul", "complex.div"),
            ],
        };
        let (first, second) = self.one_of(pairs);
        let (first, second) = self.one_of(&[(first, second), (second, first)]);
        self.binary(second, &self.binary(first, &x, &y), &y)
    }

    fn cast_chain(&self, mut x: Var) -> Var {
        let element = x.ty.element;
        for _ in 0..self.between(1, 3) {
            let through = match self.one_of(&ELEMENTS) {
                _ if is_integer(x.ty.element) && x.ty.kind != Kind::Tensor && self.chance(0.15) => {
                    self.word("i4 i7 i24 i33")
                }
                through => part(through).unwrap_or(through),
            };
            x = self.convert(&x, through);
        }
        self.convert(&x, element)
    }

    /// One of the ways to cast `x`.
    pub fn convert(&self, x: &Var, to: Element) -> Var {
        let (from, ty) = (x.ty.element, x.ty.with_element(to));
        let through = |element| self.convert(&self.convert(x, element), to);
        let op = if from == to {
            return x.clone();
        } else if let Some(part) = part(from) {
            let op = self.word("re re im im abs angle");
            return self.convert(
                &self.temporary(&Ty::scalar(part), format!("complex.{op} {}", x.typed())),
                to,
            );
        } else if let Some(part) = part(to) {
            let (re, im) = (self.convert(x, part), self.scalar(part));
            return self.temporary(&ty, format!("complex.create {re}, {im} : {ty}"));
        } else if from == "index" || to == "index" {
            match x.ty.kind {
                _ if is_float(from) || is_float(to) => return through(self.word("i32 i64")),
                Kind::Scalar => {
                    self.word("arith.index_cast arith.index_castui index.casts index.castu")
                }
                _ => self.word("arith.index_cast arith.index_castui"),
            }
        } else {
            match (is_float(from), is_float(to), width(from).cmp(&width(to))) {
                (true, true, std::cmp::Ordering::Equal) => return through("f32"),
                (_, _, std::cmp::Ordering::Equal) if self.chance(0.3) => "arith.bitcast",
                (true, true, std::cmp::Ordering::Less) => "arith.extf",
                (true, true, _) => {
                    let mode = self.maybe(
                        0.1,
                        self.word("to_nearest_even downward upward toward_zero"),
                    );
                    return self
                        .temporary(&ty, format!("arith.truncf {x} {mode} : {} to {ty}", x.ty));
                }
                (true, false, _) if to == "i1" => {
                    return self.compare("ogt", x, &self.constant(&x.ty));
                }
                (true, false, _) => self.word("arith.fptosi arith.fptosi arith.fptoui"),
                (false, true, _) => self.word("arith.sitofp arith.sitofp arith.uitofp"),
                (false, false, std::cmp::Ordering::Less) => self.word("arith.extsi arith.extui"),
                (false, false, _) => "arith.trunci",
            }
        };
        self.temporary(&ty, format!("{op} {} to {ty}", x.typed()))
    }

    fn integer_operation(&self, a: Var, operand: &dyn Fn() -> Var) -> Var {
        let (ty, bits) = (&a.ty, i64::from(width(a.ty.element)));
        let in_index_dialect = *ty == Ty::scalar("index") && self.chance(0.5);
        let op = |arith, index| match in_index_dialect {
            true => format!("index.{}", self.word(index)),
            false => format!("arith.{}", self.word(arith)),
        };
        match self.between(0, 15) {
            0..=2 if bits > 1 => {
                let divisor = match self.between(0, 3) {
                    _ if self.is_spoiled && self.chance(0.5) => operand(),
                    0 => self.binary("arith.maxsi", &operand(), &self.integer(ty, 1)),
                    1 => self.binary("arith.minsi", &operand(), &self.integer(ty, -2)),
                    _ => self.integer(
                        ty,
                        self.one_of(&[1, 2, 3, 4, 7, 64, -2, -3, -1 << (bits - 1)]),
                    ),
                };
                let op = op(
                    "divsi divui remsi remui ceildivsi ceildivui floordivsi",
                    "divs divu rems remu ceildivs ceildivu floordivs",
                );
                let dividend = if self.chance(0.15) {
                    self.binary("arith.muli", &a, &divisor)
                } else {
                    a.clone()
                };
                self.binary(&op, &dividend, &divisor)
            }
            3 | 4 => {
                let amount = match self.between(0, 8) {
                    0 => operand(),
                    1..=4 => self.binary("arith.andi", &operand(), &self.integer(ty, bits - 1)),
                    _ => self.integer(ty, self.between(0, bits as usize - 1) as i64),
                };
                self.binary(&op("shli shrsi shrui", "shl shrs shru"), &a, &amount)
            }
            5 => self.unary(self.word("math.absi math.ctpop math.ctlz math.cttz"), &a),
            6 if ty.element != "index" && bits > 1 && self.chance(0.4) => self.binary(
                "math.ipowi",
                &a,
                &self.binary("arith.andi", &operand(), &self.integer(ty, 7)),
            ),
            6 => {
                let (b, low) = (operand(), self.fresh(ty));
                let op = self.word("addui_extended mulsi_extended mului_extended");
                let high = self.fresh(&ty.with_element(if op.starts_with("add") {
                    "i1"
                } else {
                    ty.element
                }));
                let carry = if op.starts_with("add") {
                    format!(", {}", high.ty)
                } else {
                    String::new()
                };
                self.line(format!("{low}, {high} = arith.{op} {a}, {b} : {ty}{carry}"));
                self.convert(&self.one_of(&[low, high.clone(), high]), ty.element)
            }
            7 => {
                let (op, flags) = (self.word("addi subi muli"), self.word("nsw nuw nsw,nuw"));
                self.temporary(
                    ty,
                    format!("arith.{op} {a}, {} overflow<{flags}> : {ty}", operand()),
                )
            }
            _ => {
                let op = op(
                    "addi addi subi subi muli muli andi ori xori maxsi minsi maxui minui",
                    "add sub mul and or xor maxs mins maxu minu",
                );
                self.binary(&op, &a, &operand())
            }
        }
    }

    fn float_operation(&self, a: Var, operand: &dyn Fn() -> Var) -> Var {
        let ty = &a.ty;
        match self.between(0, 29) {
            0..=3 => self.unary(self.word("arith.negf arith.negf math.absf math.absf math.sqrt math.floor math.ceil math.trunc math.round math.roundeven"), &a),
            4..=6 => self.unary(&format!("math.{}", self.word(APPROXIMATED)), &a),
            7 => self.binary(self.word("math.powf math.atan2 math.copysign arith.remf"), &a, &operand()),
            8 => self.temporary(ty, format!("math.fma {a}, {}, {}", operand(), operand().typed())),
            9 => match self.between(0, 2) {
                0 => self.temporary(ty, format!("math.clampf {a} to [{}, {}] : {ty}", operand(), operand())),
                1 => {
                    let power = self.one_of(&[0.0, 1.0, 2.0, 3.0, 0.5, -0.5, -1.0, -2.0, 0.75]);
                    self.binary("math.powf", &a, &self.constant_of(ty, power.into()))
                }
                _ => {
                    let power = self.integer(&ty.with_element("i32"), self.between(0, 12) as i64 - 5);
                    self.temporary(ty, format!("math.fpowi {a}, {power} : {ty}, {}", power.ty))
                }
            },
            10..=13 => self.binary(self.word("arith.maximumf arith.minimumf arith.maxnumf arith.minnumf"), &a, &operand()),
            _ => self.binary(self.word("arith.addf arith.addf arith.subf arith.mulf arith.mulf arith.divf"), &a, &operand()),
        }
    }

    fn complex_operation(&self, a: Var, operand: &dyn Fn() -> Var) -> Var {
        match self.between(0, 5) {
            0 => self.unary(self.word("complex.neg complex.conj"), &a),
            1 => self.unary(
                &format!(
                    "complex.{}",
                    self.word("sign sqrt rsqrt exp expm1 log log1p sin cos tan tanh")
                ),
                &a,
            ),
            _ => self.binary(
                self.word("complex.add complex.sub complex.mul complex.mul complex.div"),
                &a,
                &operand(),
            ),
        }
    }

    /// An op whose steps a reduction may take in any order.
    pub fn combiner(&self, element: Element) -> &'static str {
        self.word(match element {
            _ if is_complex(element) => "complex.add",
            _ if is_float(element) => "arith.addf arith.addf arith.addf arith.addf arith.mulf arith.maximumf arith.minimumf arith.maxnumf arith.minnumf",
            _ => "arith.addi arith.addi arith.addi arith.muli arith.andi arith.ori arith.xori arith.maxsi arith.minsi arith.maxui arith.minui",
        })
    }

    /// One step of a reduction, with its operands in either order.
    pub fn accumulate(&self, total: &Var, term: &Var) -> Var {
        let (a, b) = self.one_of(&[(total, term), (term, total)]);
        self.binary(self.combiner(total.ty.element), a, b)
    }
}
