//! Computes elementwise results where they are read, so that they are never stored.

use super::program::{Program, Step, likely, positions_at};
use crate::model::{Access, BufferId, Kind, Nest, NodeId, Opcode};

/// A larger body would not fit the registers, and would take long to compile.
const MOST_NODES: usize = 400;
/// The most operations that are repeated for each use, to save storing their result.
const CHEAP_OPERATIONS: usize = 4;

fn operations(nest: &Nest) -> Vec<Opcode> {
    let opcode = |id| match nest.graph[id].kind {
        Kind::Apply(operation, _) => Some(operation.opcode),
        _ => None,
    };
    nest.live().into_iter().filter_map(opcode).collect()
}

fn counts_positions(nest: &Nest) -> bool {
    (nest.live().into_iter()).any(|id| matches!(nest.graph[id].kind, Kind::Position(_)))
}

/// `reader`, with the elementwise nest that `producer` gives for a read in its place.
fn with_inlined<'a>(reader: &Nest, producer: impl Fn(&Access) -> Option<&'a Nest>) -> Nest {
    reader.rebuilt(&mut |builder, node| {
        let Kind::Read(access) = &node.kind else {
            return None;
        };
        let producer = producer(access)?;
        let output = &producer.outputs[0];
        Some(builder.import_at(
            &producer.graph,
            output.value,
            &positions_at(&output.access, access),
        ))
    })
}

/// The reads that a product repeats for each row or column, where any work on them is costly.
fn repeated_reads(nest: &Nest) -> Vec<(NodeId, &Access)> {
    let factors = nest.factors().into_iter().flatten();
    let repeated = factors.filter(|factor| factor.loops.len() < nest.extents.len());
    nest.reads_among(nest.graph.needed(repeated.map(|factor| factor.node)))
        .collect()
}

impl Program {
    /// Whether computing `step` costs no more than reading its result: it transposes, slices,
    /// broadcasts, or does a little to something much smaller.
    fn is_light(&self, step: &Step) -> bool {
        let (nest, operations) = (&step.nest, operations(&step.nest));
        let is_cheap = |opcode: &Opcode| !(opcode.is_slow() || opcode.divides());
        let read = nest.reads().map(|(_, access)| {
            let loops = nest.loops().filter(|&level| access.uses(level));
            loops.fold(
                self.buffer(access.buffer).element.bytes(),
                |bytes, level| bytes.saturating_mul(likely(&nest.extents[level])),
            )
        });
        let is_smaller =
            read.fold(0, i64::saturating_add) <= self.likely_bytes(step.written()) / 5 * 3;
        operations.is_empty()
            || (operations.len() <= CHEAP_OPERATIONS
                && operations.iter().all(is_cheap)
                && is_smaller
                && !nest.extents.is_empty())
    }

    pub fn inline_light_steps(&mut self) {
        let (is_lone, mut light) = (self.lone_temporaries(), vec![None; self.places.len()]);
        for at in 0..self.steps.len() {
            let (steps, nest) = (&self.steps, &self.steps[at].nest);
            let repeated = repeated_reads(nest);
            // A product is only good at widening its factors, and at taking zero points from them.
            let suits_product = |producer: &Nest| {
                let widens = |opcode: &Opcode| {
                    matches!(
                        opcode,
                        Opcode::ExtF | Opcode::ExtSI | Opcode::ExtUI | Opcode::SubI
                    )
                };
                operations(producer).iter().all(widens) && !counts_positions(producer)
            };
            let nest = with_inlined(nest, |access| {
                let producer = light[access.buffer].map(|at: usize| &steps[at].nest)?;
                (repeated.iter().all(|read| read.1 != access) || suits_product(producer))
                    .then_some(producer)
            });
            self.steps[at].nest = nest;
            let step = &self.steps[at];
            light[step.written()] =
                (step.is_elementwise() && is_lone[step.written()] && self.is_light(step))
                    .then_some(at);
        }
        self.drop_unused_steps();
    }

    /// Moves each elementwise step into its only reader, unless that would repeat its work.
    pub fn inline_single_uses(&mut self, is_constant: &[bool]) {
        let (mut readers, is_lone) = (self.readers(), self.lone_temporaries());
        for at in (0..self.steps.len()).rev() {
            let (step, array) = (&self.steps[at], self.steps[at].written());
            let (&[reader], true) = (&readers[array][..], step.is_elementwise() && is_lone[array])
            else {
                continue;
            };
            let nest = &self.steps[reader].nest;
            let is_folded = |array: BufferId| is_constant[self.buffer(array).origin];
            let stays_folded = is_folded(array) && !is_folded(self.steps[reader].written());
            let pays = !stays_folded && self.reads_at_most_once(nest, array);
            if !pays || nest.graph.nodes.len() + step.nest.graph.nodes.len() > MOST_NODES {
                continue;
            }
            let merged = with_inlined(nest, |access| {
                (access.buffer == array).then_some(&step.nest)
            });
            for input in step.nest.buffers_read() {
                readers[input].retain(|other| ![at, reader].contains(other));
                readers[input].push(reader);
            }
            let origins = std::mem::take(&mut self.steps[at]).origins;
            self.steps[reader].nest = merged;
            self.steps[reader].origins.extend(origins);
        }
        self.remove_idle_steps();
    }

    /// Whether `nest` reads no more elements of `array` than it has.
    fn reads_at_most_once(&self, nest: &Nest, array: BufferId) -> bool {
        let (each_time, mut count) = (nest.graph.uses(nest.roots()), 0_i64);
        for id in nest.live() {
            match &nest.graph[id].kind {
                Kind::Load(buffer, _) if *buffer == array => return false,
                Kind::Read(access) if access.buffer == array => {
                    let loops = nest
                        .loops()
                        .filter(|&level| each_time[id] > 0 || !nest.reduces(level));
                    count = count.saturating_add(
                        loops
                            .map(|level| likely(&nest.extents[level]))
                            .fold(1, i64::saturating_mul),
                    );
                }
                _ => {}
            }
        }
        count <= self.likely_bytes(array) / self.buffer(array).element.bytes()
    }
}
