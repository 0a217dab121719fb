//! Lays constant weights out in the panels that a register tile reads.

use std::collections::HashMap;

use mlir_core::Attribute;

use super::products::Weighted;
use super::program::{Memory, Program, Step, likely, row_major};
use crate::Target;
use crate::ir::{Arrangement, Expr, MovedBlock};
use crate::model::{
    Access, BufferId, Builder, Contraction, Index, Kind, Nest, Role, Size, TileNeeds, TileShape,
};

/// The whole groups of `size` among `total`, and the rest: for each, its first group, how many, and their size.
fn groups(total: i64, size: i64) -> impl Iterator<Item = [i64; 3]> + Clone {
    let (whole, rest) = (total / size, total % size);
    [[0, whole, size], [whole, i64::from(rest > 0), rest]]
        .into_iter()
        .filter(|group| group[1] > 0)
}

fn known(sizes: &[i64]) -> Vec<Size> {
    sizes.iter().copied().map(Size::Known).collect()
}

/// The order of packed weights.
struct Panels<'a> {
    nest: &'a Nest,
    product: &'a Weighted,
    /// The loops outside a panel.
    outer: Vec<usize>,
    width: i64,
    /// How many steps of a column lie side by side in one lane.
    steps_per_lane: i64,
    array: BufferId,
}

impl Program {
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
        let (panels, right) = (self.add_panels(nest, product, target), &product.right);
        let size = |level: usize| likely(&nest.extents[level]);
        let steps = groups(
            size(product.steps[product.steps.len() - 1]),
            panels.steps_per_lane,
        );
        let blocks = groups(size(product.column), panels.width)
            .flat_map(|columns| steps.clone().map(move |steps| [columns, steps]));
        let copies: Vec<_> = blocks
            .map(|block| Step::of(self.pack_block(&panels, block)))
            .collect();
        let reads_all = nest.reads_among(vec![right.narrow]).any(|(_, read)| {
            read.indices.iter().all(|index| !index.partial)
                && right
                    .loops
                    .iter()
                    .all(|&level| read.dim_of(level).is_some())
        });
        let elements = self.buffer(panels.array).shape.iter().map(likely).product();
        match self
            .arrangement(&copies, elements)
            .filter(|(elements, _)| reads_all && is_private(*elements))
        {
            Some((elements, arrangement)) => {
                self.memories[self.operands.buffers[panels.array].origin].0 =
                    Memory::Arranged(elements, arrangement)
            }
            None => self.steps.extend(copies),
        }
        let loops = [&panels.outer[..], &product.steps, &[product.column]].concat();
        let (mut packed, mut read) = (nest.clone(), Access::along(panels.array, loops));
        read.indices.insert(panels.outer.len(), Index::default());
        packed.graph.nodes[right.narrow].kind = Kind::Read(read);
        packed.rebuilt(&mut |_, _| None)
    }

    fn add_panels<'a>(
        &mut self,
        nest: &'a Nest,
        product: &'a Weighted,
        target: &Target,
    ) -> Panels<'a> {
        let Weighted {
            left,
            right,
            column,
            steps,
        } = product;
        let sizes = |loops: &[usize]| {
            Vec::from_iter(loops.iter().map(|&level| likely(&nest.extents[level])))
        };
        let (lanes, multiplies_bytes) = (
            i64::from(target.lanes(nest.graph[right.node].ty)),
            nest.multiplies_bytes([left, right]),
        );
        let (columns, steps_per_lane, mut depths) = (
            likely(&nest.extents[*column]),
            if multiplies_bytes { 4 } else { 1 },
            sizes(steps),
        );
        depths[steps.len() - 1] = (depths[steps.len() - 1] + steps_per_lane - 1) & -steps_per_lane;
        let rows = nest.row_loops(right, &self.operands);
        let needs = TileNeeds {
            rows: rows
                .last()
                .map_or(Some(1), |&level| nest.extents[level].known()),
            vectors: Some((columns + lanes - 1) / lanes),
            widths: 1..=8,
            steps: Some(depths.iter().product::<i64>() / steps_per_lane),
            multiplies_bytes,
        };
        let width = TileShape::choose(&needs, target).vectors * lanes;
        let outer: Vec<_> = (right.loops.iter().copied())
            .filter(|level| level != column && !steps.contains(level))
            .collect();
        let shape = [
            sizes(&outer),
            vec![(columns + width - 1) / width],
            depths,
            vec![width],
        ]
        .concat();
        let array = self.add_array(Memory::Folded, nest.graph[right.narrow].ty, known(&shape));
        self.operands.buffers[array].role = Role::Panels;
        Panels {
            nest,
            product,
            outer,
            width,
            steps_per_lane,
            array,
        }
    }

    /// The nest that packs some [`groups`] of columns and of the innermost steps.
    fn pack_block(&mut self, panels: &Panels<'_>, [columns, steps]: [[i64; 3]; 2]) -> Nest {
        let (
            Panels {
                nest,
                product,
                outer,
                ..
            },
            whole,
        ) = (panels, self.buffer(panels.array).clone());
        let (mut extents, rank) = (
            Vec::from_iter(whole.shape.iter().map(likely)),
            whole.shape.len(),
        );
        extents[rank - 2] /= panels.steps_per_lane;
        extents.push(panels.steps_per_lane);
        let strides = row_major(&Vec::from_iter(extents.iter().map(|&size| size.into())));
        let mut loops = vec![Index::default(); nest.extents.len()];
        let places = (0..)
            .zip(outer)
            .chain((outer.len() + 1..).zip(&product.steps));
        places.for_each(|(new, &old)| loops[old] = Index::of(new));
        let last_step = product.steps[product.steps.len() - 1];
        let cuts = [
            (product.column, [outer.len(), rank - 1], columns),
            (last_step, [rank - 2, rank], steps),
        ];
        let mut offset = Expr::from(0);
        for (level, [group, inside], [first, count, size]) in cuts {
            let terms = vec![(group, extents[inside]), (inside, 1)];
            loops[level] = Index {
                terms,
                ..Index::constant(first * extents[inside])
            };
            (extents[group], extents[inside], offset) =
                (count, size, offset + &strides[group] * first);
        }
        let block = self.add_view(whole.origin, whole.element, known(&extents));
        self.places[block].offset = offset;
        self.set_strides(block, Some(strides));
        let mut builder = Builder::default();
        let value = builder.import_at(&nest.graph, product.right.narrow, &loops);
        let mut copy = builder.elementwise(known(&extents), Access::along(block, 0..=rank), value);
        (0..=rank)
            .rev()
            .filter(|&level| extents[level] == 1)
            .for_each(|level| copy.remove_loop(level));
        copy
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
