//! Shared libraries, and the symbols of this process.

use std::collections::HashMap;
use std::ffi::{CStr, OsStr, OsString, c_int, c_void};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};

use libloading::os::unix::{Library, RTLD_NOW};

use crate::engine::mlirExecRunLoadHook;
use crate::{Error, ErrorKind, Result};

/// A loaded library. It is never unloaded, since it may have started threads or handed out memory.
struct Handle {
    library: ManuallyDrop<Library>,
    /// It is the same each time that one library is opened.
    id: usize,
}

impl Handle {
    fn new(library: Library) -> Self {
        let raw = library.into_raw();
        // SAFETY: the pointer has just come from a library.
        let library = ManuallyDrop::new(unsafe { Library::from_raw(raw) });
        Self {
            library,
            id: raw.addr(),
        }
    }

    /// # Safety
    /// Loading runs the library's initializers.
    unsafe fn open(name: impl AsRef<OsStr>, flags: c_int) -> Result<Self, String> {
        // SAFETY: the caller vouches for the library.
        let opened = unsafe { Library::open(Some(name), RTLD_NOW | flags) };
        opened.map(Self::new).map_err(|error| error.to_string())
    }

    fn if_loaded(name: &OsStr) -> Option<Self> {
        // SAFETY: with this flag nothing is loaded, and so nothing runs.
        unsafe { Self::open(name, libc::RTLD_NOLOAD) }.ok()
    }

    /// Looks in the library, and in those that it needs.
    fn lookup(&self, name: &str) -> Option<usize> {
        // SAFETY: every symbol is an address.
        let address = *unsafe { self.library.get::<*mut c_void>(name.as_bytes()) }.ok()?;
        (!address.is_null()).then(|| address.expose_provenance())
    }

    /// Looks in the library alone.
    fn own(&self, name: &str) -> Option<usize> {
        let address = self.lookup(name)?;
        // SAFETY: the loader takes any address, and names a file that it has loaded.
        let file = unsafe {
            let mut place: libc::Dl_info = std::mem::zeroed();
            let is_known =
                libc::dladdr(std::ptr::with_exposed_provenance(address), &mut place) != 0;
            is_known.then(|| CStr::from_ptr(place.dli_fname))?
        };
        (Self::if_loaded(OsStr::from_bytes(file.to_bytes()))?.id == self.id).then_some(address)
    }
}

/// The name under which the loader gives the file that is now at `path`.
///
/// It answers a name that it has seen with the old library. So each new file at one path gets a
/// new spelling of it, with one more `./`.
fn name_for_loader(path: &Path) -> Result<OsString, String> {
    type Version = ((u64, u64), (i64, i64, u64));
    static LOADED: Mutex<Option<HashMap<PathBuf, Vec<Version>>>> = Mutex::new(None);
    let mut name = path.as_os_str().to_owned();
    // A name that is no file here is the loader's to search for.
    if let (Ok(path), Ok(file)) = (std::path::absolute(path), path.metadata()) {
        let version = (
            (file.dev(), file.ino()),
            (file.mtime(), file.mtime_nsec(), file.size()),
        );
        let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
        let versions = loaded
            .get_or_insert_default()
            .entry(path.clone())
            .or_default();
        if !versions.contains(&version) {
            versions.push(version);
        }
        let count = versions
            .iter()
            .take_while(|&&known| known != version)
            .count()
            + 1;
        name = OsString::from(path.parent().unwrap_or(&path));
        name.push("/.".repeat(count) + "/");
        name.push(path.file_name().unwrap_or_default());
        if versions[..count - 1]
            .iter()
            .any(|known| known.0 == version.0)
            && Handle::if_loaded(&name).is_some()
        {
            return Err("it was changed in place while an earlier version was loaded; replace the file instead".into());
        }
    }
    let is_a_name = !name.is_empty() && !name.as_bytes().contains(&0);
    is_a_name
        .then_some(name)
        .ok_or("that is not a file name".into())
}

