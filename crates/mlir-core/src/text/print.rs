//! Printing as text.

use crate::{Block, Error, Op, Result, Value, ValueOwner, ffi, memory, native, stack, sys};
use std::fmt;

/// How IR is printed. Set the fields of [`PrintOptions::default`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PrintOptions {
    /// Uses the generic form for every op. IR that does not verify is always printed so.
    pub generic: bool,
    /// Shows locations.
    pub locations: bool,
    /// Shows locations in a short form, which does not parse.
    pub pretty_locations: bool,
    /// Names values after their name locations.
    pub names_from_locations: bool,
    /// Numbers values within the nearest isolated op, and defines no aliases.
    pub local_scope: bool,
    /// Makes IR that does not verify an error, instead of printing it in the generic form.
    pub assume_verified: bool,
    /// Leaves out what is in regions.
    pub skip_regions: bool,
    /// Leaves out elements attributes that have more elements than this.
    pub elide_elements_above: Option<usize>,
    /// Leaves out resources whose text is longer than this.
    pub elide_resources_above: Option<usize>,
}

impl PrintOptions {
    /// The most that MLIR allocates at once to print what is in `op`.
    pub(crate) fn headroom(&self, op: Op<'_>) -> usize {
        let (resource_bytes, copies) = match self.elide_resources_above {
            // Only a root shows resources.
            _ if op.block().is_some() => (0, 1),
            Some(limit) => (limit / 2 + 1, 2),
            None => (usize::MAX, 1),
        };
        let elements = self.elide_elements_above.unwrap_or(usize::MAX);
        // SAFETY: the op is live.
        let largest = stack::for_data(|| unsafe {
            native::mlirCoreLargestDataIn(op.as_raw(), elements, resource_bytes)
        });
        memory::PRINTED_BYTE * largest * copies
    }
}

pub(crate) struct Flags(pub sys::MlirOpPrintingFlags);

impl Flags {
    /// `verified` says whether the IR is known to verify; with `None`, MLIR finds out.
    pub fn new(options: &PrintOptions, verified: Option<bool>) -> Self {
        let limit = |limit: usize| isize::try_from(limit).unwrap_or(isize::MAX);
        // SAFETY: the flags are new, and are this value's to destroy.
        unsafe {
            let flags = sys::mlirOpPrintingFlagsCreate();
            let switches: [(bool, unsafe extern "C" fn(_)); 5] = [
                (
                    options.generic || verified == Some(false),
                    sys::mlirOpPrintingFlagsPrintGenericOpForm,
                ),
                (
                    verified == Some(true),
                    sys::mlirOpPrintingFlagsAssumeVerified,
                ),
                (
                    options.names_from_locations,
                    sys::mlirOpPrintingFlagsPrintNameLocAsPrefix,
                ),
                (options.local_scope, sys::mlirOpPrintingFlagsUseLocalScope),
                (options.skip_regions, sys::mlirOpPrintingFlagsSkipRegions),
            ];
            switches
                .into_iter()
                .filter(|&(on, _)| on)
                .for_each(|(_, set)| set(flags));
            sys::mlirOpPrintingFlagsEnableDebugInfo(
                flags,
                options.locations,
                options.pretty_locations,
            );
            options
                .elide_elements_above
                .into_iter()
                .for_each(|n| sys::mlirOpPrintingFlagsElideLargeElementsAttrs(flags, limit(n)));
            options
                .elide_resources_above
                .into_iter()
                .for_each(|n| sys::mlirOpPrintingFlagsElideLargeResourceString(flags, limit(n)));
            Self(flags)
        }
    }
}

impl Drop for Flags {
    fn drop(&mut self) {
        // SAFETY: the flags are this value's.
        unsafe { sys::mlirOpPrintingFlagsDestroy(self.0) }
    }
}

/// Numbers the values in an op once, to print many of its parts. It borrows the context, so it cannot go stale:
///
/// ```compile_fail,E0502
/// let mut ctx = mlir_core::Context::new();
/// let module = ctx.parse_module("").unwrap();
/// let printer = ctx.op(module).unwrap().printer(&Default::default()).unwrap();
/// ctx.erase(module).unwrap();
/// drop(printer);
/// ```
#[derive(Debug)]
#[must_use]
pub struct Printer<'c> {
    top: Op<'c>,
    state: sys::MlirAsmState,
    options: PrintOptions,
}

