//! The kernels that the stages form, and the functions that stand for them in the module.

use std::collections::{BTreeMap, HashMap};

use mlir_core::{Attribute, InsertionPoint, Location, OpSpec, Type, ValueId};
use mlir_runtime::Site;

use crate::ir::{
    DIVISION_BY_ZERO, Emitter, FreshNames, Module, describe_location, division_overflow,
};
use crate::model::{Kernel, Nest, Size};
use crate::report::{Origin, Timed};
use crate::{ErrorKind, Result};

/// The distinct kernels of a program.
pub(crate) struct Kernels {
    /// Each with the name of the function that the module declares for it.
    pub all: Vec<(String, Kernel)>,
    /// The place of each in that list, by the kernel and the function's type.
    places: HashMap<(Kernel, Type), usize>,
    pub members: Vec<Member>,
    names: FreshNames,
}

/// An op that has become part of a kernel.
pub(crate) struct Member {
    pub origin: Origin,
    pub kernel: usize,
    /// Its nest in that kernel, and how many ops were fused into that nest.
    pub nest: usize,
    pub fused: usize,
}

impl Kernels {
    pub fn new(module: &Module<'_>) -> Result<Self> {
        Ok(Self {
            all: Vec::new(),
            places: HashMap::new(),
            members: Vec::new(),
            names: FreshNames::new(module.root()?, "kernel"),
        })
    }

    /// What a profile says of each, by its fingerprint.
    pub fn listing(&self) -> BTreeMap<u64, Timed> {
        let describe = |(_, kernel): &(_, Kernel)| {
            let size = |size: &Size| size.known().map_or("?".into(), |size| size.to_string());
            let count = |nest: &&Nest| {
                nest.extents
                    .iter()
                    .filter_map(Size::known)
                    .fold(1, i64::saturating_mul)
            };
            let largest = kernel.nests.iter().max_by_key(count);
            let sizes: Vec<_> = largest
                .iter()
                .flat_map(|nest| &nest.extents)
                .map(size)
                .collect();
            let (loops, origins) = (sizes.join("x"), Vec::new());
            (kernel.fingerprint(), Timed { loops, origins })
        };
        let mut listing: BTreeMap<_, _> = self.all.iter().map(describe).collect();
        for member in &self.members {
            let listed = listing.entry(self.all[member.kernel].1.fingerprint());
            listed.or_default().origins.push(member.origin.clone());
        }
        listing
    }

    /// Calls `kernel`, and gives its place among the program's.
    pub fn call(
        &mut self,
        emit: &mut Emitter<'_>,
        kernel: Kernel,
        arguments: &[ValueId],
    ) -> Result<usize> {
        let key = (
            kernel,
            Type::function(emit.ctx, &emit.types(arguments)?, &[])?,
        );
        let place = self.places.get(&key).copied().unwrap_or(self.all.len());
        if place == self.all.len() {
            let name = self.names.take();
            let attributes = [
                ("sym_name", Attribute::string(emit.ctx, &name)),
                ("sym_visibility", Attribute::string(emit.ctx, "private")),
                ("function_type", Attribute::of_type(emit.ctx, key.1)?),
            ];
            let function = OpSpec::new("func.func").attributes(&attributes);
            let end = InsertionPoint::End(emit.module_body()?);
            emit.at(end).create(function.results(&[]).regions(1))?;
            self.all.push((name, key.0.clone()));
            self.places.insert(key, place);
        }
        emit.call(&self.all[place].0, arguments, &[])?;
        Ok(place)
    }
}

/// Adds the two sites of a division of integers with this many `bits`, and gives the first one's number.
pub(crate) fn division_sites(module: &mut Module<'_>, location: Location, bits: u8) -> Result<i64> {
    let (first, location) = (
        module.sites.next_id(),
        describe_location(module.ctx, location)?,
    );
    for message in [DIVISION_BY_ZERO.to_owned(), division_overflow(bits.into())] {
        module.sites.add(Site {
            kind: ErrorKind::Kernel,
            parts: vec![message],
            location: location.clone(),
        });
    }
    Ok(first)
}
