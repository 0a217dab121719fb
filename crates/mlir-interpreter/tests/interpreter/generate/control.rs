//! Steps that put other steps inside branches, loops and functions.

use std::slice::from_ref;

use itertools::Itertools;

use super::types::{Kind, Ty, Var, list, typed, types};
use super::{Generator, Step, mentioned};

pub const STEPS: &[Step] = &[
    Generator::branch,
    Generator::switch,
    Generator::counted_loop,
    Generator::while_loop,
    Generator::unstructured,
    Generator::call,
    Generator::tiled,
];

fn types_of(vars: &[Var]) -> Vec<Ty> {
    vars.iter().map(|var| var.ty.clone()).collect()
}

fn bindings(names: &[Var], values: &[Var]) -> String {
    list(
        names
            .iter()
            .zip(values)
            .map(|(name, value)| format!("{name} = {value}")),
    )
}

impl Generator {
    pub fn flag(&self) -> Var {
        if self.chance(0.4) {
            self.scalar("i1")
        } else {
            self.condition(&Ty::scalar("i1"), &[], 1)
        }
    }

    /// A value of the same type, made from `x`.
    pub fn changed(&self, x: &Var) -> Var {
        if x.ty.kind != Kind::Tensor {
            return self.offer(self.expression(&x.ty, from_ref(x), 2));
        }
        let changed = match self.between(0, 3) {
            0 => self.store(x),
            1 => self.insert_slice(x),
            _ => None,
        };
        changed.unwrap_or_else(|| self.update(x))
    }

    /// The values that a region takes and gives. There are none once regions nest deeply.
    fn carried(&self) -> Option<Vec<Var>> {
        let kinds = [
            Kind::Scalar,
            self.one_of(&[Kind::Scalar, Kind::Tensor, Kind::Tensor, Kind::Vector]),
        ];
        (self.depth.get() < 2).then(|| {
            (0..self.between(1, 3))
                .map(|_| self.subject(&[self.one_of(&kinds)]))
                .collect()
        })
    }

    fn renamed(&self, vars: &[Var]) -> Vec<Var> {
        vars.iter().map(|var| self.fresh(&var.ty)).collect()
    }

    /// Takes some steps, and gives a successor for each of `vars`: itself, another value, or a new one.
    fn successors(&self, vars: &[Var]) -> Vec<Var> {
        self.take_steps(self.between(0, 2));
        let successor = |var: &Var| match self.between(0, 5) {
            0 => var.clone(),
            1 | 2 => self.any(&var.ty),
            _ => self.changed(var),
        };
        vars.iter().map(successor).collect()
    }

    fn yielding(&self, arguments: &[Var], vars: &[Var]) -> String {
        self.region(arguments, || {
            self.line(format!("scf.yield {}", typed(&self.successors(vars))))
        })
    }

    fn branch(&self) -> Option<()> {
        let vars = self.carried()?;
        let (flag, then, otherwise) = (
            self.flag(),
            self.yielding(&[], &vars),
            self.yielding(&[], &vars),
        );
        self.define_all(
            &types_of(&vars),
            format!(
                "scf.if {flag} -> ({}) {then} else {otherwise}",
                types(&vars)
            ),
        );
        Some(())
    }

    fn switch(&self) -> Option<()> {
        let (vars, index) = (self.carried()?, Ty::scalar("index"));
        let labels = (0..self.between(0, 3))
            .map(|_| self.one_of(&[0, 1, 2, 3, -1, (1i64 << 32) + 3, 1 << 32]))
            .unique();
        let cases = labels
            .map(|label| format!("case {label} {} ", self.yielding(&[], &vars)))
            .join("");
        let chosen = match self.between(0, 2) {
            0 => self.any(&index),
            _ => self.binary(
                "arith.addi",
                &self.symbol(self.between(0, 3)),
                &self.integer(&index, self.one_of(&[0, 0, -1, 1 << 32])),
            ),
        };
        self.define_all(
            &types_of(&vars),
            format!(
                "scf.index_switch {chosen} -> {} {cases}default {}",
                types(&vars),
                self.yielding(&[], &vars)
            ),
        );
        Some(())
    }

