//! Moves the zero points out of products of bytes.
//!
//! `Σ (a − x)(b − y)` is `Σ ab − x Σ b − y Σ a + n x y`, exactly, and the first sum is one that
//! processors have an instruction for.

use super::program::{Program, Step};
use crate::Target;
use crate::model::{Access, Builder, Index, Kind, Nest, NodeId, Opcode, Size, Ty};
use crate::report::Origin;
use crate::target::ByteSigns;

/// A sum of this many products of differences of bytes fits 32 bits.
const LONGEST_WIDE_SUM: i64 = i32::MAX as i64 / (383 * 383);

/// A factor: a byte, widened, less a zero point.
#[derive(Clone, Copy)]
struct Quantized {
    byte: NodeId,
    is_signed: bool,
    zero_point: Option<NodeId>,
    /// Whether its top bit is flipped, which makes it 128 less if it then has a sign, and else 128 more.
    is_flipped: bool,
}

fn widened_byte(nest: &Nest, id: NodeId) -> Option<(NodeId, bool)> {
    let from = |cast| {
        Some(nest.graph.operands_of(id, cast)?[0]).filter(|&from| nest.graph[from].ty == Ty::BYTE)
    };
    (from(Opcode::ExtSI).map(|byte| (byte, true))).or(from(Opcode::ExtUI).map(|byte| (byte, false)))
}

impl Quantized {
    fn recognize(nest: &Nest, factor: NodeId) -> Option<Self> {
        let (graph, is_wide) = (&nest.graph, nest.graph[factor].ty != Ty::I32);
        let extended = graph.operands_of(factor, Opcode::ExtSI).map(|from| from[0]);
        let inner = extended
            .filter(|&from| graph[from].ty != Ty::BYTE)
            .unwrap_or(factor);
        let (value, zero_point) = match graph.operands_of(inner, Opcode::SubI) {
            Some(&[value, zero_point]) => (value, Some(zero_point)),
            _ => (inner, None),
        };
        let is_zero = |&id: &NodeId| {
            graph[widened_byte(nest, id).map_or(id, |byte| byte.0)].kind == Kind::Int(0)
        };
        // Only in 32 bits may the difference or the sum wrap around.
        let suits = |id: NodeId| {
            let is_small =
                widened_byte(nest, id).is_some() || matches!(graph[id].kind, Kind::Int(-128..=255));
            (is_small || (!is_wide && inner == factor))
                && !nest
                    .loops_of(id)
                    .into_iter()
                    .any(|level| nest.reduces(level))
        };
        let (byte, is_signed) =
            widened_byte(nest, value).filter(|_| zero_point.is_none_or(suits))?;
        Some(Self {
            byte,
            is_signed,
            zero_point: zero_point.filter(|id| !is_zero(id)),
            is_flipped: false,
        })
    }

    /// The byte as a 32-bit number.
    fn value(&self, builder: &mut Builder, nest: &Nest, loops: &[Index]) -> NodeId {
        let mut byte = builder.import_at(&nest.graph, self.byte, loops);
        if self.is_flipped {
            let top = builder.push(Ty::BYTE, Kind::Int(-128));
            byte = builder.apply(Opcode::XorI, &[byte, top]);
        }
        let cast = if self.is_signed != self.is_flipped {
            Opcode::ExtSI
        } else {
            Opcode::ExtUI
        };
        builder.cast(cast, byte, Ty::I32)
    }

    /// What must be taken from that.
    fn offset(&self, builder: &mut Builder, nest: &Nest, loops: &[Index]) -> Option<NodeId> {
        let own = self.zero_point.map(|id| {
            let cast = if nest.graph[id].ty == Ty::I64 {
                Opcode::TruncI
            } else {
                Opcode::ExtSI
            };
            let value = builder.import_at(&nest.graph, id, loops);
            builder.cast(cast, value, Ty::I32)
        });
        let shift = (self.is_flipped)
            .then(|| builder.push(Ty::I32, Kind::Int(if self.is_signed { 128 } else { -128 })));
        own.into_iter()
            .chain(shift)
            .reduce(|a, b| builder.apply(Opcode::AddI, &[a, b]))
    }
}

/// The loops `kept` of `nest`, numbered anew: the index for each old loop, and the new extents.
fn only(nest: &Nest, kept: &[usize]) -> (Vec<Index>, Vec<Size>) {
    let index = |level| {
        kept.iter()
            .position(|&old| old == level)
            .map_or_else(Index::default, Index::of)
    };
    (
        nest.loops().map(index).collect(),
        kept.iter()
            .map(|&level| nest.extents[level].clone())
            .collect(),
    )
}

impl Program {
    pub fn extract_zero_points(&mut self, is_constant: &[bool], target: &Target) {
        for step in std::mem::take(&mut self.steps) {
            match self.quantized_factors(&step.nest, is_constant, target) {
                Some(factors) => self.split_product(step, factors),
                None => self.steps.push(step),
            }
        }
    }

