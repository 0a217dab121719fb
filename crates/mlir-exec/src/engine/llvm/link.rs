//! Loads an object file into this process.

use std::collections::HashMap;
use std::ffi::c_void;
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::ptr::{NonNull, null_mut, with_exposed_provenance, with_exposed_provenance_mut};

use super::native::{LinkHooks, mlirExecLink, mlirExecUnlink};
use super::take_error;
use crate::signatures::comma_separated;
use crate::target::Watchers;
use crate::{Error, ErrorKind, Result};

/// Machine code in memory. Dropping it unmaps the code.
pub(crate) struct Linked {
    raw: *mut c_void,
    tables: Tables,
}

#[derive(Default)]
struct Tables {
    imports: Vec<String>,
    exports: HashMap<String, usize>,
    /// The address and the length of each variable.
    variables: Vec<(usize, usize)>,
}

// SAFETY: the memory has one owner, and nothing but `drop` changes its mapping.
unsafe impl Send for Linked {}
// SAFETY: as for `Send`.
unsafe impl Sync for Linked {}

struct Link<'a> {
    lookup: &'a dyn Fn(&str) -> Option<usize>,
    missing: Vec<String>,
    tables: Tables,
}

/// # Safety
/// `link` is the [`Link`] that the linker was given, and the name has that length.
unsafe fn open<'a>(
    link: *mut c_void,
    name: *const u8,
    length: usize,
) -> (&'a mut Link<'a>, String) {
    // SAFETY: the caller vouches for both.
    let (link, name) = unsafe { (&mut *link.cast(), std::slice::from_raw_parts(name, length)) };
    let prefix = usize::from(cfg!(target_vendor = "apple") && name.starts_with(b"_"));
    (link, String::from_utf8_lossy(&name[prefix..]).into_owned())
}

unsafe extern "C" fn resolve(
    link: *mut c_void,
    name: *const u8,
    length: usize,
    is_optional: bool,
    address: &mut usize,
) -> bool {
    // SAFETY: the linker passes its link and a live name.
    let (link, name) = unsafe { open(link, name, length) };
    let found = (link.lookup)(&name).or(is_optional.then_some(0));
    *address = found.unwrap_or(0);
    match found {
        Some(_) => link.tables.imports.push(name),
        None => link.missing.push(format!("`{name}`")),
    }
    found.is_some()
}

unsafe extern "C" fn define(link: *mut c_void, name: *const u8, length: usize, address: usize) {
    // SAFETY: the linker passes its link and a live name.
    let (link, name) = unsafe { open(link, name, length) };
    link.tables.exports.insert(name, address);
}

unsafe extern "C" fn writable(link: *mut c_void, address: usize, length: usize) {
    // SAFETY: the linker passes its link.
    let link = unsafe { &mut *link.cast::<Link<'_>>() };
    link.tables.variables.push((address, length));
}

/// Adds a line to the file in which `perf report` looks for names. Nothing depends on its success.
unsafe extern "C" fn function(
    link: *mut c_void,
    name: *const u8,
    length: usize,
    address: usize,
    bytes: usize,
) {
    // SAFETY: the linker passes its link and a live name.
    let name = unsafe { open(link, name, length) }.1.replace('\n', " ");
    let mut options = OpenOptions::new();
    options
        .create(true)
        .append(true)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW);
    if let Ok(mut map) = options.open(format!("/tmp/perf-{}.map", std::process::id())) {
        _ = map.write_all(format!("{address:x} {bytes:x} {name}\n").as_bytes());
    }
}

impl Linked {
    /// Links an object of this compiler's. `lookup` gives the address of each symbol that it lacks.
    pub fn new(object: &[u8], lookup: &dyn Fn(&str) -> Option<usize>) -> Result<Self> {
        let (mut raw, missing, tables) = (null_mut(), Vec::new(), Tables::default());
        let mut link = Link {
            lookup,
            missing,
            tables,
        };
        let host = (&raw mut link).cast();
        let hooks = LinkHooks {
            host,
            resolve,
            define,
            writable,
            function,
            tells_debugger: Watchers::current().debugger,
            tells_perf: Watchers::current().perf,
        };
        // SAFETY: the hooks fit `link`, which outlives the call, and the error is ours.
        let outcome = unsafe {
            take_error(mlirExecLink(
                object.as_ptr(),
                object.len(),
                &hooks,
                &mut raw,
            ))
        };
        link.missing.sort();
        let message = match outcome {
            Ok(()) => {
                return Ok(Self {
                    raw,
                    tables: link.tables,
                });
            }
            Err(cause) if link.missing.is_empty() => {
                format!("the code could not be linked: {cause}")
            }
            Err(_) => format!(
                "nothing defines {}: give a callback, a symbol or a shared library that does",
                comma_separated(link.missing)
            ),
        };
        Err(Error::new(ErrorKind::Link, message))
    }

    pub fn imports(&self, name: &str) -> bool {
        self.tables.imports.iter().any(|import| import == name)
    }

    pub fn lookup(&self, name: &str) -> Result<NonNull<c_void>> {
        let address = self.tables.exports.get(name);
        (address.and_then(|&address| NonNull::new(with_exposed_provenance_mut(address))))
            .ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no symbol `{name}`")))
    }

    /// A hash of what the object's variables hold.
    ///
    /// # Safety
    /// No running code writes them.
    pub unsafe fn hash_of_variables(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        for &(address, length) in self
            .tables
            .variables
            .iter()
            .filter(|variable| variable.1 > 0)
        {
            // SAFETY: the memory is mapped for as long as `self`, and the caller rules out writes.
            hasher.update(unsafe {
                std::slice::from_raw_parts(with_exposed_provenance(address), length)
            });
        }
        hasher.finalize()
    }
}

impl Drop for Linked {
    fn drop(&mut self) {
        // SAFETY: the link succeeded, and is ours.
        unsafe { mlirExecUnlink(self.raw) }
    }
}
