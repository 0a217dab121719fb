//! Python's arrays and numbers as a kernel's, and back.

use std::ffi::c_int;

use mlir_exec::{
    DynBuffer, DynValue, ElementType, Foreign, ForeignArray, Number, Scalar, ValueType,
};
use num_complex::Complex64;
use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NPY_TYPES, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyTuple};
use smallvec::SmallVec;

use super::translate;
use crate::gil::wrong_type;

/// An argument that keeps its memory alive.
pub enum Held<'py> {
    Scalar(Scalar),
    Array(HeldArray<'py>),
}

/// The layout is a copy: once the GIL is released, another thread may reshape the array.
pub struct HeldArray<'py> {
    _owner: Bound<'py, PyUntypedArray>,
    element: ElementType,
    first: *mut u8,
    shape: SmallVec<[usize; 4]>,
    strides: SmallVec<[isize; 4]>,
    writable: bool,
    byte_swapped: bool,
}

impl<'py> Held<'py> {
    #[inline]
    pub fn new(value: &Bound<'py, PyAny>, ty: &ValueType) -> PyResult<Self> {
        if !ty.is_array() {
            if let Some(scalar) = number(value).ok().flatten().or_else(|| numpy_number(value)) {
                return Ok(Self::Scalar(scalar));
            }
        } else if let Ok(array) = value.cast_exact::<PyUntypedArray>() {
            return HeldArray::new(array).map(Self::Array);
        }
        Self::adapt(value, ty)
    }

    #[cold]
    fn adapt(value: &Bound<'py, PyAny>, ty: &ValueType) -> PyResult<Self> {
        use ElementType as E;
        static ADAPT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let wants_array = ty.is_array();
        let wants_float = matches!(
            ty.element(),
            E::F16 | E::BF16 | E::F32 | E::F64 | E::Complex32 | E::Complex64
        ) || E::FLOAT8.contains(&ty.element());
        let adapted = ADAPT.import(value.py(), "mlir._arrays", "adapt")?.call1((
            value,
            wants_array,
            wants_float,
        ))?;
        if let Ok(array) = adapted.cast::<PyUntypedArray>() {
            return HeldArray::new(array).map(Self::Array);
        }
        let expected = match wants_array {
            true => "a NumPy array, or one that offers DLPack or the buffer protocol",
            false => "a number",
        };
        number(&adapted)?
            .map(Self::Scalar)
            .ok_or_else(|| wrong_type(expected, value))
    }

    #[inline]
    pub fn as_foreign(&self) -> Foreign<'_> {
        match self {
            Self::Scalar(scalar) => Foreign::Scalar(*scalar),
            Self::Array(array) => Foreign::Array(array.as_foreign()),
        }
    }
}

impl<'py> HeldArray<'py> {
    #[inline]
    pub fn new(array: &Bound<'py, PyUntypedArray>) -> PyResult<Self> {
        let dtype = array.dtype();
        // SAFETY: this is a live NumPy array.
        let fields = unsafe { &*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr()) };
        let (first, flags) = (fields.data, fields.flags);
        Ok(Self {
            _owner: array.clone(),
            element: element_type(&dtype)?,
            first: first.cast(),
            shape: SmallVec::from_slice(array.shape()),
            strides: SmallVec::from_slice(array.strides()),
            writable: flags & NPY_ARRAY_WRITEABLE != 0,
            byte_swapped: dtype.is_native_byteorder() == Some(false),
        })
    }

    #[inline]
    pub fn as_foreign(&self) -> ForeignArray<'_> {
        // SAFETY: NumPy vouches for the layout and the flag, and `self` holds the array. As with
        // NumPy's own functions, keeping other threads off the elements is the program's duty.
        let array = unsafe {
            ForeignArray::new(self.element, self.first, &self.shape, &self.strides)
                .writable(self.writable)
        };
        array.byte_swapped(self.byte_swapped)
    }
}

