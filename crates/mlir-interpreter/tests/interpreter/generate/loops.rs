//! Steps that write nests of `scf` or `affine` loops over memrefs.

use std::slice::from_ref;

use itertools::Itertools;

use super::types::{Kind, Ty, Var, is_float, is_integer, list, pick};
use super::{Generator, Step};

pub const STEPS: &[Step] = &[
    Generator::nest,
    Generator::nest,
    Generator::nest,
    Generator::parallel,
    Generator::spelled_product,
    Generator::index_arithmetic,
];

/// The loops around a statement.
#[derive(Clone)]
struct Nest {
    is_affine: bool,
    /// Each counter, and a number that it stays below.
    counters: Vec<(Var, usize)>,
    /// Statements share these few, so that they depend on each other.
    buffers: Vec<Var>,
}

impl Generator {
    fn nest(&self) -> Option<()> {
        (self.depth.get() < 2).then_some(())?;
        let extents = self.sizes(self.between(1, 3), self.most_elements / 2);
        let buffer = |_| {
            let dims = self
                .permutation(extents.len())
                .into_iter()
                .take(self.between(1, 2))
                .sorted();
            let sizes = dims
                .map(|d| extents[d].max(1) + self.one_of(&[0, 0, 1, 2]))
                .collect_vec();
            let found = self
                .recent(|var| var.ty.kind == Kind::MemRef && var.ty.count() > 0)
                .filter(|_| self.chance(0.3));
            found.unwrap_or_else(|| {
                self.offer(self.source(&self.shaped(Kind::MemRef, self.element(), &sizes)))
            })
        };
        let buffers = (0..self.between(1, 4)).map(buffer).collect();
        self.write_loop(
            &Nest {
                is_affine: self.chance(0.5),
                counters: Vec::new(),
                buffers,
            },
            &extents,
        );
        Some(())
    }

    /// Gives the loop's total, if it has one.
    fn write_loop(&self, outer: &Nest, extents: &[usize]) -> Option<Var> {
        let (counter, mut nest) = (self.fresh(&Ty::scalar("index")), outer.clone());
        let (first, step) = (
            self.one_of(&[0, 0, 0, 1]),
            self.one_of(&[1, 1, 1, 1, 1, 2, 3]),
        );
        let (mut start, mut end, mut limit) = (None, self.symbol(extents[0]), extents[0]);
        let mut end_text = end.to_string();
        match (outer.counters.last(), self.between(0, 7)) {
            (Some((above, _)), 0) => start = Some(above.clone()),
            (Some((above, bound)), 1) if *bound <= 2 * extents[0] => {
                (end, end_text, limit) = (
                    above.clone(),
                    format!("affine_map<(i) -> (i)>({above})"),
                    *bound,
                );
            }
            _ => {}
        }
        let header = if nest.is_affine {
            let start = start.map_or(first.to_string(), |above| {
                format!("affine_map<(i) -> (i)>({above})")
            });
            format!("affine.for {counter} = {start} to {end_text} step {step}")
        } else {
            format!(
                "scf.for {counter} = {} to {end} step {}",
                start.unwrap_or_else(|| self.constant_index(first)),
                self.constant_index(step)
            )
        };
        nest.counters.push((counter, limit));
        let initial = self
            .chance(0.3)
            .then(|| self.scalar(self.one_of(&nest.buffers).ty.element));
        let total = initial.as_ref().map(|initial| self.fresh(&initial.ty));
        let body = self.region(&[], || {
            let mut inner = None;
            if extents.len() > 1 {
                if self.chance(0.2) {
                    self.statement(&nest, None);
                }
                inner = self.write_loop(&nest, &extents[1..]);
            }
            let least = usize::from(total.is_none() && (extents.len() == 1 || inner.is_some()));
            for _ in 0..self.one_of(&[least, least, least, least + 1]) {
                self.statement(&nest, inner.clone());
            }
            if let Some(total) = &total {
                let next = match self.chance(0.8) {
                    true => self.accumulate(total, &self.computed(&nest, &total.ty, inner)),
                    false => self.computed(&nest, &total.ty, Some(total.clone())),
                };
                self.line(format!(
                    "{}.yield {}",
                    if nest.is_affine { "affine" } else { "scf" },
                    next.typed()
                ));
            }
        });
        let Some((total, initial)) = total.zip(initial) else {
            self.line(format!("{header} {body}"));
            return None;
        };
        Some(self.define(
            &total.ty,
            format!(
                "{header} iter_args({total} = {initial}) -> ({}) {body}",
                total.ty
            ),
        ))
    }

