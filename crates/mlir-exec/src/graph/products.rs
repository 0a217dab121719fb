//! Gives each product its epilogue, and packs its weights.

use std::cmp::Reverse;
use std::collections::HashMap;

use mlir_core::Attribute;

use super::program::{Memory, Program, Step, row_major};
use crate::Target;
use crate::ir::{Arrangement, MovedBlock};
use crate::model::{
    Access, Builder, Contraction, Index, Kind, Nest, Operand, Role, Size, TileNeeds, TileShape, Ty,
};

/// A product whose right factor is constant.
pub(super) struct Weighted {
    pub left: Operand,
    pub right: Operand,
    /// The loop that runs across the lanes.
    pub column: usize,
    /// The loops of the sum, outermost first.
    pub steps: Vec<usize>,
}

impl Program {
    pub fn weighted(&self, nest: &Nest, is_constant: &[bool], target: &Target) -> Option<Weighted> {
        let [mut left, mut right] = nest.factors()?;
        if !self.is_weights(nest, &right, is_constant) {
            std::mem::swap(&mut left, &mut right);
        }
        let (columns, written) = (nest.own_loops(&right, &left), &nest.outputs[0].access);
        let column = *columns
            .iter()
            .find(|&&level| written.likely_stride(level, &self.operands) == 1)?;
        let (Kind::Read(read), true) = (
            &nest.graph[left.narrow].kind,
            self.is_weights(nest, &right, is_constant),
        ) else {
            return None;
        };
        let mut steps: Vec<_> = nest.loops().filter(|&level| nest.reduces(level)).collect();
        steps.sort_by_key(|&level| Reverse(read.likely_stride(level, &self.operands)));
        let (ty, last) = (nest.graph[left.node].ty, steps[steps.len() - 1]);
        let suits = match nest.multiplies_bytes([&left, &right]) {
            true => {
                read.likely_stride(last, &self.operands) == 1
                    && nest.extents[last].known()? % 4 == 0
            }
            false => left.narrow == left.node && matches!(ty, Ty::F32 | Ty::F64 | Ty::I32),
        };
        let count = Size::Product(
            columns
                .iter()
                .map(|&level| nest.extents[level].clone())
                .collect(),
        )
        .known()?;
        let is_whole = steps.iter().all(|level| right.loops.contains(level));
        (suits
            && is_whole
            && 2 * count >= target.lanes(ty).into()
            && !is_constant[self.buffer(written.buffer).origin])
            .then_some(Weighted {
                left,
                right,
                column,
                steps,
            })
    }

    /// The loop that runs across the lanes, if `nest` gets a schedule for products.
    fn column_loop(&self, nest: &Nest, is_constant: &[bool], target: &Target) -> Option<usize> {
        let weighted = self
            .weighted(nest, is_constant, target)
            .map(|product| product.column);
        weighted.or_else(|| Some(Contraction::recognize(nest, &self.operands)?.column_loop()))
    }

    /// Runs the first reader of a product on each of its tiles, if that is elementwise.
    pub fn attach_epilogues(&mut self, is_constant: &[bool], target: &Target) {
        let (readers, is_lone) = (self.readers(), self.lone_temporaries());
        // Of two products that one step reads, the later takes it.
        for at in (0..self.steps.len()).rev() {
            let Some(sums) = self.steps[at]
                .nest
                .writes()
                .next()
                .map(|access| access.buffer)
            else {
                continue;
            };
            // What reads the same memory through another array might come earlier.
            let is_safe = |&&reader: &&usize| is_lone[sums] || reader == at + 1;
            let Some(&reader) = readers[sums].first().filter(is_safe) else {
                continue;
            };
            let Some(nest) = self.with_epilogue(
                &self.steps[at].nest,
                &self.steps[reader],
                is_constant,
                target,
            ) else {
                continue;
            };
            if is_lone[sums] && readers[sums].len() == 1 {
                self.operands.buffers[sums].role = Role::Scratch;
            }
            let origins = std::mem::take(&mut self.steps[at]).origins;
            self.steps[reader].nest = nest;
            self.steps[reader].origins.extend(origins);
        }
        self.remove_idle_steps();
    }

