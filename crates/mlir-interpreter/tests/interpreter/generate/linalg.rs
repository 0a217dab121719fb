//! Steps that apply `linalg.generic` to tensors or to memrefs.

use std::slice::from_ref;

use itertools::Itertools;

use super::types::{
    Kind, Ty, Var, affine_map, is_complex, is_float, list, pick, projection, typed, types,
};
use super::{Generator, Step};

pub const STEPS: &[Step] = &[
    Generator::generic,
    Generator::generic,
    Generator::generic,
    |g| {
        g.update(&g.array());
        Some(())
    },
    Generator::search,
    Generator::named_elementwise,
    Generator::map,
    Generator::reduce,
    Generator::transpose,
    Generator::broadcast,
    Generator::softmax,
    Generator::pack,
];

impl Generator {
    /// Writes an op that updates `outs`, and gives their new values.
    pub fn updating(&self, outs: &[Var], text: String, arrow: bool) -> Vec<Var> {
        if outs[0].ty.kind == Kind::MemRef {
            self.line(text);
            return outs.iter().map(|out| self.offer(out.clone())).collect();
        }
        let text = match outs {
            _ if !arrow => text,
            [out] => format!("{text} -> {}", out.ty),
            _ => format!("{text} -> ({})", types(outs)),
        };
        self.define_all(&outs.iter().map(|out| out.ty.clone()).collect_vec(), text)
    }

    pub fn named(&self, op: &str, ins: &[Var], out: &Var) -> Var {
        self.updating(
            from_ref(out),
            format!("linalg.{op} ins({}) outs({})", typed(ins), out.typed()),
            true,
        )
        .remove(0)
    }

    pub fn scalars_of(&self, arrays: &[Var]) -> Vec<Var> {
        arrays
            .iter()
            .map(|array| self.fresh(&Ty::scalar(array.ty.element)))
            .collect()
    }

    /// `body` gets the elements of `ins` and of `outs`, and gives the new ones of `outs`.
    fn write_generic(
        &self,
        maps: &[String],
        reduced: &[bool],
        ins: &[Var],
        outs: &[Var],
        body: impl FnOnce(&[Var], &[Var]) -> Vec<Var>,
    ) -> Vec<Var> {
        let (inputs, outputs) = (self.scalars_of(ins), self.scalars_of(outs));
        // An output's element stays out of scope, so that only `body` decides how it is used.
        let region = self.region(&inputs, || {
            self.line(format!(
                "^entry({}):",
                list(inputs.iter().chain(&outputs).map(Var::typed))
            ));
            self.line(format!("linalg.yield {}", typed(&body(&inputs, &outputs))));
        });
        let iterators = list(reduced.iter().map(|&reduced| {
            if reduced {
                "\"reduction\""
            } else {
                "\"parallel\""
            }
        }));
        let ins = if ins.is_empty() {
            String::new()
        } else {
            format!("ins({})", typed(ins))
        };
        let attributes = format!(
            "{{indexing_maps = [{}], iterator_types = [{iterators}]}}",
            list(maps)
        );
        self.updating(
            outs,
            format!(
                "linalg.generic {attributes} {ins} outs({}) {region}",
                typed(outs)
            ),
            true,
        )
    }

    fn loop_index(&self, dim: usize) -> Var {
        self.temporary(&Ty::scalar("index"), format!("linalg.index {dim} : index"))
    }

    /// An index expression of loop `d`, and the size that it needs.
    fn subscript(&self, loops: &[usize], d: usize) -> (String, usize) {
        let (size, other, k) = (
            loops[d],
            self.between(0, loops.len() - 1),
            self.between(2, 3),
        );
        match self.between(0, 24) {
            _ if loops.contains(&0) => (format!("d{d}"), size),
            0 => (format!("d{d} + d{other}"), size + loops[other] - 1),
            1 => (format!("d{d} * {k}"), size * k),
            2 => (format!("d{d} + {k}"), size + k),
            3 => (format!("d{d} floordiv {k}"), size.div_ceil(k)),
            4 => (format!("d{d} mod {k}"), k),
            5 => (format!("{} - d{d}", size - 1), size),
            6 => (format!("{}", k - 2), k - 1),
            _ => (format!("d{d}"), size),
        }
    }

    pub fn some_order(&self, dims: &[usize]) -> Vec<usize> {
        if self.chance(0.7) {
            dims.to_vec()
        } else {
            pick(dims, &self.permutation(dims.len()))
        }
    }

