//! Turns a compiled program into a library that runs without the compiler.
//!
//! The library has the program's own object files, with their symbols hidden under its name, one more
//! for its globals, and [`glue`] that ties them to `mlir-runtime`.

mod elf;
mod glue;
mod header;
mod link;
mod name;
mod rust;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use mlir_runtime::library::Manifest;
pub(crate) use name::{Kind, Name};

use crate::artifact::write_whole;
use crate::call::{Compiled, Memory, compile_all};
use crate::engine::{CONSTRUCT, DESTROY};
use crate::{Error, ErrorKind, Result, Target};
use elf::Object;
pub(crate) use elf::Runtime;
use glue::Glue;

pub(crate) struct Library {
    name: Name,
    target: Target,
    objects: Vec<Object>,
    glue: Glue,
    shared_libs: Vec<OsString>,
}

impl Library {
    /// It stops early if `go_on` fails.
    pub fn new(
        name: Name,
        target: Target,
        compiled: Compiled,
        go_on: impl Fn() -> Result<()> + Sync,
    ) -> Result<Self> {
        let Compiled {
            artifact,
            pieces,
            source,
            settings,
            ..
        } = compiled;
        let functions = (artifact.interface.functions.into_iter())
            .map(|(_, signature)| signature.map_err(|why| Error::new(ErrorKind::Unsupported, why)))
            .collect::<Result<Vec<_>>>()?;
        name.check_functions(&functions)?;
        compile_all(&pieces, go_on)?;

        let memory = Memory::new(artifact.globals, source.bytes, source.literals)?;
        let mut own = BTreeSet::from_iter(memory.addresses().map(|(global, _)| global));
        own.extend(
            pieces
                .iter()
                .flat_map(|part| [part.piece.symbol(), part.piece.deferred_symbol()]),
        );
        let (mut imports, mut defined) = (BTreeSet::new(), BTreeSet::new());
        let mut hide = |object: &[u8]| {
            elf::hide_symbols(object, |symbol, is_defined| {
                if is_defined {
                    defined.insert(symbol.to_owned());
                    return Some(name.hidden(symbol));
                }
                if !own.contains(symbol) {
                    mlir_runtime::lookup(symbol)?;
                    imports.insert(symbol.to_owned());
                }
                Some(name.hidden(symbol))
            })
        };
        let mut objects = vec![
            Object::new("program", hide(&artifact.object)?),
            Object::new("globals", elf::globals(&name, &target, memory)?),
        ];
        for part in &pieces {
            objects.push(Object::new(&part.piece.key, hide(part.object()?)?));
        }
        let glue = Glue {
            manifest: Manifest {
                features: target.enabled_features().map(str::to_owned).collect(),
                imports: imports.into_iter().collect(),
                functions,
                sites: artifact.sites,
                keeps_buffers: artifact.interface.keeps_buffers,
            },
            pieces: artifact.pieces,
            structors: [CONSTRUCT, DESTROY]
                .map(|symbol| defined.contains(symbol).then_some(symbol)),
        };
        Ok(Self {
            name,
            target,
            objects,
            glue,
            shared_libs: settings.libraries,
        })
    }

    /// Writes the library, with `runtime` in it, and its header.
    pub fn write_for_c(mut self, path: &Path, kind: Kind, runtime: Runtime) -> Result<()> {
        let glue = self
            .glue
            .compile(&self.name, &self.target, Some(&runtime))?;
        self.objects
            .extend([Object::new("glue", glue), runtime.object]);
        let bytes = match kind {
            Kind::Static => link::archive(self.objects)?,
            Kind::Shared => {
                link::shared(self.objects, &self.name, &self.target, &self.shared_libs)?
            }
        };
        let header = header::text(&self.name, &self.glue.manifest.functions);
        write_whole(path, &bytes)?;
        write_whole(&self.name.header_beside(path), header.as_bytes())
    }

    /// Writes an archive that has no runtime, and the Rust functions that call it.
    pub fn write_for_rust(mut self, folder: &Path) -> Result<()> {
        let (name, functions) = (&self.name, &self.glue.manifest.functions);
        self.objects.push(Object::new(
            "glue",
            self.glue.compile(name, &self.target, None)?,
        ));
        write_whole(
            &folder.join(format!("lib{name}.a")),
            &link::archive(self.objects)?,
        )?;
        write_whole(
            &folder.join(format!("{name}.rs")),
            rust::text(name, functions)?.as_bytes(),
        )
    }
}