    fn with_epilogue(
        &self,
        product: &Nest,
        next: &Step,
        is_constant: &[bool],
        target: &Target,
    ) -> Option<Nest> {
        let (column, sums) = (
            self.column_loop(product, is_constant, target)?,
            &product.outputs[0].access,
        );
        let reads: Vec<_> = next
            .nest
            .reads()
            .filter(|read| read.1.buffer == sums.buffer)
            .collect();
        let ([(_, read)], true) = (&reads[..], next.is_elementwise()) else {
            return None;
        };
        let own = |level| Some(sums.indices[read.dim_of(level)?].clone());
        let loops: Vec<_> = next.nest.loops().map(own).collect::<Option<_>>()?;
        let epilogue = next.nest.moved(&loops, product.extents.clone());
        let is_near = |access: &Access| access.likely_stride(column, &self.operands) <= 1;
        let is_folded =
            |nest: &Nest| is_constant[self.buffer(nest.outputs[0].access.buffer).origin];
        (read.at(&loops) == *sums && epilogue.accesses().all(is_near) && !is_folded(product)).then(
            || Nest {
                epilogue: Some(epilogue.into()),
                ..product.clone()
            },
        )
    }

    /// Joins the loops of each product, and lays its weights out in panels.
    pub fn pack_weights(&mut self, is_constant: &[bool], target: &Target) {
        let mut uses = HashMap::new();
        for array in self.steps.iter().flat_map(|step| step.nest.buffers_read()) {
            if let Memory::Constant(elements) = self.memory(array) {
                *uses.entry(*elements).or_insert(0) += 1;
            }
        }
        for mut step in std::mem::take(&mut self.steps) {
            let is_weighted = self.weighted(&step.nest, is_constant, target).is_some();
            if (is_weighted || Contraction::recognize(&step.nest, &self.operands).is_some())
                && step.condition.is_none()
            {
                step.nest.collapse(step.shared_loops, &self.operands);
                if let Some(product) = self.weighted(&step.nest, is_constant, target) {
                    step.nest = self.packed(
                        &step.nest,
                        &product,
                        &|elements| uses[&elements] == 1,
                        target,
                    );
                }
            }
            self.steps.push(step);
        }
    }