#[inline]
pub fn number(value: &Bound<'_, PyAny>) -> PyResult<Option<Scalar>> {
    Ok(Some(if let Ok(float) = value.cast::<PyFloat>() {
        float.value().into()
    } else if let Ok(flag) = value.cast::<PyBool>() {
        flag.is_true().into()
    } else if value.is_instance_of::<PyInt>() {
        let signed = value.extract::<i64>().map(Scalar::from);
        let fitted = signed.or_else(|_| value.extract::<u64>().map(Scalar::from));
        fitted.map_err(|_| PyValueError::new_err("the integer does not fit in 64 bits"))?
    } else if let Ok(complex) = value.cast::<PyComplex>() {
        Complex64::new(complex.real(), complex.imag()).into()
    } else {
        return Ok(None);
    }))
}

/// The NumPy scalars that programs pass most often, without the way through Python.
fn numpy_number(value: &Bound<'_, PyAny>) -> Option<Scalar> {
    // SAFETY: the value is live, and NumPy's types last as long as the process.
    let is_a = |kind| unsafe {
        pyo3::ffi::PyObject_TypeCheck(value.as_ptr(), npyffi::get_type_object(value.py(), kind))
            != 0
    };
    match () {
        () if is_a(NpyTypes::PyFloatArrType_Type) => value.extract::<f64>().ok().map(Scalar::from),
        () if is_a(NpyTypes::PyIntegerArrType_Type) => {
            value.extract::<i64>().ok().map(Scalar::from)
        }
        () => None,
    }
}

#[inline]
fn element_type(dtype: &Bound<'_, PyArrayDescr>) -> PyResult<ElementType> {
    use ElementType as E;
    let builtin = (0..NPY_TYPES::NPY_USERDEF as c_int).contains(&dtype.num());
    Ok(match (builtin, dtype.kind(), dtype.itemsize()) {
        (true, b'f', 4) => E::F32,
        (true, b'f', 8) => E::F64,
        (true, b'f', 2) => E::F16,
        (true, b'i', 1) => E::I8,
        (true, b'i', 2) => E::I16,
        (true, b'i', 4) => E::I32,
        (true, b'i', 8) => E::I64,
        (true, b'u', 1) => E::U8,
        (true, b'u', 2) => E::U16,
        (true, b'u', 4) => E::U32,
        (true, b'u', 8) => E::U64,
        (true, b'c', 8) => E::Complex32,
        (true, b'c', 16) => E::Complex64,
        (true, b'b', 1) => E::Bool,
        (false, _, 2) if dtype.typeobj().name()? == "bfloat16" => E::BF16,
        _ => return float8_type(dtype),
    })
}

#[cold]
fn float8_type(dtype: &Bound<'_, PyArrayDescr>) -> PyResult<ElementType> {
    let name = dtype.typeobj().name()?.to_string().replace("float8_", "f8");
    let is_named = |element: &ElementType| {
        dtype.itemsize() == 1 && element.to_string().eq_ignore_ascii_case(&name)
    };
    (ElementType::FLOAT8.into_iter().find(is_named))
        .ok_or_else(|| PyTypeError::new_err(format!("a kernel cannot take an array of {dtype}")))
}

fn dtype(py: Python<'_>, element: ElementType) -> PyResult<Bound<'_, PyArrayDescr>> {
    use ElementType as E;
    static BY_NAME: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    Ok(match element {
        E::F32 => numpy::dtype::<f32>(py),
        E::F64 => numpy::dtype::<f64>(py),
        E::I32 => numpy::dtype::<i32>(py),
        E::I64 | E::Index => numpy::dtype::<i64>(py),
        _ => {
            let by_name = BY_NAME.import(py, "mlir._dtypes", "numpy_dtype")?;
            by_name.call1((element.to_string(),))?.cast_into()?
        }
    })
}

/// A writable NumPy array over this memory, which it does not own.
///
/// # Safety
/// The memory must outlive the array, and be written through it only if that is allowed.
unsafe fn view<'py>(py: Python<'py>, array: &ForeignArray<'_>) -> PyResult<Bound<'py, PyAny>> {
    let dtype = dtype(py, array.element())?;
    // SAFETY: there is a size and a stride for each dimension, and NumPy copies both lists.
    unsafe {
        let made = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            dtype.into_dtype_ptr(),
            array.shape().len() as c_int,
            array.shape().as_ptr().cast_mut().cast(),
            array.byte_strides().as_ptr().cast_mut(),
            array.as_ptr().cast(),
            NPY_ARRAY_WRITEABLE,
            std::ptr::null_mut(),
        );
        Bound::from_owned_ptr_or_err(py, made)
    }
}