    /// An index below `size`, as an affine expression or as a value.
    fn loop_subscript(&self, nest: &Nest, size: usize, usual: usize) -> String {
        let fitting = nest
            .counters
            .iter()
            .filter(|(_, limit)| *limit <= size)
            .cloned()
            .collect_vec();
        let (counter, limit) = match nest.counters.get(usual) {
            Some(usual) if usual.1 <= size && self.chance(0.7) => usual.clone(),
            _ if !fitting.is_empty() && self.chance(0.9) => self.one_of(&fitting),
            _ => self.one_of(&nest.counters),
        };
        let (other, other_limit) = self.one_of(&nest.counters);
        let apply = |(left, text): (Var, String),
                     symbol: &str,
                     op: &str,
                     right: Result<Var, usize>| match nest.is_affine {
            true => (
                left,
                format!(
                    "({text} {symbol} {})",
                    right.map_or_else(|n| n.to_string(), |var| var.to_string())
                ),
            ),
            false => {
                let result =
                    self.binary(op, &left, &right.unwrap_or_else(|n| self.constant_index(n)));
                (result.clone(), result.to_string())
            }
        };
        let plain = (counter.clone(), counter.to_string());
        let (subscript, end) = match self.between(0, 19) {
            0..=3 => {
                let shift = self.between(0, size.saturating_sub(limit).min(3));
                (apply(plain, "+", "arith.addi", Err(shift)), limit + shift)
            }
            4 => (
                apply(plain, "+", "arith.addi", Ok(other)),
                limit + other_limit,
            ),
            5 => (apply(plain, "*", "arith.muli", Err(2)), 2 * limit),
            6 => (
                apply(plain, "floordiv", "arith.divui", Err(2)),
                limit.div_ceil(2),
            ),
            7 if limit <= size && nest.is_affine => return format!("{} - {counter}", size - 1),
            7 if limit <= size => {
                return self
                    .binary("arith.subi", &self.index(size - 1), &counter)
                    .to_string();
            }
            8 if nest.is_affine => return self.between(0, size - 1).to_string(),
            8 => {
                // An index that depends on the data, as in a histogram.
                let keys = nest
                    .buffers
                    .iter()
                    .filter(|keys| is_integer(keys.ty.element))
                    .take(1);
                let keys = keys
                    .map(|keys| self.read(nest, keys, &self.place(nest, keys)))
                    .collect_vec();
                return self.position(size, &keys).unwrap().to_string();
            }
            _ => (plain, limit),
        };
        if end <= size {
            subscript.1
        } else {
            apply(subscript, "mod", "arith.remui", Err(size)).1
        }
    }

    fn place(&self, nest: &Nest, buffer: &Var) -> String {
        let skipped = self.one_of(&[0, nest.counters.len().saturating_sub(buffer.ty.rank())]);
        let subscripts = buffer
            .ty
            .dims
            .iter()
            .enumerate()
            .map(|(d, dim)| self.loop_subscript(nest, dim.size, d + skipped));
        format!("{buffer}[{}] : {}", list(subscripts), buffer.ty)
    }

    fn read(&self, nest: &Nest, buffer: &Var, place: &str) -> Var {
        self.temporary(
            &Ty::scalar(buffer.ty.element),
            format!("{}.load {place}", nest.memory_dialect()),
        )
    }

    /// An expression of some loads, and of `extra`.
    fn computed(&self, nest: &Nest, ty: &Ty, extra: Option<Var>) -> Var {
        let buffers = (0..self.between(1, 3)).map(|_| self.one_of(&nest.buffers));
        let mut inputs = buffers
            .map(|buffer| self.read(nest, &buffer, &self.place(nest, &buffer)))
            .collect_vec();
        if let [a, b] = &inputs[..]
            && is_float(ty.element)
            && self.chance(0.5)
        {
            return self.binary(
                "arith.mulf",
                &self.convert(a, ty.element),
                &self.convert(b, ty.element),
            );
        }
        inputs.extend(
            extra
                .into_iter()
                .chain(self.chance(0.2).then(|| self.one_of(&nest.counters).0)),
        );
        self.expression(ty, &inputs, self.between(0, 2))
    }

    fn statement(&self, nest: &Nest, extra: Option<Var>) {
        let store = || {
            let target = self.one_of(&nest.buffers);
            let (place, mut value) = (
                self.place(nest, &target),
                self.computed(nest, &Ty::scalar(target.ty.element), extra),
            );
            if self.chance(0.4) {
                value = self.accumulate(&self.read(nest, &target, &place), &value);
            }
            self.line(format!("{}.store {value}, {place}", nest.memory_dialect()));
        };
        let [(i, _), (j, _)] = [(); 2].map(|()| self.one_of(&nest.counters));
        match self.between(0, 11) {
            0 if nest.is_affine => {
                let set = self.one_of(&[
                    "i - j >= 0",
                    "i - j == 0",
                    "i - 2 >= 0, 5 - j >= 0",
                    "i mod 2 == 0",
                ]);
                self.line(format!(
                    "affine.if affine_set<(i, j) : ({set})>({i}, {j}) {}",
                    self.region(&[], store)
                ));
            }
            1 => self.line(format!(
                "scf.if {} {}",
                self.computed(nest, &Ty::scalar("i1"), Some(i)),
                self.region(&[], store)
            )),
            _ => store(),
        }
    }