    /// `nest` with packed weights. A constant that `is_private` to it is not kept in its own order too.
    fn packed(
        &mut self,
        nest: &Nest,
        product: &Weighted,
        is_private: &dyn Fn(Attribute) -> bool,
        target: &Target,
    ) -> Nest {
        let Weighted {
            left,
            right,
            column,
            steps,
        } = product;
        let extent = |level: usize| {
            nest.extents[level]
                .known()
                .expect("weights have static sizes")
        };
        let (lanes, multiplies_bytes) = (
            i64::from(target.lanes(nest.graph[right.node].ty)),
            nest.multiplies_bytes([left, right]),
        );
        let needs = TileNeeds {
            rows: nest
                .row_loops(right, &self.operands)
                .last()
                .map_or(Some(1), |&level| nest.extents[level].known()),
            vectors: Some((extent(*column) + lanes - 1) / lanes),
            packed_vectors: None,
            steps: Some(
                steps.iter().map(|&level| extent(level)).product::<i64>()
                    / if multiplies_bytes { 4 } else { 1 },
            ),
            multiplies_bytes,
        };
        let width = TileShape::choose(&needs, target).vectors * lanes;
        let outer: Vec<_> = (right.loops.iter().copied())
            .filter(|level| level != column && !steps.contains(level))
            .collect();
        let sizes = |loops: &[usize]| Vec::from_iter(loops.iter().map(|&level| extent(level)));
        let known = |sizes: &[i64]| sizes.iter().copied().map(Size::Known).collect();
        let (whole, rest, element) = (
            extent(*column) / width,
            extent(*column) % width,
            nest.graph[right.narrow].ty,
        );
        let shape = [
            sizes(&outer),
            vec![whole + i64::from(rest > 0)],
            sizes(steps),
            vec![width],
        ]
        .concat();
        let panels = self.add_array(Memory::Folded, element, known(&shape));
        self.operands.buffers[panels].role = Role::Panels;

        // Four steps of a column of bytes lie side by side, in one lane.
        let (quad, rank) = (if multiplies_bytes { 4 } else { 1 }, shape.len());
        let mut copies = Vec::new();
        for (first, count, columns) in [(0, whole, width), (whole, i64::from(rest > 0), rest)]
            .into_iter()
            .filter(|part| part.1 > 0)
        {
            let mut extents = [&shape[..], &[quad]].concat();
            extents[rank - 2] /= quad;
            let strides = row_major(&Vec::from_iter(extents.iter().map(|&size| size.into())));
            (extents[outer.len()], extents[rank - 1]) = (count, columns);
            let mut loops = vec![Index::default(); nest.extents.len()];
            let places = (0..).zip(&outer).chain((outer.len() + 1..).zip(steps));
            places.for_each(|(new, &old)| loops[old] = Index::of(new));
            loops[*column] = Index {
                terms: vec![(outer.len(), width), (rank - 1, 1)],
                constant: first * width,
                partial: true,
            };
            loops[steps[steps.len() - 1]] = Index {
                terms: vec![(rank - 2, quad), (rank, 1)],
                constant: 0,
                partial: true,
            };
            let part = self.add_view(self.buffer(panels).origin, element, known(&extents));
            self.places[part].offset = &strides[outer.len()] * first;
            self.set_strides(part, Some(strides));
            let mut builder = Builder::default();
            let value = builder.import_at(&nest.graph, right.narrow, &loops);
            let mut copy =
                builder.elementwise(known(&extents), Access::along(part, 0..=rank), value);
            (0..=rank)
                .rev()
                .filter(|&level| extents[level] == 1)
                .for_each(|level| copy.remove_loop(level));
            copies.push(Step::of(copy));
        }
        let reads_all = nest.reads_among(vec![right.narrow]).any(|(_, read)| {
            read.indices.iter().all(|index| !index.partial)
                && right
                    .loops
                    .iter()
                    .all(|&level| read.dim_of(level).is_some())
        });
        match self
            .arrangement(&copies, shape.iter().product())
            .filter(|(elements, _)| reads_all && is_private(*elements))
        {
            Some((elements, arrangement)) => {
                self.memories[self.operands.buffers[panels].origin].0 =
                    Memory::Arranged(elements, arrangement)
            }
            None => self.steps.extend(copies),
        }

        let indices = outer
            .iter()
            .map(|&level| Index::of(level))
            .chain([Index::default()]);
        let indices = indices.chain(steps.iter().chain([column]).map(|&level| Index::of(level)));
        let (mut packed, read) = (
            nest.clone(),
            Access {
                buffer: panels,
                indices: indices.collect(),
            },
        );
        packed.graph.nodes[right.narrow].kind = Kind::Read(read);
        packed.rebuilt(&mut |_, _| None)
    }

    /// The constant and its arrangement, if `copies` move each of its elements once.
    fn arrangement(&self, copies: &[Step], elements: i64) -> Option<(Attribute, Arrangement)> {
        let source = copies[0].copied()?.buffer;
        let (Memory::Constant(constant), true) =
            (self.memory(source), self.places[source].fills_memory)
        else {
            return None;
        };
        let layout = |access: &Access, nest: &Nest| {
            let place = &self.places[access.buffer];
            let (mut offset, mut strides) = (place.offset.known()?, vec![0; nest.extents.len()]);
            for (index, stride) in access.indices.iter().zip(&place.strides) {
                let stride = stride.known()?;
                offset += index.constant * stride;
                index
                    .terms
                    .iter()
                    .for_each(|&(level, coefficient)| strides[level] += coefficient * stride);
            }
            Some((offset, strides))
        };
        let block = |copy: &Step| {
            Some(MovedBlock {
                sizes: copy
                    .nest
                    .extents
                    .iter()
                    .map(Size::known)
                    .collect::<Option<_>>()?,
                from: layout(copy.copied()?, &copy.nest)?,
                to: layout(&copy.nest.outputs[0].access, &copy.nest)?,
            })
        };
        let blocks = copies.iter().map(block).collect::<Option<_>>()?;
        let arrangement = Arrangement {
            element_bytes: self.buffer(source).element.bytes(),
            elements,
            blocks,
        };
        Some((*constant, arrangement))
    }
}