    fn generic(&self) -> Option<()> {
        let x = self.array();
        let (kind, mut loops) = (x.ty.kind, x.ty.sizes());
        let order = self.some_order(&(0..loops.len()).collect_vec());
        order
            .iter()
            .zip(x.ty.sizes())
            .for_each(|(&d, size)| loops[d] = size);
        let (mut ins, mut maps) = (vec![x], Vec::new());
        let extra = self.size();
        if self.chance(0.25) && ins[0].ty.count() * extra <= 2 * self.most_elements {
            loops.push(extra);
            ins.push(self.sized(kind, self.element(), &[extra]));
            maps.push(projection(loops.len(), &[loops.len() - 1]));
        }
        let count = loops.len();
        maps.insert(0, projection(count, &order));
        for _ in 0..self.between(0, 2) {
            let dims = self.some_order(&self.subset(count, 0.8));
            let (subscripts, sizes): (Vec<_>, Vec<_>) =
                dims.iter().map(|&d| self.subscript(&loops, d)).unzip();
            (sizes.iter().product::<usize>() <= self.most_elements).then_some(())?;
            ins.push(self.sized(kind, self.element(), &sizes));
            maps.push(affine_map(count, subscripts));
        }
        let parallel = self.subset(count, self.one_of(&[1.0, 1.0, 0.5]));
        let reduces = parallel.len() < count;
        let (is_read, mut outs) = (reduces || self.chance(0.3), Vec::new());
        for _ in 0..self.one_of(&[1, 1, 1, 2]) {
            let mut places = self
                .some_order(&parallel)
                .iter()
                .map(|&d| (format!("d{d}"), loops[d]))
                .collect_vec();
            // These write only a part of the output.
            match (self.between(0, 24), self.below(places.len())) {
                _ if loops.contains(&0) => {}
                (0, Some(at)) => places.push(places[at].clone()),
                (1, Some(at)) => places[at] = (format!("{} * 2", places[at].0), places[at].1 * 2),
                (2, Some(at)) => places[at] = (format!("{} + 1", places[at].0), places[at].1 + 2),
                (3, _) => places.push(("1".into(), 2)),
                _ => {}
            }
            let (subscripts, sizes): (Vec<_>, Vec<_>) = places.into_iter().unzip();
            let ty = self.limited(self.shaped(
                kind,
                self.one_of(&[self.element(), ins[0].ty.element]),
                &sizes,
            ))?;
            outs.push(self.destination(&ty, &[&ins[..], &outs].concat(), is_read));
            maps.push(affine_map(count, subscripts));
        }
        let reduced = (0..count).map(|d| !parallel.contains(&d)).collect_vec();
        self.write_generic(&maps, &reduced, &ins, &outs, |inputs, outputs| {
            let mut inputs = inputs.to_vec();
            inputs.extend(
                self.subset(count, 0.12)
                    .into_iter()
                    .map(|d| self.loop_index(d)),
            );
            inputs.extend_from_slice(if is_read && !reduces { outputs } else { &[] });
            let value = |output: &Var| match self.element_from(output.ty.element, &inputs) {
                term if reduces => self.accumulate(output, &term),
                value => value,
            };
            outputs.iter().map(value).collect()
        });
        Some(())
    }

    /// Changes each element of `x` in place.
    pub fn update(&self, x: &Var) -> Var {
        let input = self.sized(x.ty.kind, x.ty.element, &x.ty.sizes());

        self.combine(if x.may_overlap(&input) { x } else { &input }, x)
    }

    /// Replaces each element of `out` by an expression of it and of the same element of `input`.
    pub fn combine(&self, input: &Var, out: &Var) -> Var {
        let rank = out.ty.rank();
        let maps = vec![projection(rank, &(0..rank).collect_vec()); 2];
        let body = |inputs: &[Var], outputs: &[Var]| {
            vec![self.element_from(out.ty.element, &[inputs, outputs].concat())]
        };
        self.write_generic(
            &maps,
            &vec![false; rank],
            from_ref(input),
            from_ref(out),
            body,
        )
        .remove(0)
    }

    /// The best element along a dimension, and its position.
    fn search(&self) -> Option<()> {
        let x = Some(self.array()).filter(|x| !is_complex(x.ty.element))?;
        let (rank, along) = (x.ty.rank(), self.below(x.ty.rank())?);
        let kept = (0..rank).filter(|&d| d != along).collect_vec();
        let ty = x.ty.with_dims(pick(&x.ty.dims, &kept));
        let best = self.destination(&ty, from_ref(&x), true);
        let place = self.destination(
            &ty.with_element(self.word("i32 i64 index")),
            &[x.clone(), best.clone()],
            true,
        );
        let maps = [
            projection(rank, &(0..rank).collect_vec()),
            projection(rank, &kept),
            projection(rank, &kept),
        ];
        let predicate = self.word(if is_float(ty.element) {
            "ogt olt oge ole ugt"
        } else {
            "sgt slt sge ult ule"
        });
        self.write_generic(
            &maps,
            &(0..rank).map(|d| d == along).collect_vec(),
            &[x],
            &[best, place],
            |x, old| {
                let (is_better, here) = (
                    self.compare(predicate, &x[0], &old[0]),
                    self.loop_index(along),
                );
                vec![
                    self.select(&is_better, &x[0], &old[0]),
                    self.select(&is_better, &self.convert(&here, old[1].ty.element), &old[1]),
                ]
            },
        );
        Some(())
    }
}
