//! Multiplies the bytes themselves where a product of floats gets both factors by scaling bytes.
//!
//! That is how ONNX's "QDQ" models spell a quantized layer. The sum is then exact, and is scaled once.

use mlir_core::{AttributeKind, Context};

use super::program::{Memory, Padding, Part, Program, Step, positions_at};
use crate::model::{Access, BufferId, Builder, Index, Kind, Nest, NodeId, Opcode, Ty};

/// A sum of this many products of differences of bytes fits 32 bits.
const LONGEST_SUM: i64 = i32::MAX as i64 / (255 * 255);

/// With scales up to this, neither a factor nor a sum overflows, in whichever order it is computed.
const LARGEST_SCALE: f32 = 1e14;

/// An elementwise nest that computes `(byte − zero_point) × scale`.
#[derive(Clone)]
struct Scaled {
    nest: Nest,
    byte: NodeId,
    extension: Opcode,
    zero_point: i64,
    scale: NodeId,
}

impl Scaled {
    fn recognize(nest: &Nest) -> Option<Self> {
        let (graph, value) = (&nest.graph, nest.outputs[0].value);
        let only = |id, opcode| Some(graph.operands_of(id, opcode)?[0]);
        let &[float, scale] = graph
            .operands_of(value, Opcode::MulF)
            .filter(|_| graph[value].ty == Ty::F32)?
        else {
            return None;
        };
        let (integer, zero_point) =
            match only(float, Opcode::SIToFP).and_then(|id| graph.operands_of(id, Opcode::SubI)) {
                Some(&[wide, zero]) if let Kind::Int(zero_point) = graph[zero].kind => {
                    (wide, zero_point)
                }
                _ => (float, 0),
            };
        let casts = [
            (Opcode::ExtSI, Opcode::ExtSI),
            (Opcode::SIToFP, Opcode::ExtSI),
            (Opcode::ExtUI, Opcode::ExtUI),
            (Opcode::UIToFP, Opcode::ExtUI),
        ];
        let (byte, extension) = casts
            .into_iter()
            .find_map(|(cast, extension)| Some((only(integer, cast)?, extension)))?;
        let range = if extension == Opcode::ExtSI {
            -128..128
        } else {
            0..256
        };
        (graph[byte].ty == Ty::BYTE && range.contains(&zero_point)).then(|| Self {
            nest: nest.clone(),
            byte,
            extension,
            zero_point,
            scale,
        })
    }

    fn difference(&self, builder: &mut Builder, byte: NodeId) -> NodeId {
        let operands = [
            builder.cast(self.extension, byte, Ty::I32),
            builder.push(Ty::I32, Kind::Int(self.zero_point)),
        ];
        builder.apply(Opcode::SubI, &operands)
    }

    /// The node `id` at the element that `read` takes.
    fn at(&self, builder: &mut Builder, id: NodeId, read: &Access) -> NodeId {
        builder.import_at(
            &self.nest.graph,
            id,
            &positions_at(&self.nest.outputs[0].access, read),
        )
    }
}

impl Program {
    pub fn multiply_bytes(&mut self, is_constant: &[bool], ctx: &Context) {
        // By the array that a product would read, which is the whole of a padded one.
        let mut scaled = vec![None; self.places.len()];
        for step in std::mem::take(&mut self.steps) {
            let array = step.written();
            let padded = (self.places[array].part_of.as_ref()).map(|part| part.whole);
            if step.is_elementwise()
                && padded.is_none_or(|whole| self.zero_padding(whole).is_some())
            {
                scaled[padded.unwrap_or(array)] = Scaled::recognize(&step.nest)
                    .filter(|scaled| self.is_moderate(&step.nest.graph[scaled.scale].kind, ctx));
            }
            if self
                .add_integer_product(&step, &scaled, is_constant)
                .is_none()
            {
                self.steps.push(step);
            }
        }
        self.drop_unused_steps();
    }

    /// Whether `scale` is a constant with no NaN and no huge number, which scaling last would move.
    fn is_moderate(&self, scale: &Kind, ctx: &Context) -> bool {
        let fits = |scale: f32| scale.abs() <= LARGEST_SCALE;
        let all_fit = |bytes: &[u8]| {
            (bytes.as_chunks().0.iter()).all(|&number| fits(f32::from_ne_bytes(number)))
        };
        match scale {
            Kind::Float(bits) => fits(f64::from_bits(*bits) as f32),
            Kind::Read(read) if let Memory::Constant(scales) = self.memory(read.buffer) => {
                match scales.kind(ctx) {
                    Ok(AttributeKind::DenseElements(all)) => {
                        all.bytes().is_ok_and(|bytes| all_fit(&bytes))
                    }
                    Ok(AttributeKind::DenseResource { bytes, .. }) => bytes.is_some_and(all_fit),
                    _ => false,
                }
            }
            _ => false,
        }
    }

