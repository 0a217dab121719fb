//! Recognizes a nest as a sum of products of numbers, and sizes the register tile for one.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use super::{Kind, Nest, NodeId, Opcode, Operands, Ty};
use crate::Target;

/// One side of a multiplication that a nest adds up.
#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub node: NodeId,
    /// What it is before it is widened.
    pub narrow: NodeId,
    /// The loops that it depends on.
    pub loops: Vec<usize>,
}

impl Nest {
    /// The two factors, if all that the nest does is to add up their products.
    pub fn factors(&self) -> Option<[Operand; 2]> {
        let ([output], &[sum], true) = (
            &self.outputs[..],
            &self.combiners()?[..],
            self.is_straight(),
        ) else {
            return None;
        };
        // A difference has the combiner of a sum.
        self.graph.operands_of(output.value, sum.opcode)?;
        let multiply = match sum.opcode {
            Opcode::AddF => Opcode::MulF,
            Opcode::AddI => Opcode::MulI,
            _ => return None,
        };
        let operands = self.graph.operands_of(sum.term, multiply)?;
        let factors = [0, 1].map(|side| self.operand(operands[side]));
        let reduces = |factor: &Operand| factor.loops.iter().any(|&level| self.reduces(level));
        let traps = |id| matches!(self.graph[id].kind, Kind::Apply(op, _) if op.opcode.may_trap());
        let is_plain = !self.graph.needed([sum.term]).into_iter().any(traps);
        (is_plain && factors.iter().all(reduces)).then_some(factors)
    }

    pub fn operand(&self, node: NodeId) -> Operand {
        let widened = [Opcode::ExtF, Opcode::ExtSI, Opcode::ExtUI]
            .into_iter()
            .find_map(|cast| self.graph.operands_of(node, cast));
        Operand {
            node,
            narrow: widened.map_or(node, |from| from[0]),
            loops: self.loops_of(node),
        }
    }

    /// The loops that the expression `node` depends on.
    pub fn loops_of(&self, node: NodeId) -> Vec<usize> {
        let nodes = self.graph.needed([node]);
        let uses = |&level: &usize| {
            nodes.iter().any(|&id| match &self.graph[id].kind {
                Kind::Read(access) => access.uses(level),
                kind => *kind == Kind::Position(level),
            })
        };
        self.loops().filter(uses).collect()
    }

    /// The parallel loops that `own` depends on and `other` does not.
    pub fn own_loops(&self, own: &Operand, other: &Operand) -> Vec<usize> {
        let is_own = |level: &usize| !self.reduces(*level) && !other.loops.contains(level);
        own.loops.iter().copied().filter(is_own).collect()
    }

    /// The parallel loops that `right` does not depend on, outermost in the output first.
    pub fn row_loops(&self, right: &Operand, operands: &Operands) -> Vec<usize> {
        let is_row = |level: &usize| !self.reduces(*level) && !right.loops.contains(level);
        let mut rows: Vec<_> = self.loops().filter(is_row).collect();
        rows.sort_by_key(|&level| Reverse(self.outputs[0].access.likely_stride(level, operands)));
        rows
    }

    /// Whether both factors are bytes, and the sum has 32 bits.
    pub fn multiplies_bytes(&self, factors: [&Operand; 2]) -> bool {
        factors.iter().all(|factor| {
            self.graph[factor.narrow].ty == Ty::BYTE && self.graph[factor.node].ty == Ty::I32
        })
    }
}

/// The sums that a product keeps in registers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct TileShape {
    pub rows: i64,
    pub vectors: i64,
}

/// What the shape of a tile depends on.
pub(crate) struct TileNeeds {
    /// The iterations of the loop down the tile, if they are known.
    pub rows: Option<i64>,
    /// The registers that a row of the whole output would fill.
    pub vectors: Option<i64>,
    /// How many registers a row of the tile may have.
    pub widths: RangeInclusive<i64>,
    pub steps: Option<i64>,
    pub multiplies_bytes: bool,
}

impl TileShape {
    /// The shape that takes the fewest cycles.
    pub fn choose(needs: &TileNeeds, target: &Target) -> Self {
        // Rows that may lie past the edge need a register each for their address.
        let most_rows = needs.rows.map_or(8, |rows| rows.clamp(1, 14));
        let splits_bytes = needs.multiplies_bytes && target.byte_signs().is_none();
        let fits = |tile: &Self| {
            let factors = match tile.rows {
                1 => 2,
                _ => tile.vectors + 1,
            };
            let spare = factors * (1 + i64::from(splits_bytes)) + i64::from(splits_bytes);
            tile.rows * tile.vectors + spare <= i64::from(target.registers)
        };
        let cycles = |tile: &Self| {
            let count = |total: Option<i64>, each: i64| match total {
                Some(total) => (total as f64 / each as f64).ceil(),
                None => 128.0 / each as f64 + 0.25,
            };
            let (sums, loads) = (tile.rows * tile.vectors, tile.rows + tile.vectors);
            // Two of each a cycle, after a latency of four, and the panel comes from the second-level cache.
            let step =
                (sums.max(loads).max(8) as f64 + loads as f64 / 16.0 + tile.vectors as f64 / 8.0)
                    / 2.0;
            let panel = needs.steps.unwrap_or(1) * tile.vectors * i64::from(target.vector_bytes);
            let spills = if panel > target.level2_bytes * 2 / 5 {
                1.05
            } else {
                1.0
            };
            // Unknown sizes are most often multiples of a small power of two.
            let is_awkward = needs.vectors.is_none() && tile.vectors > 2;
            let risk = if is_awkward { 1.1 } else { 1.0 };
            count(needs.rows, tile.rows) * count(needs.vectors, tile.vectors) * step * spills * risk
        };
        let shapes = needs
            .widths
            .clone()
            .flat_map(|vectors| (1..=most_rows).map(move |rows| Self { rows, vectors }));
        let best = shapes
            .filter(fits)
            .min_by(|a, b| cycles(a).total_cmp(&cycles(b)));
        best.expect("a single row fits")
    }
}