/// The libraries that one program or engine names, in order.
#[derive(Default)]
pub(crate) struct Libraries {
    handles: Vec<Handle>,
    /// What their `__mlir_execution_engine_init` functions export.
    exports: HashMap<String, usize>,
    /// The functions that undo those.
    destructors: Vec<usize>,
}

unsafe extern "C" fn define(exports: *mut c_void, name: *const u8, length: usize, address: usize) {
    // SAFETY: the hook's runner passes a live name, and the table that it was given.
    let (exports, name) = unsafe {
        (
            &mut *exports.cast::<HashMap<String, usize>>(),
            std::slice::from_raw_parts(name, length),
        )
    };
    exports
        .entry(String::from_utf8_lossy(name).into_owned())
        .or_insert(address);
}

impl Libraries {
    /// # Safety
    /// Loading runs the libraries' initializers.
    pub unsafe fn open(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let (mut libraries, mut names) = (Self::default(), Vec::<OsString>::new());
        for path in paths.iter().map(AsRef::as_ref) {
            let failed = |cause: String| {
                Error::new(
                    ErrorKind::Link,
                    format!("cannot load the shared library {}: {cause}", path.display()),
                )
            };
            let name = name_for_loader(path).map_err(failed)?;
            // SAFETY: the caller vouches for the libraries.
            let open = |name: &OsStr, flags| unsafe { Handle::open(name, flags) };
            // The whole process sees a global library, so that is only for one that a later one needs.
            let handle = open(&name, libc::RTLD_LOCAL).or_else(|_| {
                names
                    .iter()
                    .try_for_each(|earlier| open(earlier, libc::RTLD_GLOBAL).map(drop))?;
                open(&name, libc::RTLD_LOCAL)
            });
            let handle = handle.map_err(failed)?;
            if let Some(hook) = handle.own("__mlir_execution_engine_init") {
                // SAFETY: MLIR's engine gives a function of this name the same type, and `define` fits the table.
                unsafe {
                    mlirExecRunLoadHook(
                        std::ptr::with_exposed_provenance(hook),
                        define,
                        (&raw mut libraries.exports).cast(),
                    )
                };
                libraries
                    .destructors
                    .extend(handle.own("__mlir_execution_engine_destroy"));
            }
            libraries.handles.push(handle);
            names.push(name);
        }
        Ok(libraries)
    }

    /// What one of the libraries defines itself.
    pub fn own(&self, name: &str) -> Option<usize> {
        let defined = || self.handles.iter().find_map(|library| library.own(name));
        self.exports.get(name).copied().or_else(defined)
    }

    /// Looks in the libraries, the runtime, what the libraries need, and then the process.
    pub fn lookup(&self, name: &str) -> Option<usize> {
        static SYSTEM: LazyLock<Vec<Handle>> = LazyLock::new(|| {
            // SAFETY: these are the system's own libraries.
            let open = |name| unsafe { Handle::open(name, 0) }.ok();
            let called = ["libm.so.6", "libgcc_s.so.1"].into_iter().filter_map(open);
            [Handle::new(Library::this())]
                .into_iter()
                .chain(called)
                .collect()
        });
        let others = || {
            self.handles
                .iter()
                .chain(&*SYSTEM)
                .find_map(|library| library.lookup(name))
        };
        self.own(name)
            .or_else(|| mlir_runtime::lookup(name))
            .or_else(others)
    }
}

impl Drop for Libraries {
    fn drop(&mut self) {
        for &destructor in self.destructors.iter().rev() {
            // SAFETY: MLIR's engine calls it in the same way, and whoever opened the library vouched for it.
            unsafe {
                std::mem::transmute::<*const (), unsafe extern "C" fn()>(
                    std::ptr::with_exposed_provenance(destructor),
                )()
            };
        }
    }
}
