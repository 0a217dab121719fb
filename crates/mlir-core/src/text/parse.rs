//! Parsing operations.

use super::encoding::{decode_source, is_bytecode};
use super::nesting::{explain, with_room_for};
use crate::context::table::{Kind, NO_PARENT};
use crate::ffi::string_ref;
use crate::view::Scratch;
use crate::{
    Context, Error, ErrorKind, Location, MAX_NESTING, Op, OpId, Result, native, stack, sys,
};
use std::path::Path;

const UNNAMED: &str = "-";
const FAILED: &str = "the source could not be parsed";

impl Context {
    /// Parses text or bytecode into a verified module, which becomes a root.
    ///
    /// Top-level ops that are not one module are put in one. Text is UTF-8, or UTF-16 with a byte
    /// order mark. An empty source is an empty module.
    pub fn parse_module(&mut self, source: impl AsRef<[u8]>) -> Result<OpId> {
        self.parse_module_named(source, UNNAMED)
    }

    /// As [`Context::parse_module`], with the file name that locations and diagnostics show.
    pub fn parse_module_named(&mut self, source: impl AsRef<[u8]>, name: &str) -> Result<OpId> {
        let holder = self.parse_unverified(source.as_ref(), name)?;
        let module = match self
            .only_child(holder)?
            .filter(|op| op.is_module())
            .map(Op::id)
        {
            Some(inner) => self.unwrap_holder(holder, inner)?,
            None => holder,
        };
        self.finish_parsing(module)
    }

    /// As [`Context::parse_module`], of a file.
    pub fn parse_file(&mut self, path: impl AsRef<Path>) -> Result<OpId> {
        let path = path.as_ref();
        let source = std::fs::read(path).map_err(|error| {
            Error::new(
                ErrorKind::Io,
                format!("cannot read {}: {error}", path.display()),
            )
        })?;
        self.parse_module_named(source, &path.to_string_lossy())
    }

    /// Parses text or bytecode that holds exactly one operation, of any kind, into a verified root.
    pub fn parse_op(&mut self, source: impl AsRef<[u8]>) -> Result<OpId> {
        self.parse_op_named(source, UNNAMED)
    }

    /// As [`Context::parse_op`], with the file name that locations and diagnostics show.
    pub fn parse_op_named(&mut self, source: impl AsRef<[u8]>, name: &str) -> Result<OpId> {
        let holder = self.parse_unverified(source.as_ref(), name)?;
        let Some(op) = self.only_child(holder)?.map(Op::id) else {
            let view = self.op(holder)?;
            let message = format!(
                "the source must hold one top-level operation, but holds {}",
                view.children().count()
            );
            let error = self.error_at(ErrorKind::Parse, FAILED, view.location(), &message);
            return self.erase(holder).and(Err(error));
        };
        let op = self.unwrap_holder(holder, op)?;
        self.finish_parsing(op)
    }

    /// A new, empty module, which becomes a root.
    pub fn create_module(&mut self, location: Location) -> Result<OpId> {
        // SAFETY: the location is live and of this context, and the new op is given to the table.
        let module = unsafe {
            sys::mlirModuleGetOperation(sys::mlirModuleCreateEmpty(location.as_raw(self)?))
        };
        Ok(OpId(self.table.get_mut().insert(
            Kind::Op,
            module.ptr.expose_provenance(),
            NO_PARENT,
        )))
    }

    pub(super) fn only_child(&self, holder: OpId) -> Result<Option<Op<'_>>> {
        Ok(self
            .op(holder)?
            .body()?
            .first_op()
            .filter(|op| op.next().is_none()))
    }

    fn unwrap_holder(&mut self, holder: OpId, inner: OpId) -> Result<OpId> {
        self.detach(inner)?;
        self.erase(holder)?;
        Ok(inner)
    }

    pub(super) fn finish_parsing(&mut self, root: OpId) -> Result<OpId> {
        let op = self.op(root)?;
        let checked = match op.height() {
            0..=MAX_NESTING => self.require(ErrorKind::Parse, FAILED, || op.run_verifier()),
            _ => Err(stack::too_deep("blocks")),
        };
        match checked {
            Ok(()) => self.sound_root.set(op.as_raw().ptr.addr()),
            Err(error) => return self.erase(root).and(Err(error)),
        }
        Ok(root)
    }

    /// Parses into a new module that holds the source's top-level ops, and may nest one level too deep.
    pub(crate) fn parse_unverified(&mut self, source: &[u8], name: &str) -> Result<OpId> {
        let source = decode_source(source)?;
        let (decoded, is_trusted) = match is_bytecode(&source) {
            true => super::bytecode::check_intact(&source)?,
            false => (source.len(), true),
        };
        #[cfg(target_os = "linux")]
        if !is_trusted && let Some(outcome) = super::quarantine::rewritten(&source, decoded) {
            return self.parse_unverified(&outcome?, name);
        }
        self.read_source(&source, decoded, name)
    }

    /// The same for a source that may be trusted, of which the reader decodes `decoded` bytes.
    pub(super) fn read_source(
        &mut self,
        source: &[u8],
        decoded: usize,
        name: &str,
    ) -> Result<OpId> {
        let bytecode = is_bytecode(source);
        let parse = || {
            // MLIR copies the source, and then its data to a buffer and from there into the context.
            crate::check_memory(source.len() + 2 * decoded)?;
            // Made here, so that it is also destroyed on this stack, however deep it turns out.
            let holder = Scratch::new(self);
            // SAFETY: the holder is live, and the source and name are copied.
            self.require(ErrorKind::Parse, FAILED, || unsafe {
                native::mlirCoreParseInto(holder.module, string_ref(source), string_ref(name))
            })
            .map_err(|error| {
                if bytecode {
                    error
                } else {
                    explain(error, source)
                }
            })?;
            // SAFETY: the holder is live, and no id is asked of it here.
            let view = unsafe { Op::new(self, holder.op()) };
            if view.height() > MAX_NESTING + 1 {
                // SAFETY: the holder is live, and nothing refers to what it holds.
                unsafe { native::mlirCoreEraseFromLeaves(holder.op()) };
                return Err(stack::too_deep("blocks"));
            }
            if bytecode {
                self.check_depth_of_data_in(view)?;
            }
            Ok(std::mem::ManuallyDrop::new(holder).op())
        };
        // Bytecode's depth is known only once it is read, but each level takes at least a few of its bytes.
        let raw = match bytecode {
            true => stack::try_with(decoded.saturating_mul(256).clamp(1 << 20, 1 << 30), parse)??,
            false => with_room_for(source, parse)??,
        };
        let holder = OpId(self.table.get_mut().insert(
            Kind::Op,
            raw.ptr.expose_provenance(),
            NO_PARENT,
        ));
        self.set_op_location(holder, Location::file(self, name, 0, 0))?;
        Ok(holder)
    }
}