    fn counted_loop(&self) -> Option<()> {
        let (vars, ty) = (
            self.carried()?,
            Ty::scalar(self.word("index index index i32 i8 i64")),
        );
        let start = self.one_of(&[0, 0, 0, 1, 5, 100]);
        let step = self.one_of(&[1, 1, 2, 3]);
        let shift = self.integer(&ty, self.one_of(&[0, 0, 0, -3, -103]));
        let bound = |number| self.convert(&self.symbol(number), ty.element);
        let [start, end] = [start, start + self.between(0, 3 * step)]
            .map(|at| self.binary("arith.addi", &bound(at), &shift));
        let (step, counter, names) = (
            self.integer(&ty, step as i64),
            self.fresh(&ty),
            self.renamed(&vars),
        );
        let body = self.yielding(&[&names[..], from_ref(&counter)].concat(), &names);
        let header = format!(
            "scf.for {} {counter} = {start} to {end} step {step}",
            self.maybe(0.1, "unsigned")
        );
        self.define_all(
            &types_of(&vars),
            format!(
                "{header} iter_args({}) -> ({}) : {ty} {body}",
                bindings(&names, &vars),
                types(&vars)
            ),
        );
        Some(())
    }

    fn while_loop(&self) -> Option<()> {
        let vars = [vec![self.constant_index(0)], self.carried()?].concat();
        let (limit, before, mut forwarded) = (
            self.symbol(self.between(0, 3)),
            self.renamed(&vars),
            Vec::new(),
        );
        let first = self.region(&before, || {
            let mut more = self.compare("slt", &before[0], &limit);
            if self.chance(0.3) {
                more = self.binary("arith.andi", &more, &self.flag());
            }
            self.offer(more.clone());
            forwarded = [
                &before[..1],
                &if self.chance(0.5) {
                    self.successors(&before[1..])
                } else {
                    before[1..].to_vec()
                },
            ]
            .concat();
            forwarded.extend(self.chance(0.4).then(|| self.one_of(&forwarded)));
            self.line(format!("scf.condition({more}) {}", typed(&forwarded)));
        });
        let after = self.renamed(&forwarded);
        let second = self.block(&after, || {
            let next = [
                vec![self.binary("arith.addi", &after[0], &self.constant_index(1))],
                self.successors(&after[1..vars.len()]),
            ];
            self.line(format!("scf.yield {}", typed(&next.concat())));
        });
        let signature = format!("({}) -> ({})", types(&vars), types(&after));
        self.define_all(
            &types_of(&after),
            format!(
                "scf.while ({}) : {signature} {first} do {second}",
                bindings(&before, &vars)
            ),
        );
        Some(())
    }

    /// A loop or a diamond of `cf` branches, over scalars.
    fn unstructured(&self) -> Option<()> {
        (self.depth.get() == 0).then_some(())?;
        let vars = [
            self.constant_index(0),
            self.subject(&[Kind::Scalar]),
            self.subject(&[Kind::Scalar]),
        ];
        let (limit, head, exit) = (
            self.symbol(self.between(0, 4)),
            self.renamed(&vars),
            self.renamed(&vars),
        );
        let body = self.region(&[], || {
            let label = |name, vars: &[Var]| {
                self.line(format!("^{name}({}):", list(vars.iter().map(Var::typed))))
            };
            self.line(format!(
                "cf.cond_br {}, ^head({1}), ^exit({1})",
                self.flag(),
                typed(&vars)
            ));
            label("head", &head);
            let counter = self.binary("arith.addi", &head[0], &self.constant_index(1));
            let next = [
                counter.clone(),
                self.expression(&head[1].ty, &head, 2),
                self.expression(&head[2].ty, &head, 2),
            ];
            self.line(format!(
                "cf.cond_br {}, ^head({}), ^exit({})",
                self.compare("slt", &counter, &limit),
                typed(&next),
                typed(self.one_of(&[&next[..], &head]))
            ));
            label("exit", &exit);
            self.line(format!("scf.yield {}", typed(&exit)));
        });
        self.define_all(
            &types_of(&vars),
            format!("scf.execute_region -> ({}) {body}", types(&vars)),
        );
        Some(())
    }

