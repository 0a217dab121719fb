//! State that only a thread holding the GIL touches, and small helpers over Python's C API.

use std::cell::{OnceCell, RefCell};
use std::hash::{DefaultHasher, Hash, Hasher};

use hashbrown::hash_map::{Entry, HashMap};
use pyo3::exceptions::PyTypeError;
use pyo3::types::{PyList, PyTuple, PyType};
use pyo3::{PyClass, ffi, prelude::*};
use smallvec::SmallVec;

/// A short list of arguments.
pub type Few<T> = SmallVec<[T; 4]>;

/// A value guarded by the GIL, which this module asks the interpreter to keep.
#[derive(Default)]
pub struct GilCell<T>(RefCell<T>);

// SAFETY: every access takes a `Python` token, and the GIL lets one thread at a time have one.
unsafe impl<T: Send> Sync for GilCell<T> {}

impl<T> GilCell<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    /// `access` must run no Python code, so it may not drop the last reference to an object.
    #[inline(always)]
    pub fn with<R>(&self, _: Python<'_>, access: impl FnOnce(&mut T) -> R) -> R {
        access(&mut self.0.borrow_mut())
    }
}

/// A field of a Python object that `__init__` sets. It is reached only through that object, and
/// never inside `Python::detach`, so the GIL guards it and it needs none of `OnceLock`'s atomics.
pub struct SetOnce<T>(OnceCell<T>);

// SAFETY: see above.
unsafe impl<T: Send + Sync> Sync for SetOnce<T> {}

impl<T> Default for SetOnce<T> {
    fn default() -> Self {
        Self(OnceCell::new())
    }
}

impl<T> From<T> for SetOnce<T> {
    #[inline]
    fn from(value: T) -> Self {
        Self(value.into())
    }
}

impl<T> std::ops::Deref for SetOnce<T> {
    type Target = OnceCell<T>;

    #[inline]
    fn deref(&self) -> &OnceCell<T> {
        &self.0
    }
}

/// The token, for the destructor of a part of a Python object. `Python::attach` would look it up.
///
/// # Safety
/// The value must be dropped only by its object's deallocation, or in a method that holds the GIL.
#[inline(always)]
pub unsafe fn in_destructor<'py>() -> Python<'py> {
    // SAFETY: the caller's promise.
    unsafe { Python::assume_attached() }
}

/// A pointer to an object that does not keep it alive. The object removes it when it is dropped.
#[derive(Clone, Copy)]
pub struct Unowned(*mut ffi::PyObject);

// SAFETY: the pointer is followed only under the GIL.
unsafe impl Send for Unowned {}

impl Unowned {
    pub fn new(object: &Bound<'_, PyAny>) -> Self {
        Self(object.as_ptr())
    }

    /// The object, unless its deallocation has begun.
    ///
    /// # Safety
    /// The object's memory must not have been freed.
    #[inline]
    pub unsafe fn upgrade<T>(self, py: Python<'_>) -> Option<Bound<'_, T>> {
        // SAFETY: the caller's promise, and each table of these holds one class.
        unsafe {
            (ffi::Py_REFCNT(self.0) > 0)
                .then(|| Bound::from_borrowed_ptr(py, self.0).cast_into_unchecked())
        }
    }

    /// The live object that the table has for `id`, or else `made`, which is entered for it.
    /// Allocating may run finalizers, so this comes after that.
    #[inline]
    pub fn share<'py, Key: Eq + Hash, T>(
        table: &mut HashMap<Key, Self>,
        id: Key,
        made: &Bound<'py, T>,
    ) -> Bound<'py, T> {
        let entry = table.entry(id).or_insert(Self::new(made.as_any()));
        // SAFETY: an entry is in its table only while its object's memory is.
        unsafe { entry.upgrade(made.py()) }.unwrap_or_else(|| {
            *entry = Self::new(made.as_any());
            made.clone()
        })
    }

    /// For an object's destructor. By then another object may have taken its place in the table.
    #[inline]
    pub fn forget<Key: Eq + Hash>(py: Python<'_>, table: &mut HashMap<Key, Self>, id: Key) {
        if let Entry::Occupied(entry) = table.entry(id)
            // SAFETY: an entry is in its table only while its object's memory is.
            && unsafe { entry.get().upgrade::<PyAny>(py) }.is_none()
        {
            entry.remove();
        }
    }
}

/// An instance of a Python subclass of `T`, without running its `__new__` or its `__init__`.
#[inline]
pub fn instance<'py, T: PyClass>(
    class: &Bound<'py, PyType>,
    contents: PyClassInitializer<T>,
) -> PyResult<Bound<'py, T>> {
    let py = class.py();
    // SAFETY: whoever registered `class` checked that it derives from `T`. This is what a `#[new]`
    // ends with, and it gives a new reference. PyO3 has no public way to name the class.
    unsafe {
        let made = pyo3::impl_::pymethods::tp_new_impl::<_, T>(py, contents, class.as_type_ptr())?;
        Ok(Bound::from_owned_ptr(py, made).cast_into_unchecked())
    }
}

/// Refuses a class that [`instance`] could not make.
pub fn require_subclass<T: PyClass>(class: &Bound<'_, PyType>) -> PyResult<()> {
    // SAFETY: both are live type objects. Unlike `issubclass`, a metaclass cannot sway this.
    if unsafe { ffi::PyType_IsSubtype(class.as_type_ptr(), T::type_object_raw(class.py())) } == 0 {
        let base = T::type_object(class.py()).name()?;
        return Err(PyTypeError::new_err(format!(
            "{class} must be a subclass of {base}"
        )));
    }
    Ok(())
}

/// Converts each item of any iterable.
#[inline]
pub fn each<'py, T>(
    items: &Bound<'py, PyAny>,
    mut convert: impl FnMut(&Bound<'py, PyAny>) -> PyResult<T>,
) -> PyResult<Few<T>> {
    let mut converted = Few::new();
    if let Ok(list) = items.cast_exact::<PyList>() {
        for index in 0..list.len() {
            converted.push(convert(&list.get_item(index)?)?);
        }
    } else {
        // A generator is Python code, so it runs inside a call.
        let all = match items.cast_exact::<PyTuple>() {
            Ok(all) => all.clone(),
            Err(_) => items
                .py()
                .get_type::<PyTuple>()
                .call1((items,))?
                .cast_into()?,
        };
        for item in all.iter_borrowed() {
            converted.push(convert(&item)?);
        }
    }
    Ok(converted)
}

#[cold]
pub fn wrong_type(expected: &str, given: &Bound<'_, PyAny>) -> PyErr {
    let given = given.get_type().name().map(|name| name.to_string());
    PyTypeError::new_err(format!(
        "expected {expected}, got {}",
        given.unwrap_or_default()
    ))
}

/// A position counted from either end, as Python's sequences have it.
pub fn position(index: isize, length: usize) -> Option<usize> {
    let from_start = if index < 0 {
        index.checked_add_unsigned(length)?
    } else {
        index
    };
    usize::try_from(from_start)
        .ok()
        .filter(|&position| position < length)
}

/// Writes to `sys.stderr`, which a program may have redirected.
pub fn write_stderr(py: Python<'_>, text: &str) -> PyResult<()> {
    py.import("sys")?
        .getattr("stderr")?
        .call_method1("write", (text,))?;
    Ok(())
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cold]
pub fn uninitialized(class: &str) -> PyErr {
    PyTypeError::new_err(format!(
        "a subclass of {class} must call {class}.__init__, and only once"
    ))
}
