//! What a nest takes from the code around it.

use super::{BufferId, Kind, Nest, NodeId, ScalarId, Size};

/// Each list is in the order of first use.
#[derive(Debug, Default)]
pub(crate) struct Inputs {
    pub buffers: Vec<BufferId>,
    pub scalars: Vec<ScalarId>,
}

fn note(list: &mut Vec<usize>, id: usize) {
    if !list.contains(&id) {
        list.push(id);
    }
}

impl Inputs {
    pub fn of<'a>(nests: impl IntoIterator<Item = &'a Nest>) -> Self {
        let mut inputs = Self::default();
        nests.into_iter().for_each(|nest| inputs.add(nest));
        inputs
    }

    fn add(&mut self, nest: &Nest) {
        self.add_nodes(nest, nest.live());
        (nest.writes()).for_each(|access| note(&mut self.buffers, access.buffer));
        nest.extents.iter().for_each(|extent| self.add_size(extent));
        (nest.epilogue.iter().chain(&nest.in_order)).for_each(|other| self.add(other));
    }

    pub fn add_nodes(&mut self, nest: &Nest, nodes: impl IntoIterator<Item = NodeId>) {
        for id in nodes {
            match &nest.graph[id].kind {
                Kind::Scalar(scalar) => note(&mut self.scalars, *scalar),
                Kind::Apply(operation, _) => {
                    (operation.site.iter()).for_each(|&site| note(&mut self.scalars, site))
                }
                Kind::Read(access) => note(&mut self.buffers, access.buffer),
                Kind::Load(buffer, _) | Kind::Store(buffer, _) => note(&mut self.buffers, *buffer),
                Kind::Size(size) => self.add_size(size),
                _ => {}
            }
        }
    }

    fn add_size(&mut self, size: &Size) {
        match size {
            Size::Known(_) => {}
            Size::Scalar(scalar) => note(&mut self.scalars, *scalar),
            Size::Dim(buffer, _) => note(&mut self.buffers, *buffer),
            Size::Product(parts) => parts.iter().for_each(|part| self.add_size(part)),
            Size::Trips(parts) => parts.iter().for_each(|part| self.add_size(part)),
        }
    }
}
