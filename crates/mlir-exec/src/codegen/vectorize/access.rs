//! Loads and stores for all the lanes.

use super::operations::{from_stored, stored_type, to_stored};
use super::{Datum, Frame, Lanes};
use crate::codegen::emit::Value;
use crate::model::{Access, Block, BufferId, Kind, NodeId, Ty};
use crate::plan::Prefetch;

/// The largest step that is loaded as whole vectors and then thinned.
const DENSE_STEP: i64 = 4;

/// A longer computation of an index is not repeated to align a store.
const MOST_INDEX_OPERATIONS: usize = 64;

/// How far ahead of a masked access its memory is asked for.
pub(in crate::codegen) const PREFETCH_BYTES: i64 = 1024;

/// Where a buffer's elements are.
#[derive(Clone)]
pub(in crate::codegen) struct View<'e> {
    pub base: Value<'e>,
    pub sizes: Vec<Value<'e>>,
    pub strides: Vec<Value<'e>>,
    /// Whether stores should bypass the caches, if they might.
    pub streamed: Option<Value<'e>>,
}

/// A read that comes from a transposed copy of one tile.
#[derive(Clone)]
pub(in crate::codegen) struct Staged<'e> {
    pub read: NodeId,
    /// Where the element at positions zero would be.
    pub base: Value<'e>,
    /// The two loops of the tile, with their strides.
    pub strides: [(usize, i64); 2],
}

/// Loads the elements `offset` from `base`.
pub(in crate::codegen) fn load<'e>(
    base: Value<'e>,
    ty: Ty,
    offset: Datum<'e>,
    lanes: Lanes<'e>,
) -> Datum<'e> {
    load_from(base, ty, offset, lanes, false)
}

/// With `may_be_reversed`, a step that is not known is tested for -1 as well as for 1.
fn load_from<'e>(
    base: Value<'e>,
    ty: Ty,
    offset: Datum<'e>,
    lanes: Lanes<'e>,
    may_be_reversed: bool,
) -> Datum<'e> {
    let (part, parts) = (stored_type(ty), ty.parts());
    let separately = |offsets: Value<'e>| -> Vec<_> {
        let mask = lanes.mask.filter(|_| !offsets.is_scalar());
        let one = |index| {
            base.offset(part, index)
                .offset(ty, offsets)
                .load(part, offsets.lanes, mask)
        };
        (0..i64::from(parts)).map(one).collect()
    };
    let together = |(start, lanes): (Value<'e>, Lanes<'e>), step: u32| -> Vec<_> {
        let period = step * parts;
        let fills_pairs = i64::from(lanes.count) * part.bytes() % 32 == 0;
        if [step, parts] == [1, 2] && lanes.mask.is_none() && fills_pairs && base.emitter.has_halves
        {
            return load_by_halves(base.offset(ty, start), part, lanes.count).into();
        }
        let all = base.offset(ty, start).load(
            part,
            lanes.count * period,
            spread(lanes, start, parts, period),
        );
        let thin = |index| all.shuffle(all, (0..lanes.count).map(|lane| lane * period + index));
        if period == 1 {
            vec![all]
        } else {
            (0..parts).map(thin).collect()
        }
    };
    let gathered = || match addresses(base, ty, offset, lanes) {
        Some(addresses) => {
            let all = |index| {
                let one = |address: &Value<'e>| address.offset(part, index).load(part, 1, None);
                Value::of_lanes(&addresses.iter().map(one).collect::<Vec<_>>())
            };
            (0..i64::from(parts)).map(all).collect()
        }
        None => separately(offset.parts(lanes.count)[0]),
    };
    let loaded = match offset {
        Datum::Linear { base: start, step } => match step.known() {
            Some(step @ 1..=DENSE_STEP) => together((start, lanes), step as u32),
            _ => {
                let backwards = || {
                    let parts = together(mirrored(start, lanes), 1);
                    parts.into_iter().map(reversed).collect()
                };
                let is_reversed = is_reversed(step, may_be_reversed);
                base.emitter.choose(
                    step.eq(1),
                    || together((start, lanes), 1),
                    || base.emitter.choose(is_reversed, backwards, gathered),
                )
            }
        },
        _ => gathered(),
    };
    Datum::unflatten(&[ty], &loaded)[0].map(|part| from_stored(part, ty))
}

