//! A group of nests that says nothing of the program that it came from.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::{Buffer, BufferId, Doubt, Group, Inputs, Kind, Nest, Operands, ScalarId, Size};
use crate::Options;

/// Nests that become one function. Its operands are numbered by first use, so equal work is an
/// equal kernel wherever it stands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    pub nests: Vec<Nest>,
    pub operands: Operands,
    /// How many outer loops several nests have in common.
    pub shared_loops: usize,
    /// Temporaries that need only one block of rows, each with the dimension that counts rows.
    pub block_local: Vec<(BufferId, usize)>,
    /// Whether floating-point operations keep the source's order.
    pub strict: bool,
    /// Whether its code must do without the runtime, as that of an object file must.
    pub standalone: bool,
    /// It does nothing if this scalar is zero, which it nearly always is.
    pub condition: Option<ScalarId>,
}

fn place(list: &[usize], id: usize) -> Option<usize> {
    list.iter().position(|&other| other == id)
}

impl Kernel {
    /// The kernel of `group`, and the one of `operands` that each of its own stands for.
    pub fn new(group: &Group, operands: &Operands, options: &Options) -> (Self, Inputs) {
        let inputs = Inputs::of(&group.nests);
        let old = |id: &BufferId| &operands.buffers[*id];
        let origins: Vec<_> = inputs.buffers.iter().map(|id| old(id).origin).collect();
        let buffer = |(new, id): (BufferId, &BufferId)| Buffer {
            shape: (old(id).shape.iter().enumerate())
                .map(|(dim, size)| size.known().map_or(Size::Dim(new, dim), Size::Known))
                .collect(),
            origin: place(&origins, old(id).origin).unwrap_or(new),
            ..old(id).clone()
        };
        let mut nests = group.nests.clone();
        nests.iter_mut().for_each(|nest| inputs.renumber(nest));
        let kernel = Self {
            nests,
            operands: Operands {
                buffers: inputs.buffers.iter().enumerate().map(buffer).collect(),
                scalars: (inputs.scalars.iter().map(|&id| operands.scalars[id])).collect(),
            },
            shared_loops: group.shared_loops,
            block_local: (group.block_local.iter())
                .filter_map(|&(buffer, dim)| Some((place(&inputs.buffers, buffer)?, dim)))
                .collect(),
            strict: options.strict,
            standalone: options.standalone,
            condition: None,
        };
        (kernel, inputs)
    }

    /// The number under which a profile knows it.
    pub fn fingerprint(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(self)
    }

    /// This kernel's operands with other nests, which run one after another.
    pub fn with_nests(&self, nests: Vec<Nest>) -> Self {
        Self {
            nests,
            operands: self.operands.clone(),
            shared_loops: 0,
            block_local: Vec::new(),
            ..*self
        }
    }
}

fn renumber(list: &[usize], id: &mut usize) {
    *id = place(list, *id).expect("what a nest uses is among its inputs");
}

impl Inputs {
    fn renumber(&self, nest: &mut Nest) {
        let live = nest.live();
        for (id, node) in nest.graph.nodes.iter_mut().enumerate() {
            match &mut node.kind {
                Kind::Bound => {}
                dead if live.binary_search(&id).is_err() => *dead = Kind::Int(0),
                Kind::Scalar(scalar) => renumber(&self.scalars, scalar),
                Kind::Apply(operation, _) => {
                    (operation.site.iter_mut()).for_each(|site| renumber(&self.scalars, site))
                }
                Kind::Load(buffer, _) | Kind::Store(buffer, _) => renumber(&self.buffers, buffer),
                Kind::Size(size) => self.renumber_size(size),
                _ => {}
            }
        }
        nest.edit_accesses(|access| renumber(&self.buffers, &mut access.buffer));
        (nest.extents.iter_mut()).for_each(|size| self.renumber_size(size));
        for doubt in &mut nest.doubts {
            let buffers = match doubt {
                Doubt::Itself(buffer) => std::slice::from_mut(buffer),
                Doubt::Pair { buffers, .. } => buffers,
            };
            (buffers.iter_mut()).for_each(|buffer| renumber(&self.buffers, buffer));
        }
        (nest.epilogue.iter_mut().chain(&mut nest.in_order)).for_each(|other| self.renumber(other));
    }

    fn renumber_size(&self, size: &mut Size) {
        match size {
            Size::Known(_) => {}
            Size::Scalar(scalar) => renumber(&self.scalars, scalar),
            Size::Dim(buffer, _) => renumber(&self.buffers, buffer),
            Size::Product(parts) => parts.iter_mut().for_each(|part| self.renumber_size(part)),
            Size::Trips(parts) => parts.iter_mut().for_each(|part| self.renumber_size(part)),
        }
    }
}
