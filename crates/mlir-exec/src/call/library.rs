//! Shared libraries, and the symbols of this process.

use std::collections::HashMap;
use std::ffi::{CStr, CString, OsString, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};

use crate::engine::mlirExecRunLoadHook;
use crate::{Error, ErrorKind, Result};

/// A loaded library. It is never unloaded, since it may have started threads or handed out memory.
#[derive(Clone, Copy)]
struct Handle(*mut c_void);

// SAFETY: the dynamic loader does its own locking.
unsafe impl Send for Handle {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handle {}

impl Handle {
    /// # Safety
    /// Loading runs the library's initializers.
    unsafe fn open(name: &CStr, flags: c_int) -> Result<Self, String> {
        // SAFETY: the caller vouches for the library.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | flags) };
        if handle.is_null() {
            // SAFETY: after a failure the loader has a message for this thread.
            return Err(unsafe { CStr::from_ptr(libc::dlerror()) }
                .to_string_lossy()
                .into_owned());
        }
        Ok(Self(handle))
    }

    /// Looks in the library, and in those that it needs.
    fn lookup(self, name: &str) -> Option<usize> {
        let name = CString::new(name).ok()?;
        // SAFETY: the handle stays valid for ever.
        let address = unsafe { libc::dlsym(self.0, name.as_ptr()) };
        (!address.is_null()).then(|| address.expose_provenance())
    }

    /// Looks in the library alone.
    fn own(self, name: &str) -> Option<usize> {
        // SAFETY: the loader takes any address, and names a file that it has loaded.
        self.lookup(name).filter(|&address| unsafe {
            let mut place: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(std::ptr::with_exposed_provenance(address), &mut place) != 0
                && libc::dlopen(place.dli_fname, libc::RTLD_NOW | libc::RTLD_NOLOAD) == self.0
        })
    }
}

/// The name under which the loader gives the file that is now at `path`.
///
/// It answers a name that it has seen with the old library. So each new file at one path gets a
/// new spelling of it, with one more `./`.
fn name_for_loader(path: &Path) -> Result<CString, String> {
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
            && is_loaded(&name)
        {
            return Err("it was changed in place while an earlier version was loaded; replace the file instead".into());
        }
    }
    let name = CString::new(name.as_bytes())
        .ok()
        .filter(|name| !name.is_empty());
    name.ok_or("that is not a file name".into())
}

fn is_loaded(name: &OsString) -> bool {
    // SAFETY: with this flag nothing is loaded, and so nothing runs.
    CString::new(name.as_bytes()).is_ok_and(|name| unsafe {
        !libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD).is_null()
    })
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
        let (mut libraries, mut names) = (Self::default(), Vec::<CString>::new());
        for path in paths.iter().map(AsRef::as_ref) {
            let failed = |cause: String| {
                Error::new(
                    ErrorKind::Link,
                    format!("cannot load the shared library {}: {cause}", path.display()),
                )
            };
            let name = name_for_loader(path).map_err(failed)?;
            // SAFETY: the caller vouches for the libraries.
            let open = |name: &CStr, flags| unsafe { Handle::open(name, flags) };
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
            let called = [c"libm.so.6", c"libgcc_s.so.1"]
                .into_iter()
                .filter_map(open);
            [Handle(libc::RTLD_DEFAULT)]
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
