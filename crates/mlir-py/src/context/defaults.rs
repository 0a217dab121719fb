//! The context, location and insertion point that `with` blocks have made current on a thread.

use std::cell::RefCell;

use mlir_core::{InsertionPoint, Location};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use super::base::{BaseContext, Ctx};
use super::entity::Uniqued;
use super::recent;
use crate::argument::Argument;
use crate::gil::{GilCell, wrong_type};

struct Frame {
    entered: Py<PyAny>,
    context: Py<BaseContext>,
    location: Option<Py<Uniqued>>,
    point: Option<(Py<PyAny>, InsertionPoint)>,
}

thread_local!(static FRAMES: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) });

/// While `loc_tracebacks` is on, the function that makes a location of the Python stack.
static LOCATION_SOURCE: GilCell<Option<Py<PyAny>>> = GilCell::new(None);

#[inline]
fn innermost<R>(read: impl FnOnce(&Frame) -> Option<R>) -> Option<R> {
    FRAMES.with_borrow(|frames| read(frames.last()?))
}

/// Makes a context or a location current.
#[pyfunction]
pub fn enter(entered: &Bound<'_, PyAny>) -> PyResult<()> {
    push(entered, context(entered.py(), Some(entered))?, None);
    Ok(())
}

/// Makes `entered` current, as an insertion point if it has a `place`. Within one context, the others stay.
pub fn push(entered: &Bound<'_, PyAny>, context: Ctx<'_>, place: Option<InsertionPoint>) {
    let (py, location) = (entered.py(), entered.cast::<Uniqued>().ok());
    let inherits = is_current(&context);
    let frame = Frame {
        entered: entered.clone().unbind(),
        context: context.unbind(),
        location: location
            .cloned()
            .or_else(|| current_location(py).filter(|_| inherits))
            .map(Bound::unbind),
        point: match place {
            Some(place) => Some((entered.clone().unbind(), place)),
            None => current_insertion_point(py)
                .map(Bound::unbind)
                .zip(current_place())
                .filter(|_| inherits),
        },
    };
    FRAMES.with_borrow_mut(|frames| frames.push(frame));
}

#[pyfunction]
pub fn leave(entered: &Bound<'_, PyAny>) -> PyResult<()> {
    let left = FRAMES.with_borrow_mut(|frames| {
        // A generator that holds a `with` block open may be closed after the blocks around it.
        let position = frames.iter().rposition(|frame| frame.entered.is(entered))?;
        Some(frames.split_off(position))
    });
    let mut ended = left.iter().flatten();
    if ended.any(|frame| !is_current(frame.context.bind(entered.py()))) {
        recent::forget(entered.py());
    }
    match left {
        Some(frames) if frames.len() == 1 => Ok(()),
        _ => Err(PyRuntimeError::new_err(format!(
            "Unbalanced {} enter/exit",
            entered.get_type().name()?
        ))),
    }
}

#[inline]
pub fn is_current(context: &Ctx<'_>) -> bool {
    innermost(|frame| Some(frame.context.is(context))) == Some(true)
}

#[inline(always)]
pub fn current_address() -> Option<usize> {
    innermost(|frame| Some(frame.context.as_ptr().addr()))
}

#[pyfunction]
pub fn current_context(py: Python<'_>) -> Option<Ctx<'_>> {
    innermost(|frame| Some(frame.context.bind(py).clone()))
}

#[pyfunction]
pub fn current_location(py: Python<'_>) -> Option<Bound<'_, Uniqued>> {
    innermost(|frame| Some(frame.location.as_ref()?.bind(py).clone()))
}

#[pyfunction]
pub fn current_insertion_point(py: Python<'_>) -> Option<Bound<'_, PyAny>> {
    innermost(|frame| Some(frame.point.as_ref()?.0.bind(py).clone()))
}

#[inline]
pub fn current_place() -> Option<InsertionPoint> {
    innermost(|frame| Some(frame.point.as_ref()?.1))
}

#[pyfunction]
pub fn set_location_source(py: Python<'_>, source: Option<Py<PyAny>>) {
    drop(LOCATION_SOURCE.with(py, |slot| std::mem::replace(slot, source)));
}

/// The context of `loc`, or else the current one.
#[pyfunction]
#[pyo3(signature = (location = None))]
pub fn default_loc_context<'py>(
    py: Python<'py>,
    location: Option<&Bound<'py, PyAny>>,
) -> PyResult<Ctx<'py>> {
    match location {
        Some(_) => context(py, location),
        None => current_context(py).ok_or_else(|| missing("Location", "loc")),
    }
}

#[cold]
fn missing(class: &str, argument: &str) -> PyErr {
    PyRuntimeError::new_err(format!(
        "An MLIR function requires a {class} but none was provided in the call or from the \
         surrounding environment. Call it with a '{argument}=' argument, or inside 'with {class}:'"
    ))
}

/// The context given, that of the type or attribute given, or the current one.
#[inline]
pub fn context<'py>(py: Python<'py>, given: Option<&Bound<'py, PyAny>>) -> PyResult<Ctx<'py>> {
    let Some(given) = given else {
        return current_context(py).ok_or_else(|| missing("Context", "context"));
    };
    if let Ok(context) = given.cast::<BaseContext>() {
        return Ok(context.clone());
    }
    let part = given
        .cast::<Uniqued>()
        .map_err(|_| wrong_type("an MLIR context, type or attribute", given))?;
    part.get().owner(py).cloned()
}

/// The location given or the current one, and its context.
#[inline]
pub fn location<'py>(
    py: Python<'py>,
    given: Option<&Bound<'py, PyAny>>,
) -> PyResult<(Ctx<'py>, Location)> {
    let found = match given {
        Some(given) => given.clone(),
        None => match LOCATION_SOURCE.with(py, |source| {
            source.as_ref().map(|source| source.bind(py).clone())
        }) {
            Some(source) => source.call1(())?,
            None => current_location(py)
                .ok_or_else(|| missing("Location", "loc"))?
                .into_any(),
        },
    };
    let location = Argument::extract(&found)?;
    Ok((found.cast::<Uniqued>()?.get().owner(py)?.clone(), location))
}