    /// A matrix product in any order of loops, whose output may be one of its inputs.
    fn spelled_product(&self) -> Option<()> {
        (self.depth.get() == 0).then_some(())?;
        let (element, sizes) = (self.real_element(), self.sizes(3, 4 * self.most_elements));
        let counters = [(); 3].map(|()| self.fresh(&Ty::scalar("index")));
        let [a, b, c] = [
            self.one_of(&[[0, 2], [2, 0]]),
            self.one_of(&[[2, 1], [1, 2]]),
            [0, 1],
        ]
        .map(|dims| {
            let buffer = self.sized(Kind::MemRef, element, &pick(&sizes, &dims));
            format!(
                "{buffer}[{}] : {}",
                list(pick(&counters, &dims)),
                self.offer(buffer.clone()).ty
            )
        });
        let (ends, ty) = (
            sizes.iter().map(|&size| self.symbol(size)).collect_vec(),
            Ty::scalar(element),
        );
        let mut text = self.region(&[], || {
            let [x, y, total] =
                [&a, &b, &c].map(|place| self.temporary(&ty, format!("affine.load {place}")));
            let [multiply, add] = if is_float(element) {
                ["arith.mulf", "arith.addf"]
            } else {
                ["arith.muli", "arith.addi"]
            };
            self.line(format!(
                "affine.store {}, {c}",
                self.binary(add, &total, &self.binary(multiply, &x, &y))
            ));
        });
        for d in self.permutation(3) {
            text = format!("{{ affine.for {} = 0 to {} {text} }}", counters[d], ends[d]);
        }
        self.line(&text[2..text.len() - 2]);
        Some(())
    }

    /// Each iteration writes its own element, and may add to a total.
    fn parallel(&self) -> Option<()> {
        let x = Some(self.subject(&[Kind::MemRef]))
            .filter(|x| x.ty.rank() > 0 && self.depth.get() < 2)?;
        let out =
            self.offer(self.destination(&x.ty.with_element(self.element()), from_ref(&x), true));
        let counters =
            x.ty.dims
                .iter()
                .map(|_| self.fresh(&Ty::scalar("index")))
                .collect_vec();
        let (index, ty) = (list(&counters), Ty::scalar(x.ty.element));
        let ends =
            x.ty.dims
                .iter()
                .map(|dim| self.symbol(dim.size))
                .collect_vec();
        let steps = ends
            .iter()
            .map(|_| self.one_of(&[1, 1, 1, 2]))
            .collect_vec();
        let body = |last: &dyn Fn(&Var) -> String| {
            self.region(&[], || {
                let element = self.load_at(&x, &index);
                let inputs = [element.clone(), element.clone(), self.one_of(&counters)];
                let value = self.expression(&Ty::scalar(out.ty.element), &inputs, 2);
                self.line(format!("memref.store {value}, {out}[{index}] : {}", out.ty));
                self.line(last(&element));
            })
        };
        let zeros = list(vec![0; ends.len()]);
        match self.between(0, 2) {
            0 => self.line(format!(
                "scf.forall ({index}) = ({zeros}) to ({}) step ({}) {}",
                list(&ends),
                list(&steps),
                body(&|_| String::new())
            )),
            1 if is_float(ty.element) || ty.element == "i32" => {
                let kind = self.word(if ty.element == "i32" {
                    "addi muli andi ori"
                } else {
                    "addf maximumf minimumf"
                });
                let ends = list(ends.iter().map(|end| format!("symbol({end})")));
                let body = body(&|element| format!("affine.yield {}", element.typed()));
                self.define(&ty, format!("affine.parallel ({index}) = ({zeros}) to ({ends}) step ({}) reduce (\"{kind}\") -> {ty} {body}", list(&steps)));
            }
            _ => {
                let body = body(&|element| {
                    let pair = [self.fresh(&ty), self.fresh(&ty)];
                    let reducer = self.block(&pair, || {
                        self.line(format!(
                            "scf.reduce.return {}",
                            self.accumulate(&pair[0], &pair[1]).typed()
                        ))
                    });
                    format!("scf.reduce({}) {reducer}", element.typed())
                });
                let [starts, steps] = [vec![0; ends.len()], steps]
                    .map(|numbers| list(numbers.into_iter().map(|n| self.constant_index(n))));
                self.define(&ty, format!("scf.parallel ({index}) = ({starts}) to ({}) step ({steps}) init ({}) -> {ty} {body}", list(&ends), self.any(&ty)));
            }
        }
        Some(())
    }
}

impl Nest {
    fn memory_dialect(&self) -> &'static str {
        if self.is_affine { "affine" } else { "memref" }
    }
}