    fn zero_padding(&self, array: BufferId) -> Option<&Padding> {
        (self.paddings.iter())
            .find(|padding| padding.array == array && padding.value == Kind::float(0.0))
    }

    fn add_integer_product(
        &mut self,
        step: &Step,
        scaled: &[Option<Scaled>],
        is_constant: &[bool],
    ) -> Option<()> {
        let (nest, mut factors) = (&step.nest, step.nest.factors()?);
        factors.sort_by_key(|factor| self.is_weights(nest, factor, is_constant));
        let [(input, left), (weights, right)] = [0, 1]
            .map(|side| match &nest.graph[factors[side].node].kind {
                Kind::Read(access) => Some((access, scaled[access.buffer].as_ref()?)),
                _ => None,
            })
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .try_into()
            .ok()?;
        let (reduced, parallel): (Vec<_>, Vec<_>) =
            nest.loops().partition(|&level| nest.reduces(level));
        let steps = reduced.iter().try_fold(1, |all: i64, &level| {
            all.checked_mul(nest.extents[level].known()?)
        })?;
        let mut builder = Builder::default();
        let scale = right.at(&mut builder, right.scale, weights);
        let varies_in_sum = matches!(&builder.graph[scale].kind, Kind::Read(access) if reduced.iter().any(|&level| access.uses(level)));
        if !self.is_weights(nest, &factors[1], is_constant)
            || nest.own_loops(&factors[1], &factors[0]).is_empty()
            || self.zero_padding(weights.buffer).is_some()
            || !matches!(left.nest.graph[left.scale].kind, Kind::Float(_))
            || steps > LONGEST_SUM
            || varies_in_sum
        {
            return None;
        }
        let output = &nest.outputs[0];
        let sums = self.add_temporary(Ty::I32, self.buffer(output.access.buffer).shape.clone());
        let sums = Access {
            buffer: sums,
            ..output.access.clone()
        };
        let total = self.read(&mut builder, sums.clone());
        let (total, own) = (
            builder.cast(Opcode::SIToFP, total, Ty::F32),
            builder.push(Ty::F32, left.nest.graph[left.scale].kind.clone()),
        );
        let scale = builder.apply(Opcode::MulF, &[own, scale]);
        let total = builder.apply(Opcode::MulF, &[total, scale]);
        let initial = builder.import(&nest.graph, output.accumulator?.initial, &mut |_, _| None);
        let value = builder.apply(Opcode::AddF, &[initial, total]);
        let loops: Vec<_> = nest
            .loops()
            .map(|level| {
                parallel
                    .iter()
                    .position(|&old| old == level)
                    .map_or_else(Index::default, Index::of)
            })
            .collect();
        let extents = parallel
            .iter()
            .map(|&level| nest.extents[level].clone())
            .collect();
        let scaling = builder
            .elementwise(Vec::new(), output.access.clone(), value)
            .moved(&loops, extents);

        let mut builder = Builder::default();
        let bytes = [
            self.input_bytes(&mut builder, left, input),
            right.at(&mut builder, right.byte, weights),
        ];
        let differences = [
            left.difference(&mut builder, bytes[0]),
            right.difference(&mut builder, bytes[1]),
        ];
        let term = builder.apply(Opcode::MulI, &differences);
        let product = builder.sum(nest.extents.clone(), sums, term);
        self.steps.extend([
            Step {
                origins: step.origins.clone(),
                ..Step::of(product)
            },
            Step::of(scaling),
        ]);
        Some(())
    }

    /// The byte behind `read`. If that array is padded with zeros, the bytes are padded with their zero point.
    fn input_bytes(&mut self, builder: &mut Builder, scaled: &Scaled, read: &Access) -> NodeId {
        let Some(padding) = self.zero_padding(read.buffer).cloned() else {
            return scaled.at(builder, scaled.byte, read);
        };
        let (mut copy, whole) = (
            scaled.nest.clone(),
            self.add_temporary(Ty::BYTE, self.buffer(read.buffer).shape.clone()),
        );
        let old = copy.outputs[0].access.buffer;
        let inside = self.add_view(
            self.buffer(whole).origin,
            Ty::BYTE,
            self.buffer(old).shape.clone(),
        );
        self.places[inside] = self.places[old].clone();
        self.places[inside].part_of =
            (self.places[old].part_of.clone()).map(|part| Part { whole, ..part });
        (copy.outputs[0].access.buffer, copy.outputs[0].value) = (inside, scaled.byte);
        self.steps.push(Step::of(copy));
        let value = Kind::Int(i64::from(scaled.zero_point as i8));
        self.paddings.push(Padding {
            array: whole,
            value,
            ..padding
        });
        self.read(
            builder,
            Access {
                buffer: whole,
                ..read.clone()
            },
        )
    }
}