    fn quantized_factors(
        &self,
        nest: &Nest,
        is_constant: &[bool],
        target: &Target,
    ) -> Option<[Quantized; 2]> {
        let factors = nest.factors()?;
        let (ty, is_reused) = (
            nest.graph[factors[0].node].ty,
            factors
                .iter()
                .any(|factor| factor.loops.len() < nest.extents.len()),
        );
        let steps = nest.loops().filter(|&level| nest.reduces(level));
        let steps = steps
            .map(|level| nest.extents[level].known().unwrap_or(i64::MAX))
            .fold(1, i64::saturating_mul);
        if !is_reused || !(ty == Ty::I32 || (ty == Ty::I64 && steps <= LONGEST_WIDE_SUM)) {
            return None;
        }
        let mut both = [
            Quantized::recognize(nest, factors[0].node)?,
            Quantized::recognize(nest, factors[1].node)?,
        ];
        let weights = (0..2).rfind(|&side| self.is_weights(nest, &factors[side], is_constant));
        if let Some((side, signs)) = weights.zip(target.byte_signs()) {
            both[side].is_flipped =
                (signs == ByteSigns::Same) != (both[0].is_signed == both[1].is_signed);
        }
        let is_plain = nest.multiplies_bytes([&factors[0], &factors[1]]);
        (!is_plain || both.iter().any(|factor| factor.is_flipped)).then_some(both)
    }

    /// Adds a step that sums the product of `factors` over the reduction. Gives the access of its result.
    fn add_sum(&mut self, nest: &Nest, factors: &[Quantized], origins: Vec<Origin>) -> Access {
        let uses = |level: &usize| {
            factors
                .iter()
                .any(|factor| nest.loops_of(factor.byte).contains(level))
        };
        let written = nest.outputs[0]
            .access
            .indices
            .iter()
            .map(|index| index.terms[0].0);
        let parallel: Vec<_> = written
            .filter(|level| factors.len() > 1 || uses(level))
            .collect();
        let all: Vec<_> = parallel
            .iter()
            .copied()
            .chain(nest.loops().filter(|&level| nest.reduces(level)))
            .collect();
        let ((loops, extents), mut builder) = (only(nest, &all), Builder::default());
        let array = self.add_temporary(Ty::I32, extents[..parallel.len()].to_vec());
        let values: Vec<_> = factors
            .iter()
            .map(|factor| factor.value(&mut builder, nest, &loops))
            .collect();
        let term = values
            .into_iter()
            .reduce(|a, b| builder.apply(Opcode::MulI, &[a, b]))
            .expect("there is a factor");
        let nest = builder.sum(extents, Access::along(array, 0..parallel.len()), term);
        self.steps.push(Step {
            origins,
            ..Step::of(nest)
        });
        Access::along(array, parallel)
    }

    fn split_product(&mut self, Step { nest, origins, .. }: Step, factors: [Quantized; 2]) {
        let (reduced, parallel): (Vec<_>, Vec<_>) =
            nest.loops().partition(|&level| nest.reduces(level));
        let ((loops, extents), mut builder) = (only(&nest, &parallel), Builder::default());
        let offsets = factors.map(|factor| factor.offset(&mut builder, &nest, &loops));
        let mut corrections = Vec::new();
        for (offset, other) in offsets.into_iter().zip([factors[1], factors[0]]) {
            if let Some(offset) = offset {
                let sums = self.add_sum(&nest, &[other], Vec::new());
                let sum = self.read(&mut builder, sums.at(&loops));
                corrections.push((Opcode::SubI, builder.apply(Opcode::MulI, &[offset, sum])));
            }
        }
        if let [Some(x), Some(y)] = offsets {
            let steps = Size::Product(
                reduced
                    .iter()
                    .map(|&level| nest.extents[level].clone())
                    .collect(),
            );
            let steps = builder.push(Ty::I64, steps.known().map_or(Kind::Size(steps), Kind::Int));
            let (steps, both) = (
                builder.cast(Opcode::TruncI, steps, Ty::I32),
                builder.apply(Opcode::MulI, &[x, y]),
            );
            corrections.push((Opcode::AddI, builder.apply(Opcode::MulI, &[steps, both])));
        }
        let products = self.add_sum(&nest, &factors, origins);
        let mut total = self.read(&mut builder, products.at(&loops));
        for (opcode, term) in corrections {
            total = builder.apply(opcode, &[total, term]);
        }
        let output = &nest.outputs[0];
        let initial = builder.import_at(
            &nest.graph,
            output.accumulator.expect("it is a sum").initial,
            &loops,
        );
        let total = builder.cast(Opcode::ExtSI, total, nest.graph[output.value].ty);
        let value = builder.apply(Opcode::AddI, &[initial, total]);
        self.steps.push(Step::of(builder.elementwise(
            extents,
            output.access.at(&loops),
            value,
        )));
    }
}