impl Printer<'_> {
    fn print(
        &self,
        holder: Op<'_>,
        headroom: usize,
        print: impl FnOnce(sys::MlirStringCallback, *mut std::ffi::c_void),
    ) -> Result<String> {
        if !self.top.contains(holder) {
            return Err(Error::invalid(format!(
                "this printer covers only what is in '{}'",
                self.top.name()
            )));
        }
        stack::for_ir(|| memory::gather(headroom, print)).map(ffi::into_text)
    }

    /// The text of an op.
    pub fn op(&self, op: Op<'_>) -> Result<String> {
        self.print(op, self.options.headroom(op), |write, data| {
            // SAFETY: the op is live, and lies in the IR that the state was made for.
            let mut print: &mut dyn FnMut() = &mut || unsafe {
                sys::mlirOperationPrintWithState(op.as_raw(), self.state, write, data)
            };
            // MLIR writes out a whole resource to learn that it is too long. Only a root shows any.
            match self
                .options
                .elide_resources_above
                .filter(|_| op.block().is_none())
            {
                // SAFETY: the context is live, and the callback gets the data that it expects.
                Some(limit) => unsafe {
                    native::mlirCoreWithShortResources(
                        op.context().raw,
                        limit / 2 + 1,
                        ffi::call,
                        ffi::data(&mut print),
                    )
                },
                None => print(),
            }
        })
    }

    /// The text of a block.
    pub fn block(&self, block: Block<'_>) -> Result<String> {
        let headroom = block
            .ops()
            .map(|op| self.options.headroom(op))
            .max()
            .unwrap_or(0);
        // SAFETY: the block is live, and lies in the IR that the state was made for.
        self.print(block.owner(), headroom, |write, data| unsafe {
            native::mlirCorePrintBlock(block.as_raw(), self.state, write, data)
        })
    }

    /// The name of a value, such as `%0`.
    pub fn value_name(&self, value: Value<'_>) -> Result<String> {
        // SAFETY: the value is live, and lies in the IR that the state was made for.
        self.print(value.holder(), 0, |write, data| unsafe {
            sys::mlirValuePrintAsOperand(value.as_raw(), self.state, write, data)
        })
    }
}

impl Drop for Printer<'_> {
    fn drop(&mut self) {
        // SAFETY: the state is this value's.
        unsafe { sys::mlirAsmStateDestroy(self.state) }
    }
}

impl<'c> Op<'c> {
    /// A printer for this op and all inside it, with values numbered from this op.
    pub fn printer(self, options: &PrintOptions) -> Result<Printer<'c>> {
        let verified = match options {
            PrintOptions {
                assume_verified: true,
                ..
            } => self.verify().map(|()| true)?,
            _ => !options.generic && self.verifies_quietly(),
        };
        let flags = Flags::new(options, Some(verified));
        // SAFETY: the op is live, and custom printers run only on IR that verifies. The state copies the flags.
        let state = stack::for_ir(|| unsafe {
            sys::mlirAsmStateCreateForOperation(self.as_raw(), flags.0)
        });
        Ok(Printer {
            top: self,
            state,
            options: options.clone(),
        })
    }

    /// The printer that gives this op's values the names that they have in their surroundings.
    fn surrounding_printer(self, options: &PrintOptions) -> Result<Printer<'c>> {
        let local = std::iter::once(self)
            .chain(self.ancestors())
            .find(|op| options.local_scope && op.is_isolated_from_above());
        local.unwrap_or_else(|| self.root()).printer(options)
    }

    /// The text of this op. [`Display`](fmt::Display) gives it with the default options.
    pub fn to_text(self, options: &PrintOptions) -> Result<String> {
        self.surrounding_printer(options)?.op(self)
    }
}

impl Block<'_> {
    /// The text of this block. [`Display`](fmt::Display) gives it with the default options.
    pub fn to_text(self, options: &PrintOptions) -> Result<String> {
        self.owner().surrounding_printer(options)?.block(self)
    }
}

impl Value<'_> {
    /// The name that this value has when its surroundings are printed, such as `%0`.
    pub fn name(self, options: &PrintOptions) -> Result<String> {
        let scope = self
            .defining_op()
            .and_then(Op::parent)
            .unwrap_or_else(|| self.holder());
        scope.surrounding_printer(options)?.value_name(self)
    }
}

fn show(f: &mut fmt::Formatter<'_>, text: Result<String>) -> fmt::Result {
    f.write_str(&text.unwrap_or_else(|error| format!("<<{error}>>")))
}

impl fmt::Display for Op<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        show(f, self.to_text(&PrintOptions::default()))
    }
}

impl fmt::Display for Block<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        show(f, self.to_text(&PrintOptions::default()))
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.owner() {
            ValueOwner::Result(op, _) => op.fmt(f),
            ValueOwner::Argument(_, index) => show(
                f,
                self.ty()
                    .to_text(self.context())
                    .map(|ty| format!("<block argument> of type '{ty}' at index: {index}")),
            ),
        }
    }
}
