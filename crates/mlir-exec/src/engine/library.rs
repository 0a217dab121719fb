//! Shared libraries, and the symbols of this process.

use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use crate::{Error, ErrorKind, Result};

/// A loaded library. It is never unloaded, since it may have started threads or handed out memory.
#[derive(Clone, Copy)]
pub(crate) struct Library(*mut c_void);

// SAFETY: the dynamic loader does its own locking.
unsafe impl Send for Library {}
// SAFETY: as for `Send`.
unsafe impl Sync for Library {}

impl Library {
    /// # Safety
    /// Loading runs the library's initializers.
    pub unsafe fn open(path: &Path) -> Result<Self> {
        let failed = |cause: &str| {
            Error::new(
                ErrorKind::Link,
                format!("cannot load the shared library {}: {cause}", path.display()),
            )
        };
        // The loader would search for a bare file name everywhere but here.
        let file = if path.exists() {
            Path::new(".").join(path)
        } else {
            path.to_owned()
        };
        let name = CString::new(file.as_os_str().as_bytes())
            .ok()
            .filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| failed("that is not a file name"))?;
        // SAFETY: the caller vouches for the library.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        if handle.is_null() {
            // SAFETY: after a failure the loader has a message for this thread.
            return Err(failed(
                &unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy(),
            ));
        }
        Ok(Self(handle))
    }

    pub fn lookup(self, name: &str) -> Option<usize> {
        let name = CString::new(name).ok()?;
        // SAFETY: the handle stays valid for ever.
        let address = unsafe { libc::dlsym(self.0, name.as_ptr()) };
        (!address.is_null()).then(|| address.expose_provenance())
    }

    /// Looks in what the process has loaded, and in the libraries that generated code may call.
    pub fn lookup_in_process(name: &str) -> Option<usize> {
        static SYSTEM: LazyLock<Vec<Library>> = LazyLock::new(|| {
            // SAFETY: these are the system's own libraries.
            let open =
                |name: &CStr| Library(unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) });
            [c"libm.so.6", c"libgcc_s.so.1"]
                .map(open)
                .into_iter()
                .filter(|library| !library.0.is_null())
                .collect()
        });
        Self(libc::RTLD_DEFAULT)
            .lookup(name)
            .or_else(|| SYSTEM.iter().find_map(|library| library.lookup(name)))
    }
}