/// The base of an array that a kernel returned. It frees the memory.
#[pyclass(frozen, module = "mlir._native")]
struct Allocation(DynBuffer);

fn owning_array(base: Bound<'_, Allocation>) -> PyResult<Bound<'_, PyAny>> {
    let py = base.py();
    // SAFETY: the buffer becomes the array's base below.
    let array = unsafe { view(py, &base.get().0.as_foreign())? };
    // SAFETY: the array is new, so it has no base yet. The call takes over the reference.
    if unsafe { PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), base.into_ptr()) }
        != 0
    {
        return Err(PyErr::fetch(py));
    }
    Ok(array)
}

fn python_number(py: Python<'_>, scalar: Scalar) -> PyResult<Bound<'_, PyAny>> {
    match scalar.number() {
        Number::Bool(value) => value.into_bound_py_any(py),
        Number::Integer(value) => value.into_bound_py_any(py),
        Number::Float(value) => value.into_bound_py_any(py),
        Number::Complex(value) => Ok(PyComplex::from_doubles(py, value.re, value.im).into_any()),
        _ => Err(PyTypeError::new_err(format!(
            "Python has no number for {scalar:?}"
        ))),
    }
}

/// `None`, the one result, or a tuple of several.
#[inline]
pub fn results(py: Python<'_>, mut values: Vec<DynValue>) -> PyResult<Bound<'_, PyAny>> {
    let convert = |value| match value {
        DynValue::Scalar(scalar) => python_number(py, scalar),
        DynValue::Array(buffer) => owning_array(Bound::new(py, Allocation(buffer))?),
        #[allow(unreachable_patterns, reason = "the enum may grow")]
        _ => Err(PyTypeError::new_err(
            "the kernel returned a kind of value that Python lacks",
        )),
    };
    if values.len() < 2 {
        return values
            .pop()
            .map_or_else(|| Ok(py.None().into_bound(py)), convert);
    }
    let items = values
        .into_iter()
        .map(convert)
        .collect::<PyResult<Vec<_>>>()?;
    Ok(PyTuple::new(py, items)?.into_any())
}

/// Calls a callback with copies of the arrays, since it or a traceback may keep them, and writes
/// back the elements that it changed, even if it raises.
pub fn call_with_copies<'py>(
    callback: &Bound<'py, PyAny>,
    arguments: &[Foreign<'_>],
) -> PyResult<Bound<'py, PyAny>> {
    let py = callback.py();
    let copy_of =
        |array: &ForeignArray<'_>| DynBuffer::copy_of(array).map_err(|error| translate(py, error));
    let (mut given, mut writable) = (Vec::new(), Vec::new());
    for argument in arguments {
        given.push(match argument {
            Foreign::Scalar(scalar) => python_number(py, *scalar)?,
            Foreign::Array(array) => {
                let memory = Bound::new(py, Allocation(copy_of(array)?))?;
                let copy = owning_array(memory.clone())?;
                if array.is_writable() {
                    writable.push((array, copy_of(&memory.get().0.as_foreign())?, memory));
                } else {
                    copy.call_method1(pyo3::intern!(py, "setflags"), (false,))?;
                }
                copy
            }
            _ => {
                return Err(PyTypeError::new_err(
                    "the kernel passed a kind of value that Python lacks",
                ));
            }
        });
    }
    let mut returned = callback.call1(PyTuple::new(py, given)?);
    for (array, before, after) in writable {
        if let Err(error) = array.write_changes(&before.as_foreign(), &after.get().0.as_foreign()) {
            returned = returned.and(Err(translate(py, error)));
        }
    }
    returned
}
