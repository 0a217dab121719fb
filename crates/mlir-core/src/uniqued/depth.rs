//! How deep types, attributes and locations nest, so that a loop cannot build one that MLIR cannot print.

use crate::stack::{self, MAX_SOURCE_NESTING};
use crate::{
    Attribute, Context, Location, MAX_NESTING, Op, Region, Result, Type, ffi, native, sys,
};
use hashbrown::HashMap;
use smallvec::SmallVec;
use std::ffi::c_void;

/// A live type or attribute.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    handle: *const c_void,
    is_type: bool,
}

pub(crate) trait AsPart: Copy {
    fn as_part(self, ctx: &Context) -> Result<Part>;
}

impl AsPart for Type {
    fn as_part(self, ctx: &Context) -> Result<Part> {
        Ok(Part {
            handle: self.as_raw(ctx)?.ptr,
            is_type: true,
        })
    }
}

impl AsPart for Attribute {
    fn as_part(self, ctx: &Context) -> Result<Part> {
        Ok(Part {
            handle: self.as_raw(ctx)?.ptr,
            is_type: false,
        })
    }
}

impl AsPart for Location {
    fn as_part(self, ctx: &Context) -> Result<Part> {
        self.to_attribute().as_part(ctx)
    }
}

/// The known depths of types and of values that have parts, by address. Affine expressions are kept here too.
#[derive(Default)]
pub(crate) struct Depths(pub(super) HashMap<usize, u16>);

impl Depths {
    /// The depth of a part, or `None` if it is more than `room`.
    fn of(&mut self, whole: Part, room: usize) -> Option<usize> {
        type Parts = SmallVec<[Part; 4]>;
        unsafe extern "C" fn push(handle: *const c_void, is_type: bool, parts: *mut c_void) {
            // SAFETY: `parts` is what was passed below.
            unsafe {
                (*parts.cast::<Parts>())
                    .extend((!handle.is_null()).then_some(Part { handle, is_type }))
            }
        }
        if let Some(&known) = self.0.get(&whole.handle.addr()) {
            return Some(usize::from(known)).filter(|&known| known <= room);
        }
        let mut parts = Parts::new();
        // SAFETY: a part is live, and the callback gets the data that it expects.
        unsafe {
            native::mlirCoreVisitParts(whole.handle, whole.is_type, push, ffi::data(&mut parts));
            if !whole.is_type {
                push(
                    native::mlirCoreDistinctReferent(sys::MlirAttribute { ptr: whole.handle }).ptr,
                    false,
                    ffi::data(&mut parts),
                );
            }
        }
        if parts.is_empty() {
            // Types are few, and asked about often.
            if whole.is_type {
                self.0.insert(whole.handle.addr(), 0);
            }
            return Some(0);
        }
        let room = room.checked_sub(1)?;
        // A recursive type meets this entry, and stops.
        self.0.insert(whole.handle.addr(), 0);
        let deepest = stack::with(64 << 10, || {
            parts
                .into_iter()
                .try_fold(0, |deepest, part| Some(self.of(part, room)?.max(deepest)))
        });
        match deepest {
            Some(deepest) => self.0.insert(whole.handle.addr(), deepest as u16 + 1),
            None => self.0.remove(&whole.handle.addr()),
        };
        Some(deepest? + 1)
    }
}

impl Context {
    /// Checks that each part is of this context, and shallow enough to go inside something.
    pub(crate) fn check_parts<T: AsPart>(&self, parts: impl IntoIterator<Item = T>) -> Result<()> {
        for part in parts {
            let depth = self
                .depths
                .borrow_mut()
                .of(part.as_part(self)?, MAX_NESTING - 1);
            depth.ok_or_else(|| stack::too_deep("a type, attribute or location"))?;
        }
        Ok(())
    }

    /// Holds the types, attributes and locations inside an op to the limit that text is held to.
    pub(crate) fn check_depth_of_data_in(&self, root: Op<'_>) -> Result<()> {
        let mut depths = Depths::default();
        let mut check = |part: Result<Part>| {
            depths
                .of(part?, MAX_SOURCE_NESTING)
                .map(drop)
                .ok_or_else(|| stack::too_deep("a type, attribute or location"))
        };
        for op in root.descendants() {
            check(op.location().as_part(self))?;
            op.attributes()
                .into_iter()
                .try_for_each(|(_, attribute)| check(attribute.as_part(self)))?;
            for value in op.results().chain(
                op.regions()
                    .flat_map(Region::blocks)
                    .flat_map(|block| block.arguments()),
            ) {
                check(value.ty().as_part(self))?;
                check(value.location().as_part(self))?;
            }
        }
        Ok(())
    }
}
