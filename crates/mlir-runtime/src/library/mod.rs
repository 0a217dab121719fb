//! The running half of a library that was compiled ahead of time.
//!
//! Its code reaches this runtime through a table of addresses, which the first call fills. So the
//! runtime exports none of its own names, and any two libraries can be linked together.

mod c;
mod dlpack;
mod processor;

use std::ffi::{c_int, c_void};
use std::ptr::{NonNull, from_ref, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

pub use c::Slot;
pub use dlpack::DataType;

use crate::call::{Entry, Surroundings};
use crate::{CallState, Error, ErrorKind, Result, Signature, Site};

/// This crate as one object file, for each target that it could be compiled for.
pub static OBJECTS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/objects.rs"));

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// All that a library says about itself, apart from addresses.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Manifest {
    /// What the processor must have, under LLVM's names.
    pub features: Vec<String>,
    /// The runtime's functions that the code calls.
    pub imports: Vec<String>,
    pub functions: Vec<Signature>,
    pub sites: Vec<Site>,
    pub keeps_buffers: bool,
}

impl Manifest {
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(&(VERSION, self)).expect("every type here has a known length")
    }

    fn read(bytes: &[u8]) -> Result<Self, String> {
        let unreadable = |_| "the library was compiled for another build of mlir-runtime";
        let (version, rest) = postcard::take_from_bytes::<&str>(bytes).map_err(unreadable)?;
        if version != VERSION {
            return Err(format!(
                "the library needs mlir-runtime {version}, not {VERSION}"
            ));
        }
        Ok(postcard::from_bytes(rest).map_err(unreadable)?)
    }
}

type Loaded = OnceLock<Result<Vec<Entry>, String>>;

/// The record that the compiler writes into a library. Nothing else can make one.
#[repr(C)]
pub struct Library {
    manifest: *const u8,
    manifest_bytes: usize,
    /// A place for the address of each import.
    imports: *mut usize,
    /// The entry of each function.
    entries: *const NonNull<c_void>,
    construct: Option<unsafe extern "C" fn()>,
    destroy: Option<unsafe extern "C" fn()>,
    /// Null until the first call.
    loaded: AtomicPtr<Loaded>,
}

// SAFETY: only the thread that loads the library writes through the pointers.
unsafe impl Sync for Library {}

#[allow(improper_ctypes, reason = "C only hands the address back")]
unsafe extern "C" {
    fn __cxa_atexit(run: extern "C" fn(&Library), library: &Library, owner: *mut c_void) -> c_int;
}

impl Library {
    /// The function at `index` in the manifest.
    #[inline]
    pub fn function(&'static self, index: usize) -> Result<&'static Entry> {
        if self.loaded.load(Acquire).is_null() {
            self.make_room();
        }
        // SAFETY: the pointer is now set, and is never changed or freed.
        match unsafe { &*self.loaded.load(Acquire) }.get_or_init(|| self.load()) {
            Ok(entries) => Ok(&entries[index]),
            Err(message) => Err(Error::new(ErrorKind::Link, message)),
        }
    }

    #[cold]
    fn make_room(&self) {
        let room = Box::into_raw(Box::default());
        if (self
            .loaded
            .compare_exchange(null_mut(), room, AcqRel, Acquire))
        .is_err()
        {
            // SAFETY: it came from `Box::into_raw` and was not published.
            drop(unsafe { Box::from_raw(room) });
        }
    }

    /// A static library may be part of a plugin. The pool's threads and the destructors outlive its `dlclose`.
    fn stay_loaded(&'static self) {
        let mut found = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        // SAFETY: `dladdr` fills in the record if it succeeds, and `dlopen` then loads nothing new.
        unsafe {
            if libc::dladdr(std::ptr::from_ref(self).cast(), found.as_mut_ptr()) != 0 {
                libc::dlopen(found.assume_init().dli_fname, flags);
            }
        }
    }

    #[cold]
    fn load(&'static self) -> Result<Vec<Entry>, String> {
        // SAFETY: the compiler wrote these bytes and their count.
        let bytes = unsafe { std::slice::from_raw_parts(self.manifest, self.manifest_bytes) };
        let manifest = Manifest::read(bytes)?;
        processor::check(&manifest.features)?;
        self.stay_loaded();
        for (index, name) in manifest.imports.iter().enumerate() {
            let address = crate::lookup(name).ok_or(format!("mlir-runtime lacks `{name}`"))?;
            // SAFETY: each import has a place, and none of the library's code has run yet.
            unsafe { self.imports.add(index).write(address) };
        }
        if let Some(construct) = self.construct {
            // SAFETY: whoever compiled the library vouched for it.
            CallState::run_alone(&manifest.sites, || unsafe { construct() })
                .map_err(|fault| format!("a global constructor failed: {}", Error::from(fault)))?;
        }
        if self.destroy.is_some() {
            // SAFETY: the library stays loaded.
            unsafe { __cxa_atexit(Self::destroy, self, null_mut()) };
        }
        let surroundings = Surroundings {
            sites: manifest.sites.into(),
            interrupt: None,
            keeps_buffers: manifest.keeps_buffers,
        };
        let entry = |(index, signature)| {
            // SAFETY: the compiler lists the entries in the order of their signatures.
            unsafe {
                Entry::new(
                    self.entries.add(index).read(),
                    signature,
                    surroundings.clone(),
                )
            }
        };
        Ok(manifest
            .functions
            .into_iter()
            .enumerate()
            .map(entry)
            .collect())
    }

    extern "C" fn destroy(&self) {
        if let Some(destroy) = self.destroy {
            // SAFETY: as for the constructor. A failure has nobody to go to.
            drop(CallState::run_alone(&[], || unsafe { destroy() }));
        }
    }

    fn address(&self) -> usize {
        from_ref(self).addr()
    }
}
