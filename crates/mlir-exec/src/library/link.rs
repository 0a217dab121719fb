//! Makes one file of a library's objects.

use std::ffi::OsString;
use std::io::{self, Cursor};
use std::path::Path;
use std::process::Command;

use ar_archive_writer::{
    ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, write_archive_to_stream,
};

use super::{Name, Object};
use crate::{Error, ErrorKind, Result, Target};

fn unlinkable(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Link, format!("cannot link the library: {cause}"))
}

pub(super) fn archive(objects: Vec<Object>) -> Result<Vec<u8>> {
    let member = |object: Object| {
        NewArchiveMember::new(object.bytes, &DEFAULT_OBJECT_READER, object.file_name)
    };
    let (members, mut bytes) = (Vec::from_iter(objects.into_iter().map(member)), Vec::new());
    write_archive_to_stream(
        &mut Cursor::new(&mut bytes),
        &members,
        ArchiveKind::Gnu,
        false,
        None,
    )
    .map_err(unlinkable)?;
    Ok(bytes)
}

/// The C compiler that links for `target`, and the variable that names another.
fn linker(target: &Target) -> (Command, String) {
    let (variable, usual) = match target.runs_here() {
        true => ("CC".into(), "cc".into()),
        false => (
            format!("CC_{}", target.rust_triple().replace('-', "_")),
            target.rust_triple().replace("-unknown", "") + "-gcc",
        ),
    };
    let chosen = std::env::var(&variable).unwrap_or_default();
    // As for make, the value may hold options, unless all of it is a path.
    let mut words = chosen
        .split(|c: char| c == ' ' && !Path::new(&chosen).exists())
        .filter(|word| !word.is_empty());
    let mut command = Command::new(words.next().unwrap_or(&usual));
    command.args(words);
    (command, variable)
}

/// Only the target's own toolchain knows its C library, so that does the linking.
pub(super) fn shared(
    objects: Vec<Object>,
    name: &Name,
    target: &Target,
    libraries: &[OsString],
) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir().map_err(unlinkable)?;
    let (output, (mut command, variable)) = (folder.path().join("library.so"), linker(target));
    command.args(["-shared", "-o"]).arg(&output);
    for Object { file_name, bytes } in objects {
        let path = folder.path().join(file_name);
        std::fs::write(&path, bytes).map_err(|cause| Error::io("write", &path, cause))?;
        command.arg(path);
    }
    for library in libraries.iter().map(Path::new) {
        match library.exists() {
            true => command.arg(std::path::absolute(library).map_err(unlinkable)?),
            false => command.arg(OsString::from_iter(["-l:".as_ref(), library.as_os_str()])),
        };
    }
    // The runtime's threads outlive every call, so the library must never be unloaded.
    command.arg(format!(
        "-Wl,--gc-sections,-z,nodelete,-soname,lib{name}.so"
    ));
    let outcome = command.args(["-pthread", "-lm", "-ldl"]).output();
    let program = command.get_program().display();
    match outcome {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Err(unlinkable(format_args!(
            "`{program}` was not found; install it, name another C compiler in {variable}, or \
             write a static library, which needs none"
        ))),
        Err(cause) => Err(unlinkable(format_args!(
            "`{program}` did not start: {cause}"
        ))),
        Ok(outcome) if !outcome.status.success() => Err(unlinkable(format_args!(
            "`{program}` failed:\n{}",
            String::from_utf8_lossy(&outcome.stderr).trim_end()
        ))),
        Ok(_) => std::fs::read(&output).map_err(unlinkable),
    }
}
