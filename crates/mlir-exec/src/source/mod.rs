//! What is compiled, and its private copy.

mod extract;
mod frontend;
mod literals;
mod spare;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use mlir_core::define::Dialect;
use mlir_core::{Context, Op, OpId};

pub(crate) use extract::symbols_used_by;
pub(crate) use frontend::Frontend;
pub(crate) use literals::{Literal, join};

use crate::ir::{Module, Sites};
use crate::{Error, Result};

/// MLIR to compile. Make it with `From`: of text, of bytes that hold text or bytecode, of a file's
/// path, or of an [`Op`].
///
/// An op may be a module, nested or not, or one function, which is compiled with what it refers to.
/// It is only read.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a>(Origin<'a>);

#[derive(Clone, Copy, Debug)]
enum Origin<'a> {
    Bytes { bytes: &'a [u8], name: &'a str },
    File(&'a Path),
    Op(Op<'a>),
}

/// A source that borrows nothing.
#[derive(Clone)]
pub(crate) struct Bytes {
    /// It lacks the digits of the literals.
    pub bytes: Vec<u8>,
    pub literals: Vec<Literal>,
    pub name: String,
    pub allows_unregistered: bool,
}

/// A source in a context of its own.
pub(crate) struct Loaded {
    pub context: Box<Context>,
    pub module: OpId,
    pub sites: Sites,
    /// The bytes of source that the context has seen, if it may serve again.
    seen: Option<usize>,
}

impl<'a> Source<'a> {
    /// Text or bytecode, with the file name that errors show.
    pub fn named(source: &'a (impl AsRef<[u8]> + ?Sized), name: &'a str) -> Self {
        Self(Origin::Bytes {
            bytes: source.as_ref(),
            name,
        })
    }

    pub(crate) fn read(self) -> Result<Bytes> {
        match self.0 {
            Origin::Bytes { bytes, name } => Bytes::read(bytes, name, false),
            Origin::File(path) => {
                let file = File::open(path).map_err(|cause| Error::io("read", path, cause))?;
                Bytes::read(
                    BufReader::with_capacity(64 << 10, file),
                    &path.to_string_lossy(),
                    false,
                )
            }
            Origin::Op(op) => {
                let bytes = extract::self_contained_bytecode(op)?;
                Bytes::read(
                    &*bytes,
                    UNNAMED,
                    op.context().allows_unregistered_dialects(),
                )
            }
        }
    }
}

impl Bytes {
    pub fn read(source: impl BufRead, name: &str, allows_unregistered: bool) -> Result<Self> {
        let (bytes, literals) = literals::split(source, name)?;
        Ok(Self {
            bytes,
            literals,
            name: name.into(),
            allows_unregistered,
        })
    }

    pub fn hash(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        for Literal { place, data } in &self.literals {
            hasher
                .update(&place.to_le_bytes())
                .update(blake3::hash(data).as_bytes());
        }
        hasher
            .update(blake3::hash(&self.bytes).as_bytes())
            .finalize()
    }

    pub fn load(&self) -> Result<Loaded> {
        self.load_with(&[], Context::new(), None)
    }

    /// As [`load`](Self::load), for a module that only our own passes will run on.
    pub fn load_for_default_passes(&self) -> Result<Loaded> {
        if !self.literals.is_empty() {
            let mut context = self.prepared(Context::new());
            return match literals::parse(&mut context, &self.bytes, &self.name, &self.literals) {
                Some(module) => Loaded::new(context, module, None),
                None => self.load(),
            };
        }
        if self.allows_unregistered || !spare::suits(&self.bytes) {
            return self.load();
        }
        let (context, seen) = spare::take().unwrap_or_else(|| (Context::new(), 0));
        self.load_with(&[], context, Some(seen + self.bytes.len()))
    }

    fn prepared(&self, mut context: Box<Context>) -> Box<Context> {
        // A pool of MLIR's own would add threads, and be lost in a `fork`.
        context.set_multithreading(false);
        context.set_allow_unregistered_dialects(self.allows_unregistered);
        context
    }

    fn load_with(
        &self,
        dialects: &[Dialect],
        context: Box<Context>,
        seen: Option<usize>,
    ) -> Result<Loaded> {
        let mut context = self.prepared(context);
        for dialect in dialects {
            context.define_dialect(dialect)?;
        }
        mlir_core::check_memory(
            self.literals
                .iter()
                .map(|literal| 4 * literal.data.len())
                .sum(),
        )?;
        let literals = (self.literals.iter()).map(|literal| (literal.place, &*literal.data));
        let whole = (literals.len() > 0).then(|| join(&self.bytes, literals));
        let module =
            context.parse_module_named(whole.as_ref().unwrap_or(&self.bytes), &self.name)?;
        Loaded::new(context, module, seen)
    }
}

impl Loaded {
    fn new(mut context: Box<Context>, mut module: OpId, seen: Option<usize>) -> Result<Self> {
        while let Some(inner) = context
            .op(module)?
            .body()?
            .first_op()
            .filter(|op| op.is_module() && op.next().is_none())
            .map(Op::id)
        {
            module = inner;
            context.detach(module)?;
        }
        Ok(Loaded {
            context,
            module,
            sites: Sites::default(),
            seen,
        })
    }

    /// Gives up the module.
    pub fn into_sites(self) -> Result<Sites> {
        if let Some(seen) = self.seen {
            spare::keep(self.context, seen)?;
        }
        Ok(self.sites)
    }

    pub fn module(&mut self) -> Module<'_> {
        Module {
            ctx: &mut self.context,
            id: self.module,
            sites: &mut self.sites,
        }
    }
}

const UNNAMED: &str = "-";

macro_rules! from_bytes {
    ($($bytes:ty),*) => {$(
        impl<'a> From<&'a $bytes> for Source<'a> {
            fn from(source: &'a $bytes) -> Self {
                Self::named(source, UNNAMED)
            }
        }
    )*};
}
from_bytes!(str, String, [u8], Vec<u8>);

impl<'a, const N: usize> From<&'a [u8; N]> for Source<'a> {
    fn from(source: &'a [u8; N]) -> Self {
        Self::named(source, UNNAMED)
    }
}

impl<'a> From<&'a Path> for Source<'a> {
    fn from(path: &'a Path) -> Self {
        Self(Origin::File(path))
    }
}

impl<'a> From<&'a PathBuf> for Source<'a> {
    fn from(path: &'a PathBuf) -> Self {
        Self(Origin::File(path))
    }
}

impl<'a> From<Op<'a>> for Source<'a> {
    fn from(op: Op<'a>) -> Self {
        Self(Origin::Op(op))
    }
}
