//! Locations.

use super::ty::raw_or_null;
use crate::ffi::{self, string_ref};
use crate::{Attribute, Context, Position, Result, sys};

uniqued! {
    /// Where a piece of IR came from. [`Location::kind`] reads its parts.
    Location, "location", MlirLocation, mlirLocationGetContext, mlirLocationPrint
}

/// A location's parts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LocationKind<'c> {
    /// Nowhere.
    Unknown,
    /// A place or a range in a file.
    #[non_exhaustive]
    File {
        /// The file's name.
        name: &'c str,
        /// The first line and column.
        start: (u32, u32),
        /// The last line and column, which for a place are the first.
        end: (u32, u32),
    },
    /// A name for another location.
    #[non_exhaustive]
    Name {
        /// The name.
        name: &'c str,
        /// What it names.
        child: Location,
    },
    /// A location reached by a call.
    #[non_exhaustive]
    CallSite {
        /// The location in the callee.
        callee: Location,
        /// The location of the call.
        caller: Location,
    },
    /// Several locations at once.
    #[non_exhaustive]
    Fused {
        /// The locations.
        locations: Vec<Location>,
        /// Why they were fused, if that is recorded.
        metadata: Option<Attribute>,
    },
    /// Any other kind.
    Other,
}

impl Location {
    /// Nowhere.
    pub fn unknown(ctx: &Context) -> Self {
        // SAFETY: the context is live.
        unsafe { Self::wrap(ctx.id, sys::mlirLocationUnknownGet(ctx.raw)) }
    }

    /// A place in a file.
    pub fn file(ctx: &Context, name: &str, line: u32, column: u32) -> Self {
        // SAFETY: the context is live, and copies the name.
        unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirLocationFileLineColGet(ctx.raw, string_ref(name), line, column),
            )
        }
    }

    /// A range in a file, from one (line, column) to another.
    pub fn file_range(ctx: &Context, name: &str, start: (u32, u32), end: (u32, u32)) -> Self {
        // SAFETY: the context is live, and copies the name.
        unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirLocationFileLineColRangeGet(
                    ctx.raw,
                    string_ref(name),
                    start.0,
                    start.1,
                    end.0,
                    end.1,
                ),
            )
        }
    }

    /// A name, for another location or for none.
    pub fn name(ctx: &Context, name: &str, child: Option<Self>) -> Result<Self> {
        ctx.check_parts(child)?;
        let child = child.unwrap_or_else(|| Self::unknown(ctx)).as_raw(ctx)?;
        // SAFETY: the handles are live, and the name is copied.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirLocationNameGet(ctx.raw, string_ref(name), child),
            )
        })
    }

    /// A location reached by a call.
    pub fn call_site(ctx: &Context, callee: Self, caller: Self) -> Result<Self> {
        ctx.check_parts([callee, caller])?;
        // SAFETY: both are live.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirLocationCallSiteGet(callee.as_raw(ctx)?, caller.as_raw(ctx)?),
            )
        })
    }

    /// Several locations at once. MLIR drops repeated and unknown ones, so the result may be of any kind.
    pub fn fused(ctx: &Context, locations: &[Self], metadata: Option<Attribute>) -> Result<Self> {
        ctx.check_parts(locations.iter().copied())?;
        let raw = locations
            .iter()
            .map(|location| location.as_raw(ctx))
            .collect::<Result<Vec<_>>>()?;
        let metadata = raw_or_null(ctx, metadata)?;
        // SAFETY: the handles are live, the metadata may be null, and the list has the length given.
        Ok(unsafe {
            Self::wrap(
                ctx.id,
                sys::mlirLocationFusedGet(ctx.raw, raw.len() as isize, raw.as_ptr(), metadata),
            )
        })
    }

    /// This location, as an attribute.
    pub fn to_attribute(self) -> Attribute {
        // SAFETY: a location is an attribute at the same address, which is not read here.
        unsafe {
            Attribute::wrap(
                self.context,
                sys::MlirAttribute {
                    ptr: std::ptr::with_exposed_provenance(self.address),
                },
            )
        }
    }

    /// The first place in a file that this location names.
    pub fn position(self, ctx: &Context) -> Result<Option<Position>> {
        // SAFETY: the location is live.
        Ok(unsafe { crate::context::diagnostics::position(self.as_raw(ctx)?) })
    }

    /// The parts of this location.
    pub fn kind(self, ctx: &Context) -> Result<LocationKind<'_>> {
        let raw = self.as_raw(ctx)?;
        // SAFETY: the location is live, each getter is used on its own kind of location, the list has
        // room for all that are fused, and the context keeps the parts.
        unsafe {
            let location = |raw| Self::wrap(ctx.id, raw);
            Ok(if sys::mlirLocationIsAFileLineColRange(raw) {
                LocationKind::File {
                    name: ffi::name(
                        ctx.raw,
                        sys::mlirIdentifierStr(sys::mlirLocationFileLineColRangeGetFilename(raw)),
                    ),
                    start: (
                        sys::mlirLocationFileLineColRangeGetStartLine(raw) as u32,
                        sys::mlirLocationFileLineColRangeGetStartColumn(raw) as u32,
                    ),
                    end: (
                        sys::mlirLocationFileLineColRangeGetEndLine(raw) as u32,
                        sys::mlirLocationFileLineColRangeGetEndColumn(raw) as u32,
                    ),
                }
            } else if sys::mlirLocationIsAName(raw) {
                let name = ffi::name(
                    ctx.raw,
                    sys::mlirIdentifierStr(sys::mlirLocationNameGetName(raw)),
                );
                LocationKind::Name {
                    name,
                    child: location(sys::mlirLocationNameGetChildLoc(raw)),
                }
            } else if sys::mlirLocationIsACallSite(raw) {
                LocationKind::CallSite {
                    callee: location(sys::mlirLocationCallSiteGetCallee(raw)),
                    caller: location(sys::mlirLocationCallSiteGetCaller(raw)),
                }
            } else if sys::mlirLocationIsAFused(raw) {
                let mut parts = vec![raw; sys::mlirLocationFusedGetNumLocations(raw) as usize];
                sys::mlirLocationFusedGetLocations(raw, parts.as_mut_ptr());
                let metadata = Attribute::nullable(ctx.id, sys::mlirLocationFusedGetMetadata(raw));
                LocationKind::Fused {
                    locations: parts.into_iter().map(location).collect(),
                    metadata,
                }
            } else if self == Self::unknown(ctx) {
                LocationKind::Unknown
            } else {
                LocationKind::Other
            })
        }
    }
}
