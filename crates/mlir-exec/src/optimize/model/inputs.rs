//! What a nest takes from the code around it.

use std::collections::BTreeSet;

use super::{BufferId, Kind, Nest, ScalarId, Size};

#[derive(Debug, Default)]
pub(in crate::optimize) struct Inputs {
    pub buffers: BTreeSet<BufferId>,
    pub scalars: BTreeSet<ScalarId>,
}

impl Inputs {
    pub fn of<'a>(nests: impl IntoIterator<Item = &'a Nest>) -> Self {
        let mut inputs = Self::default();
        nests.into_iter().for_each(|nest| inputs.add(nest));
        inputs
    }

    fn add(&mut self, nest: &Nest) {
        nest.extents.iter().for_each(|extent| self.add_size(extent));
        self.buffers
            .extend(nest.accesses().map(|access| access.buffer));
        for id in nest.live() {
            match &nest.graph[id].kind {
                Kind::Scalar(scalar) => _ = self.scalars.insert(*scalar),
                Kind::Load(buffer, _) | Kind::Store(buffer, _) => _ = self.buffers.insert(*buffer),
                Kind::Size(size) => self.add_size(size),
                _ => {}
            }
        }
        nest.epilogue.iter().for_each(|epilogue| self.add(epilogue));
    }

    fn add_size(&mut self, size: &Size) {
        match size {
            Size::Known(_) => {}
            Size::Scalar(scalar) => _ = self.scalars.insert(*scalar),
            Size::Dim(buffer, _) => _ = self.buffers.insert(*buffer),
            Size::Product(parts) => parts.iter().for_each(|part| self.add_size(part)),
            Size::Trips(parts) => parts.iter().for_each(|part| self.add_size(part)),
        }
    }
}