/// The real and the imaginary parts of `count` numbers. Each is loaded into the half of a register
/// in which it is needed.
fn load_by_halves(address: Value<'_>, part: Ty, count: u32) -> [Value<'_>; 2] {
    let half = 16 / part.bytes() as u32;
    let swapped = |number: u32| number / 4 * 4 + [0, 2, 1, 3][number as usize % 4];
    let load =
        |number| (address.offset(part, i64::from(swapped(number) * half))).load(part, half, None);
    let all = Value::joined((0..2 * count / half).map(load).collect());
    let place = |slot: u32| swapped(slot / half) * half + slot % half;
    [0, 1].map(|index| all.shuffle(all, (0..count).map(|lane| place(2 * lane + index))))
}

/// The address of each lane's element, if stepping from one to the next beats a gather or a scatter.
/// Without AVX-512, those compute 64-bit addresses in vectors and then take them apart again.
fn addresses<'e>(
    base: Value<'e>,
    ty: Ty,
    offset: Datum<'e>,
    lanes: Lanes<'e>,
) -> Option<Vec<Value<'e>>> {
    let Datum::Linear { base: start, step } = offset else {
        return None;
    };
    (lanes.mask.is_none() && lanes.count > 1 && !base.emitter.has_masks).then(|| {
        let mut addresses = vec![base.offset(ty, start)];
        (1..lanes.count as usize)
            .for_each(|lane| addresses.push(addresses[lane - 1].offset(ty, step)));
        addresses
    })
}

/// Stores to the elements `offset` from `base`.
pub(in crate::codegen) fn store<'e>(
    base: Value<'e>,
    ty: Ty,
    offset: Datum<'e>,
    value: Datum<'e>,
    lanes: Lanes<'e>,
) {
    store_to(base, ty, offset, value, lanes, None, false);
}

fn store_to<'e>(
    base: Value<'e>,
    ty: Ty,
    offset: Datum<'e>,
    value: Datum<'e>,
    lanes: Lanes<'e>,
    streamed: Option<Value<'e>>,
    may_be_reversed: bool,
) {
    let count = lanes.count;
    let parts: Vec<_> = value
        .parts(count)
        .into_iter()
        .map(|part| to_stored(part, ty).splat(count))
        .collect();
    let separately = || {
        if let Some(addresses) = addresses(base, ty, offset, lanes) {
            for (lane, address) in (0_i64..).zip(addresses) {
                for (index, part) in (0_i64..).zip(&parts) {
                    address.offset(part.ty, index).store(part.lane(lane), None);
                }
            }
            return;
        }
        let offsets = offset.parts(count)[0].splat(count);
        for (index, &part) in (0_i64..).zip(&parts) {
            base.offset(part.ty, index)
                .offset(ty, offsets)
                .store(part, lanes.mask);
        }
    };
    let Datum::Linear { base: start, step } = offset else {
        return separately();
    };
    let together = |(start, lanes): (Value<'e>, Lanes<'e>), parts: &[Value<'e>]| {
        let all = match parts[..] {
            [re, im] => re.shuffle(im, (0..2 * count).map(|slot| slot / 2 + slot % 2 * count)),
            _ => parts[0],
        };
        let (address, mask) = (
            base.offset(ty, start),
            spread(lanes, start, ty.parts(), ty.parts()),
        );
        let fills_lines = mask.is_none() && i64::from(count) * ty.bytes() % 64 == 0;
        match streamed.filter(|_| fills_lines) {
            Some(streamed) => base.emitter.branch(
                // One test serves for both, since no address is zero.
                (address.as_integer() & streamed.select(start.same(63), -1)).eq(0),
                || address.stream(all),
                || address.store(all, None),
            ),
            None => address.store(all, mask),
        }
    };
    let backwards = || {
        let parts: Vec<_> = parts.iter().copied().map(reversed).collect();
        together(mirrored(start, lanes), &parts)
    };
    let is_reversed = is_reversed(step, may_be_reversed);
    base.emitter.branch(
        step.eq(1),
        || together((start, lanes), &parts),
        || base.emitter.branch(is_reversed, backwards, separately),
    );
}

