//! Recognizes products with constant weights, and gives each product its epilogue.

use std::cmp::Reverse;

use super::program::{Memory, Program, Step};
use crate::Target;
use crate::model::{Access, Contraction, Kind, Nest, Operand, Role, Size, Ty};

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
    /// Whether a tile with this many columns uses enough of its lanes.
    pub fn repays_packing(columns: i64, ty: Ty, target: &Target) -> bool {
        columns > 1 && columns.saturating_mul(4) >= target.lanes(ty).into()
    }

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
                    && (nest.extents[last].known()? % 4 == 0
                        || *self.memory(read.buffer) == Memory::Temporary)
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
            && Self::repays_packing(count, ty, target)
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
}
