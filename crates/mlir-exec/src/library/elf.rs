//! Edits and writes the object files of a library.

use std::fmt::Display;

use object::build::elf::{Builder, SectionData, Symbol};
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::write::{self, StandardSection, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, LittleEndian, SectionKind, SymbolFlags, SymbolKind,
    SymbolScope,
};

use super::Name;
use crate::call::Memory;
use crate::{Error, ErrorKind, Result, Target};

pub(super) struct Object {
    pub file_name: String,
    pub bytes: Vec<u8>,
}

impl Object {
    pub fn new(stem: &str, bytes: Vec<u8>) -> Self {
        Self {
            file_name: format!("{stem}.o"),
            bytes,
        }
    }
}

fn unwritable(cause: impl Display) -> Error {
    Error::new(
        ErrorKind::Link,
        format!("cannot write an object file: {cause}"),
    )
}

fn edit(object: &[u8], change: impl FnOnce(&mut Builder<'_>)) -> Result<Vec<u8>> {
    // The builder cannot read groups. They only serve to merge symbols, which are hidden here.
    let mut object = object.to_vec();
    let header = FileHeader64::<LittleEndian>::parse(&*object).map_err(unwritable)?;
    let (start, count) = (
        header.e_shoff(LittleEndian),
        header.shnum(LittleEndian, &*object),
    );
    let (sections, _) = object::slice_from_bytes_mut::<elf::SectionHeader64<_>>(
        &mut object[start as usize..],
        count.map_err(unwritable)?,
    )
    .map_err(|()| unwritable("its sections are cut short"))?;
    for section in sections {
        let mut flags = section.sh_flags(LittleEndian) & !u64::from(elf::SHF_GROUP);
        match section.sh_type(LittleEndian) {
            elf::SHT_GROUP => section.sh_type.set(LittleEndian, elf::SHT_PROGBITS),
            elf::SHT_RELA => flags |= u64::from(elf::SHF_INFO_LINK),
            _ => {}
        }
        section.sh_flags.set(LittleEndian, flags);
    }
    let mut builder = Builder::read(&*object).map_err(unwritable)?;
    for section in builder.sections.iter_mut() {
        section.delete = &*section.name == b".group";
    }
    // LLVM keeps the names of sections with those of symbols, and the builder keeps them apart.
    let names = builder.sections.add();
    names.name = ".shstrtab".into();
    (names.sh_type, names.data) = (elf::SHT_STRTAB, SectionData::SectionString);
    change(&mut builder);
    let mut bytes = Vec::new();
    builder.write(&mut bytes).map_err(unwritable)?;
    Ok(bytes)
}

fn hide(symbol: &mut Symbol<'_>, name: String) {
    symbol.name = name.into_bytes().into();
    symbol.st_other = symbol.st_other & !3 | elf::STV_HIDDEN;
}

/// Hides each global symbol to which `rename` gives a new name. It is told whether the object defines it.
pub(super) fn hide_symbols(
    object: &[u8],
    mut rename: impl FnMut(&str, bool) -> Option<String>,
) -> Result<Vec<u8>> {
    edit(object, |builder| {
        for symbol in builder
            .symbols
            .iter_mut()
            .filter(|symbol| symbol.st_bind() != elf::STB_LOCAL)
        {
            if let Some(name) = rename(
                &String::from_utf8_lossy(&symbol.name),
                symbol.section.is_some(),
            ) {
                hide(symbol, name);
            }
        }
    })
}

/// The object that defines the globals which LLVM never saw.
pub(super) fn globals(name: &Name, target: &Target, mut memory: Memory) -> Result<Vec<u8>> {
    let architecture = if target.is_x86() {
        Architecture::X86_64
    } else {
        Architecture::Aarch64
    };
    let mut object = write::Object::new(BinaryFormat::Elf, architecture, Endianness::Little);
    // Without this note, a linker makes the whole program's stack executable.
    object.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Other);
    for (global, bytes) in memory.contents() {
        let (size, alignment) = (bytes.len() as u64, global.alignment.max(64) as u64);
        let symbol = object.add_symbol(write::Symbol {
            name: name.hidden(&global.name).into(),
            value: 0,
            size,
            kind: SymbolKind::Data,
            scope: SymbolScope::Linkage,
            weak: false,
            section: SymbolSection::Undefined,
            flags: SymbolFlags::None,
        });
        if bytes.iter().all(|&byte| byte == 0) {
            let section = object.section_id(StandardSection::UninitializedData);
            object.add_symbol_bss(symbol, section, size, alignment);
        } else {
            let section = object.section_id(match global.is_constant {
                true => StandardSection::ReadOnlyData,
                false => StandardSection::Data,
            });
            object.add_symbol_data(symbol, section, bytes, alignment);
        }
    }
    object.write().map_err(unwritable)
}

/// `mlir-runtime`, as an object with only two symbols. They are weak, and named after its contents,
/// so static libraries share a runtime if they can, and never clash with each other or with Rust's.
pub(crate) struct Runtime {
    pub(super) object: Object,
    pub(super) call: String,
    pub(super) last_error: String,
}

impl Runtime {
    pub fn of(target: &Target) -> Result<Self> {
        let triple = target.rust_triple();
        let found = mlir_runtime::library::OBJECTS
            .iter()
            .find(|object| object.0 == triple);
        let Some((_, bytes)) = found else {
            let message = format!(
                "this build has no runtime for {triple}: run `rustup target add {triple}`, and \
                 build mlir-exec again with its feature `c-libraries`"
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        };
        let hash = blake3::hash(bytes).to_hex();
        let versioned = |symbol: &str| format!("{symbol}.{}", &hash[..16]);
        let bytes = edit(bytes, |builder| {
            for section in builder.sections.iter_mut() {
                section.delete |= [&b".debug"[..], b".rela.debug"]
                    .iter()
                    .any(|start| section.name.starts_with(start));
                // Each function has a section, whose name need not repeat the function's.
                if let Some(end) = section.name.windows(2).position(|pair| pair == b"._") {
                    section.name.to_mut().truncate(end);
                }
            }
            for symbol in builder
                .symbols
                .iter_mut()
                .filter(|symbol| symbol.section.is_some())
            {
                let name = String::from_utf8_lossy(&symbol.name).into_owned();
                if name.starts_with("mlir_runtime_") && symbol.st_bind() == elf::STB_GLOBAL {
                    symbol.set_st_info(elf::STB_WEAK, symbol.st_type());
                    hide(symbol, versioned(&name));
                } else {
                    symbol.set_st_info(elf::STB_LOCAL, symbol.st_type());
                }
            }
        })?;
        Ok(Self {
            object: Object::new("runtime", bytes),
            call: versioned("mlir_runtime_call"),
            last_error: versioned("mlir_runtime_last_error"),
        })
    }
}
