//! How loops read the memory that they touch only once.

use super::{Formula, Planner};
use crate::model::{Access, Combiner, Kind, Nest, NodeId, Opcode};

/// How far a loop looks ahead in its own reads.
const AHEAD_BYTES: i64 = 2048;

/// Memory that a loop asks for before it is needed.
#[derive(Clone, Debug)]
pub(crate) struct Prefetch {
    pub access: Access,
    /// The bytes from where `access` is at the loop's position.
    pub distance: Formula,
    pub pays: Formula,
}

impl Prefetch {
    fn ahead_of(access: &Access, pays: &Formula) -> Self {
        Self {
            access: access.clone(),
            distance: AHEAD_BYTES.into(),
            pays: pays.clone(),
        }
    }
}

impl Planner<'_> {
    /// The prefetches of a reduction whose lanes run along its sums.
    pub(super) fn stream_prefetches(&self, nest: &Nest) -> Vec<Prefetch> {
        let pays = self.prefetching_pays(nest);
        (nest.streams().map(|read| Prefetch::ahead_of(read, &pays))).collect()
    }

    /// The prefetches of a stencil: the last row that it reads of each array.
    ///
    /// Its other rows are in the cache, and their loads keep the processor from looking far ahead.
    /// With vectors narrower than a cache line, the loads themselves take longer than that wait.
    pub(super) fn stencil_prefetches(&self, nest: &Nest) -> Vec<Prefetch> {
        let read = |id: NodeId| match &nest.graph[id].kind {
            Kind::Read(access) => Some(access.clone()),
            Kind::Load(buffer, indices) => Access::affine(&nest.graph, *buffer, indices),
            _ => None,
        };
        let mut reads: Vec<_> = nest.live().into_iter().filter_map(read).collect();
        reads.retain(|read| read.indices.len() > 1 && nest.loops().all(|level| read.uses(level)));
        let row = |read: &Access| {
            let outer = read.indices[..read.indices.len() - 1].iter();
            Vec::from_iter(outer.map(|index| index.constant))
        };
        reads.sort_by_key(|read| (read.buffer, row(read)));
        let prefetch = |reads: &[Access]| {
            let last = reads.last().filter(|last| row(last) != row(&reads[0]))?;
            let bytes = self.total(nest, nest.loops()) * self.kernel.element_bytes(last.buffer);
            // A test in the loop would cost as much as a needless prefetch.
            let is_small = bytes.lt(self.target.level2_bytes / 2).is(true);
            (!is_small && self.target.vector_bytes == 64)
                .then(|| Prefetch::ahead_of(last, &true.into()))
        };
        (reads
            .chunk_by(|a, b| a.buffer == b.buffer)
            .filter_map(prefetch))
        .collect()
    }

    /// Prefetching gains a fifth on data in the shared cache, and loses as much on data that overflows it.
    fn prefetching_pays(&self, nest: &Nest) -> Formula {
        // These take so many instructions that the processor cannot look far ahead by itself.
        let is_extremum =
            |combiner: &Combiner| matches!(combiner.opcode, Opcode::MaximumF | Opcode::MinimumF);
        if self.target.vector_bytes == 32
            && nest
                .combiners()
                .is_some_and(|all| all.iter().any(is_extremum))
        {
            return true.into();
        }
        let bytes: i64 = (nest.streams())
            .map(|access| self.kernel.element_bytes(access.buffer))
            .sum();
        (self.target.uncached_bytes()).map_or(false.into(), |uncached| {
            !(self.total(nest, nest.loops()) * bytes).gt(uncached / 2)
        })
    }

    /// The read to align in a reduction along `vector`, if memory bounds its speed.
    ///
    /// Only vectors as wide as a cache line gain: out of place, every one of them spans two lines.
    pub(super) fn aligned_read(&self, nest: &Nest, vector: usize) -> Option<Access> {
        let is_quick = |&id: &NodeId| match &nest.graph[id].kind {
            Kind::Apply(operation, _) => !operation.opcode.is_slow(),
            Kind::Read(access) => self.is_contiguous(access, vector) || !access.uses(vector),
            _ => true,
        };
        let gains = self.target.vector_bytes == 64
            && nest.is_straight()
            && nest.live().iter().all(is_quick);
        nest.streams().next().filter(|_| gains).cloned()
    }

    fn is_contiguous(&self, access: &Access, level: usize) -> bool {
        self.kernel.stride(access, level).known() == Some(1)
    }

    /// What the second nest of a chain asks for: the next block's input, and this block's output.
    ///
    /// That nest finds its own data in the cache, so the way to memory would otherwise stand idle.
    pub(super) fn chain_prefetches(&self, block_rows: &Formula, pays: &Formula) -> Vec<Prefetch> {
        let (kernel, [first, second, later @ ..]) = (self.kernel, &self.kernel.nests[..]) else {
            return Vec::new();
        };
        let is_alike = |nest: &&Nest| nest.extents.len() == second.extents.len();
        let reads = (Some(first).filter(is_alike).into_iter())
            .flat_map(Nest::streams)
            .map(|access| (access, block_rows.clone()));
        let writes = (later.iter().filter(is_alike).flat_map(Nest::writes))
            .filter(|write| second.accesses().all(|own| own.buffer != write.buffer))
            .map(|access| (access, 0.into()));
        let is_tuned = self.target.uncached_bytes().is_some();
        let is_local =
            |access: &Access| (kernel.block_local.iter()).any(|local| local.0 == access.buffer);
        (reads.chain(writes))
            .filter(|(access, _)| !is_local(access) && is_tuned)
            .map(|(access, rows): (_, Formula)| Prefetch {
                access: access.clone(),
                distance: rows
                    * kernel.stride(access, kernel.shared_loops - 1)
                    * kernel.element_bytes(access.buffer),
                pays: pays.clone(),
            })
            .collect()
    }
}