fn is_reversed(step: Value<'_>, is_possible: bool) -> Value<'_> {
    match is_possible || step.known().is_some() {
        true => step.eq(-1),
        false => step.emitter.flag(false),
    }
}

fn reversed(value: Value<'_>) -> Value<'_> {
    value.shuffle(value, (0..value.lanes).rev())
}

/// The lowest element that `lanes` reach by counting down from `start`, and the lanes in rising order.
fn mirrored<'e>(start: Value<'e>, lanes: Lanes<'e>) -> (Value<'e>, Lanes<'e>) {
    let mask = lanes.mask.map(reversed);
    (start - i64::from(lanes.count - 1), Lanes { mask, ..lanes })
}

/// The mask for memory where each lane has `period` slots and uses the first `used`.
fn spread<'e>(lanes: Lanes<'e>, any: Value<'e>, used: u32, period: u32) -> Option<Value<'e>> {
    if period == 1 || (lanes.mask.is_none() && used == period) {
        return lanes.mask;
    }
    let [none, all] = [0, 1].map(|bit| any.emitter.int_of(Ty::BOOL, bit).splat(lanes.count));
    // Gaps between active lanes are inside the buffer, so a full vector needs no mask for them.
    let last = (lanes.count - 1) * period + used;
    let wanted = |slot: u32| {
        if lanes.mask.is_some() {
            slot % period < used
        } else {
            slot < last
        }
    };
    let picks = (0..lanes.count * period).map(|slot| {
        if wanted(slot) {
            slot / period
        } else {
            lanes.count
        }
    });
    Some(lanes.mask.unwrap_or(all).shuffle(none, picks))
}

impl<'e> Frame<'e> {
    pub fn view(&self, buffer: BufferId) -> &View<'e> {
        &self.views[buffer]
    }

    pub fn element(&self, buffer: BufferId) -> Ty {
        self.codegen.kernel.operands.buffers[buffer].element
    }

    fn is_dense(&self, buffer: BufferId) -> bool {
        self.codegen.kernel.operands.buffers[buffer].dense
    }

    /// The distance in elements between the iterations of a loop.
    pub fn stride(&self, access: &Access, level: usize) -> Value<'e> {
        let mut total = self.codegen.emitter.int(0);
        for (index, &stride) in access.indices.iter().zip(&self.view(access.buffer).strides) {
            for term in index.terms.iter().filter(|term| term.0 == level) {
                total = total + stride * term.1;
            }
        }
        total
    }

    /// The offset of an access, with the loops that are not yet entered at zero.
    fn offset(&self, access: &Access) -> Datum<'e> {
        let constants = access.indices.iter().zip(&self.view(access.buffer).strides);
        let start = constants.fold(self.codegen.emitter.int(0), |sum, (index, &stride)| {
            sum + stride * index.constant
        });
        // The lanes come last, so that LLVM can hoist the sum of the others.
        let mut loops: Vec<_> = self
            .nest
            .loops()
            .filter_map(|level| Some((level, self.positions[level]?)))
            .collect();
        loops.sort_by_key(|(_, position)| !position.is_uniform());
        loops
            .into_iter()
            .fold(Datum::Real(start), |sum, (level, position)| {
                sum.plus(position.times(self.stride(access, level)), self.lanes.count)
            })
    }

    /// The address of an access in a frame of one lane.
    pub fn address(&self, access: &Access) -> Value<'e> {
        self.view(access.buffer)
            .base
            .offset(self.element(access.buffer), self.offset(access).real())
    }

    /// The address and type of the first store in a frame of one lane, if finding it is harmless.
    pub fn first_store(self) -> Option<(Value<'e>, Ty)> {
        if let Some(output) = self.nest.outputs.first() {
            return Some((
                self.address(&output.access),
                self.element(output.access.buffer),
            ));
        }
        let nodes = &self.nest.body;
        self.first_store_among(nodes)
    }

    /// The same for an inner loop, whose counter is at `start`.
    pub(super) fn first_store_in(&self, body: &Block, start: Value<'e>) -> Option<(Value<'e>, Ty)> {
        let mut frame = self.clone();
        frame.bind(body.parameters[0], Datum::Real(start));
        frame.first_store_among(&body.nodes)
    }

    fn first_store_among(mut self, nodes: &[NodeId]) -> Option<(Value<'e>, Ty)> {
        let graph = &self.nest.graph;
        let (buffer, indices) = nodes.iter().find_map(|&id| match &graph[id].kind {
            Kind::Store(buffer, operands) => Some((*buffer, &operands[1..])),
            _ => None,
        })?;
        let mut pending = indices.to_vec();
        for _ in 0..MOST_INDEX_OPERATIONS {
            pending.retain(|&id| self.values[id].is_none());
            match pending.pop().map(|id| &graph[id].kind) {
                Some(Kind::Apply(operation, _)) if operation.opcode.may_trap() => return None,
                Some(kind) if kind.is_expression() && *kind != Kind::Bound => {
                    pending.extend(kind.operands())
                }
                Some(_) => return None,
                None => break,
            }
        }
        // An inner loop dwarfs the cost of the store.
        let loops = nodes.iter().any(|&id| !graph[id].kind.blocks().is_empty());
        (!loops && pending.is_empty()).then(|| {
            let (offset, element) = (self.indexed(buffer, indices).real(), self.element(buffer));
            (self.view(buffer).base.offset(element, offset), element)
        })
    }

    pub(super) fn read(&self, id: NodeId, access: &Access) -> Datum<'e> {
        let Some(staged) = self.staged.iter().find(|staged| staged.read == id) else {
            return self.read_memory(access);
        };
        let [row, column] = staged
            .strides
            .map(|(level, stride)| self.position(level).times(self.codegen.emitter.int(stride)));
        load(
            staged.base,
            self.element(access.buffer),
            row.plus(column, self.lanes.count),
            self.lanes,
        )
    }

    pub fn read_memory(&self, access: &Access) -> Datum<'e> {
        self.load_at(access.buffer, self.offset(access))
    }

    pub fn write(&self, access: &Access, value: Datum<'e>) {
        self.store_at(access.buffer, self.offset(access), value);
    }

    pub(super) fn load_at(&self, buffer: BufferId, offset: Datum<'e>) -> Datum<'e> {
        self.prefetch_if_masked(buffer, offset);
        load_from(
            self.view(buffer).base,
            self.element(buffer),
            offset,
            self.lanes,
            !self.is_dense(buffer),
        )
    }

    pub(super) fn store_at(&self, buffer: BufferId, offset: Datum<'e>, value: Datum<'e>) {
        self.prefetch_if_masked(buffer, offset);
        let View { base, streamed, .. } = *self.view(buffer);
        store_to(
            base,
            self.element(buffer),
            offset,
            value,
            self.lanes,
            streamed,
            !self.is_dense(buffer),
        );
    }

    /// Asks for the share of `prefetches` that belongs to these lanes, if they are a whole vector.
    pub fn prefetch(&self, prefetches: &[Prefetch]) {
        let codegen = self.codegen;
        for prefetch in prefetches.iter().filter(|_| self.lanes.mask.is_none()) {
            let buffer = prefetch.access.buffer;
            if let Datum::Linear { base, step } = self.offset(&prefetch.access)
                && step.known() == Some(1)
                && self.is_dense(buffer)
            {
                let element = self.element(buffer);
                codegen.emitter.when(codegen.evaluate(&prefetch.pays), || {
                    let start = (self.view(buffer).base.offset(element, base))
                        .offset(Ty::BYTE, codegen.evaluate(&prefetch.distance));
                    for line in (0..i64::from(self.lanes.count) * element.bytes()).step_by(64) {
                        start.offset(Ty::BYTE, line).prefetch();
                    }
                });
            }
        }
    }

    /// Processors do not prefetch for masked accesses, which are all that short rows have.
    fn prefetch_if_masked(&self, buffer: BufferId, offset: Datum<'e>) {
        if let (Datum::Linear { base, step }, Some(_)) = (offset, self.lanes.mask)
            && step.known().is_some()
            && self.is_dense(buffer)
        {
            let address = self.view(buffer).base.offset(self.element(buffer), base);
            address.offset(Ty::BYTE, PREFETCH_BYTES).prefetch();
        }
    }

    /// The offset for a load or store with computed indices.
    pub fn indexed(&mut self, buffer: BufferId, indices: &[NodeId]) -> Datum<'e> {
        let indices = self.get_all(indices);
        let zero = Datum::Real(self.codegen.emitter.int(0));
        let terms = indices
            .iter()
            .zip(&self.view(buffer).strides)
            .map(|(index, &stride)| index.times(stride));
        terms.fold(zero, |sum, term| sum.plus(term, self.lanes.count))
    }
}