    /// Moves some steps to a function, whose parameters are the outer values that they name.
    fn call(&self) -> Option<()> {
        (self.depth.get() == 0).then_some(())?;
        let (first_id, start, mut results) = (
            self.vars.borrow().len(),
            self.scope.borrow().len(),
            Vec::new(),
        );
        let body = self.region(&[], || {
            self.take_steps(self.between(1, 3));
            results = self
                .loose_ends(start)
                .into_iter()
                .filter(|var| var.ty.kind != Kind::MemRef)
                .collect();
            self.line(format!("func.return {}", typed(&results)));
        });
        let is_outer =
            |&id: &usize| id < first_id || self.parameters.borrow().iter().any(|p| p.var.id == id);
        let outer = mentioned(&body)
            .unique()
            .filter(is_outer)
            .map(|id| self.vars.borrow()[id].clone())
            .collect_vec();
        let (name, returned) = (
            format!("@function{}", self.symbols.borrow().len()),
            types(&results),
        );
        let attributes = self.maybe(0.3, "attributes {no_inline}");
        let parameters = list(outer.iter().map(Var::typed));
        self.symbols.borrow_mut().push(format!(
            "func.func private {name}({parameters}) -> ({returned}) {attributes} {body}\n"
        ));
        for _ in 0..self.between(1, 2) {
            self.define_all(
                &types_of(&results),
                format!(
                    "func.call {name}({}) : ({}) -> ({returned})",
                    list(&outer),
                    types(&outer)
                ),
            );
        }
        Some(())
    }

    /// Updates a tensor a tile at a time, in order or in parallel.
    fn tiled(&self) -> Option<()> {
        let x = self.subject(&[Kind::Tensor]);
        let (ty, d, tile) = (
            &x.ty,
            self.below(x.ty.rank())?,
            self.one_of(&[1, 2, 4, 8, 16]),
        );
        (self.depth.get() < 2 && ty.count() > 0).then_some(())?;
        let (end, at, shared) = (
            self.index(ty.dims[d].size),
            self.fresh(&Ty::scalar("index")),
            self.fresh(ty),
        );
        let is_parallel = self.chance(0.5);
        let body = self.region(from_ref(&at), || {
            let mut sizes = ty.dims.iter().map(|&dim| self.mixed(&[dim])).collect_vec();
            sizes[d] = self
                .temporary(
                    &at.ty,
                    format!("affine.min affine_map<(i, n) -> ({tile}, n - i)>({at}, {end})"),
                )
                .to_string();
            let offsets = list((0..ty.rank()).map(|other| {
                if other == d {
                    at.to_string()
                } else {
                    "0".into()
                }
            }));
            let place = format!(
                "[{offsets}] [{}] [{}]",
                list(sizes),
                list(vec![1; ty.rank()])
            );
            let mut part = ty.clone();
            part.dims[d].dynamic = true;
            let [input, output] = [&self.any(ty), &shared].map(|whole| {
                self.temporary(
                    &part,
                    format!("tensor.extract_slice {whole}{place} : {ty} to {part}"),
                )
            });
            let insertion = format!(
                "{} into {shared}{place} : {part} into {ty}",
                self.combine(&input, &output)
            );
            self.line(match is_parallel {
                true => {
                    format!("scf.forall.in_parallel {{ tensor.parallel_insert_slice {insertion} }}")
                }
                false => format!(
                    "scf.yield {}",
                    self.temporary(ty, format!("tensor.insert_slice {insertion}"))
                        .typed()
                ),
            });
        });
        self.define(ty, match is_parallel {
            true => format!("scf.forall ({at}) = (0) to ({end}) step ({tile}) shared_outs({shared} = {x}) -> ({ty}) {body}"),
            false => format!("scf.for {at} = {} to {end} step {} iter_args({shared} = {x}) -> ({ty}) {body}", self.constant_index(0), self.constant_index(tile)),
        });
        Some(())
    }
}
