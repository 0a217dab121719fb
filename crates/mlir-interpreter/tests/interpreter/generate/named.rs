//! Steps that apply `linalg`'s named ops, apart from its contractions.

use std::slice::from_ref;

use itertools::Itertools;

use super::Generator;
use super::types::{Dim, Kind, Ty, Var, is_complex, is_float, list, pick, typed};

impl Generator {
    pub fn named_elementwise(&self) -> Option<()> {
        let x = self.array();
        let like = |element| self.sized(x.ty.kind, element, &x.ty.sizes());
        let (op, ins) = match (self.between(0, 5), x.ty.element) {
            (0, element) => ("fill", vec![self.scalar(element)]),
            (1, _) | (_, "i1" | "index") => ("copy", vec![x.clone()]),
            (2, element) => ("select", vec![like("i1"), x.clone(), like(element)]),
            (3, element) if is_float(element) => (
                self.word(
                    "abs ceil floor negf exp log sqrt rsqrt square tanh erf reciprocal round",
                ),
                vec![x.clone()],
            ),
            (_, element) if is_float(element) => (
                self.word("add sub mul div max min"),
                vec![x.clone(), like(element)],
            ),
            (_, element) if is_complex(element) => {
                (self.word("add sub mul"), vec![x.clone(), like(element)])
            }
            (_, element) => (
                self.word("add sub mul max min"),
                vec![x.clone(), like(element)],
            ),
        };
        let has_kind = !["fill", "copy"].contains(&op) && self.chance(0.3);
        let op = match op {
            "max" | "min" if has_kind => {
                format!("elementwise kind=#linalg.elementwise_kind<{op}_signed>")
            }
            _ if has_kind => format!("elementwise kind=#linalg.elementwise_kind<{op}>"),
            _ => op.into(),
        };
        self.named(&op, &ins, &self.destination(&x.ty, &ins, false));
        Some(())
    }

    pub fn map(&self) -> Option<()> {
        let mut ins = vec![self.array()];
        let ty = ins[0].ty.with_element(self.element());
        ins.extend(self.chance(0.5).then(|| self.any(&ty)));
        let out = self.exactly(self.destination(&ty, &ins, false), &ty);
        let (inputs, output) = (self.scalars_of(&ins), self.scalars_of(from_ref(&out)));
        let body = self.region(&inputs, || {
            self.line(format!(
                "linalg.yield {}",
                self.element_from(ty.element, &inputs).typed()
            ))
        });
        let arguments = list(inputs.iter().chain(&output).map(Var::typed));
        self.updating(
            from_ref(&out),
            format!(
                "linalg.map ins({}) outs({}) ({arguments}) {body}",
                typed(&ins),
                out.typed()
            ),
            false,
        );
        Some(())
    }

    /// Casts `x` so that its type states the same sizes as `ty`, as some ops demand.
    fn exactly(&self, x: Var, ty: &Ty) -> Var {
        if x.ty.dims == ty.dims {
            return x;
        }
        let ty = Ty {
            dims: ty.dims.clone(),
            ..x.ty.clone()
        };
        Var {
            buffer: x.buffer,
            ..self.temporary(&ty, format!("{}.cast {} to {ty}", ty.dialect(), x.typed()))
        }
    }

    /// Writes one of the ops that take one input and a list of dimensions.
    fn along(&self, op: &str, x: &Var, dims: Vec<Dim>, rest: &str) -> Option<()> {
        let ty = self.limited(x.ty.with_dims(dims))?;
        let out = self.exactly(self.destination(&ty, from_ref(x), op == "reduce"), &ty);
        self.updating(
            from_ref(&out),
            format!(
                "linalg.{op} ins({}) outs({}) {rest}",
                x.typed(),
                out.typed()
            ),
            false,
        );
        Some(())
    }

    pub fn reduce(&self) -> Option<()> {
        let x = self.array();
        let (reduced, kept): (Vec<_>, Vec<_>) = (0..x.ty.rank()).partition(|_| self.chance(0.6));
        reduced.first()?;
        let pair = self.scalars_of(&[x.clone(), x.clone()]);
        let body = self.region(&[], || {
            self.line(format!(
                "linalg.yield {}",
                self.accumulate(&pair[1], &pair[0]).typed()
            ))
        });
        let rest = format!(
            "dimensions = {reduced:?} ({}) {body}",
            list(pair.iter().map(Var::typed))
        );
        self.along("reduce", &x, pick(&x.ty.dims, &kept), &rest)
    }

    pub fn transpose(&self) -> Option<()> {
        let x = Some(self.array()).filter(|x| x.ty.rank() > 1)?;
        let order = self.permutation(x.ty.rank());
        self.along(
            "transpose",
            &x,
            pick(&x.ty.dims, &order),
            &format!("permutation = {order:?}"),
        )
    }

    pub fn broadcast(&self) -> Option<()> {
        let x = self.array();
        let (mut dims, at) = (x.ty.dims.clone(), self.between(0, x.ty.rank()));
        dims.insert(at, self.dim(self.size()));
        self.along("broadcast", &x, dims, &format!("dimensions = [{at}]"))
    }

    pub fn softmax(&self) -> Option<()> {
        let x = Some(self.subject(&[Kind::Tensor])).filter(|x| is_float(x.ty.element))?;
        let op = format!("softmax dimension({})", self.below(x.ty.rank())?);
        self.named(&op, from_ref(&x), &self.destination(&x.ty, &[], false));
        Some(())
    }

    /// Packs a tensor, or unpacks into one, or both.
    pub fn pack(&self) -> Option<()> {
        let x = self.subject(&[Kind::Tensor]);
        let tiled = self.some_order(&self.subset(x.ty.rank(), 0.6));
        tiled.first()?;
        let tiles = tiled
            .iter()
            .map(|_| self.one_of(&[1, 2, 3, 4, 8]))
            .collect_vec();
        let (mut dims, mut is_padded) = (x.ty.dims.clone(), self.chance(0.2));
        for (&d, &tile) in tiled.iter().zip(&tiles) {
            is_padded |= !dims[d].size.is_multiple_of(tile);
            dims[d].size = dims[d].size.div_ceil(tile);
        }
        let order = self.some_order(&(0..dims.len()).collect_vec());
        let ty = self.limited(
            x.ty.with_dims(
                pick(&dims, &order)
                    .into_iter()
                    .chain(tiles.iter().copied().map(Dim::fixed))
                    .collect(),
            ),
        )?;
        let tiling = format!(
            "outer_dims_perm = {order:?} inner_dims_pos = {tiled:?} inner_tiles = {tiles:?}"
        );
        let mut packed = if self.chance(0.7) {
            let padding = if is_padded {
                format!("padding_value({})", self.scalar(ty.element).typed())
            } else {
                String::new()
            };
            self.define(
                &ty,
                format!(
                    "linalg.pack {x} {padding} {tiling} into {} : {} -> {ty}",
                    self.uninitialised(&ty),
                    x.ty
                ),
            )
        } else {
            self.any(&ty)
        };
        if self.chance(0.4) {
            packed = self.changed(&packed);
        }
        if self.chance(0.6) {
            self.define(
                &x.ty,
                format!(
                    "linalg.unpack {packed} {tiling} into {} : {ty} -> {}",
                    self.uninitialised(&x.ty),
                    x.ty
                ),
            );
        }
        Some(())
    }
}
