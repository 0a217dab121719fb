//! The answers of constructors and getters, by their arguments. A program asks for the same few
//! types and attributes over and over, and this spares it both MLIR and the reading of arguments.
//!
//! An argument is known by its address, which is sound because only immutable ones are remembered,
//! and each is kept alive. As with [`recent`](super::recent), all is forgotten when a `with` block ends.

use std::ffi::CString;
use std::mem::MaybeUninit;

use hashbrown::HashTable;
use pyo3::exceptions::PyTypeError;
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyCFunction, PyFloat, PyInt, PyList, PyString};

use super::entity::Uniqued;
use super::{BaseContext, defaults};
use crate::calls::Any;
use crate::gil::GilCell;

const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
const MOST_WORDS: usize = 32;
const MOST_ANSWERS: usize = 4096;

/// The current context, a function, and its arguments.
pub struct Question {
    words: [MaybeUninit<usize>; MOST_WORDS],
    length: usize,
    /// All the words in one, which is mixed only at the end to keep `push` short.
    folded: u64,
}

struct Answer {
    question: Box<[usize]>,
    hash: u64,
    object: Py<PyAny>,
    _arguments: Vec<Py<PyAny>>,
}

struct Memory {
    answers: HashTable<Answer>,
    /// Part of the hash of each recent question. Only one that comes again is worth remembering.
    asked: [u16; MOST_ANSWERS],
}

static MEMORY: GilCell<Memory> = GilCell::new(Memory {
    answers: HashTable::new(),
    asked: [0; MOST_ANSWERS],
});

pub(super) fn forget(py: Python<'_>) {
    drop(MEMORY.with(py, |memory| std::mem::take(&mut memory.answers)));
}

impl Question {
    #[inline(always)]
    pub fn empty() -> Self {
        Self {
            words: [MaybeUninit::uninit(); MOST_WORDS],
            length: 0,
            folded: 0,
        }
    }

    /// Starts with the current context and the address of a function. There is none outside a `with` block.
    #[inline(always)]
    pub fn start(&mut self, function: usize) -> Option<()> {
        self.push(defaults::current_address()?)?;
        self.push(function)
    }

    /// Gives `None` if the question is too long.
    #[inline(always)]
    pub fn push(&mut self, word: usize) -> Option<()> {
        self.words.get_mut(self.length)?.write(word);
        self.length += 1;
        self.folded = self.folded.rotate_left(23).wrapping_add(word as u64);
        Some(())
    }

    #[inline(always)]
    fn hash(&self) -> u64 {
        let product = u128::from(self.folded) * u128::from(MIXER);
        product as u64 ^ (product >> 64) as u64
    }

    #[inline(always)]
    fn words(&self) -> &[usize] {
        // SAFETY: `push` has written this many.
        unsafe { self.words[..self.length].assume_init_ref() }
    }

    #[inline(always)]
    pub fn answer<'py>(&self, py: Python<'py>) -> Option<Any<'py>> {
        MEMORY.with(
            py,
            #[inline(always)]
            |memory| {
                let is_same = |known: &Answer| {
                    known.question.len() == self.length
                        && known.question.iter().zip(self.words()).all(|(a, b)| a == b)
                };
                Some(
                    memory
                        .answers
                        .find(self.hash(), is_same)?
                        .object
                        .bind(py)
                        .clone(),
                )
            },
        )
    }

    /// Notes the question, and says whether it was asked before. `contents` tells apart the arguments
    /// that have had one address in turn.
    #[inline]
    pub fn is_repeated(&self, py: Python<'_>, contents: u64) -> bool {
        let tag = ((self.hash() ^ contents.wrapping_mul(MIXER)) >> 48) as u16;
        MEMORY.with(py, |memory| {
            std::mem::replace(&mut memory.asked[self.hash() as usize % MOST_ANSWERS], tag) == tag
        })
    }

    /// `arguments` are the objects whose addresses are in the question.
    pub fn remember(&self, object: &Any<'_>, arguments: Vec<Py<PyAny>>) {
        let py = object.py();
        if !is_shareable(object) || self.words().first().copied() != defaults::current_address() {
            return;
        }
        if MEMORY.with(py, |memory| memory.answers.len() >= MOST_ANSWERS) {
            forget(py);
        }
        let answer = Answer {
            question: self.words().into(),
            hash: self.hash(),
            object: object.clone().unbind(),
            _arguments: arguments,
        };
        MEMORY.with(py, |memory| {
            _ = memory
                .answers
                .insert_unique(self.hash(), answer, |known| known.hash)
        });
    }
}

fn is_constant(object: &Any<'_>) -> bool {
    object.is_none()
        || object.is_exact_instance_of::<PyInt>()
        || object.is_exact_instance_of::<PyBool>()
        || object.is_exact_instance_of::<PyFloat>()
        || object.is_exact_instance_of::<PyString>()
        || object.is_exact_instance_of::<PyBytes>()
}

/// Whether `object` never changes, and keeps no other context alive.
fn is_lasting(object: &Any<'_>) -> bool {
    let is_of_context =
        object.is_instance_of::<Uniqued>() || object.is_instance_of::<BaseContext>();
    is_constant(object)
        || (is_of_context
            && defaults::context(object.py(), Some(object))
                .is_ok_and(|own| defaults::is_current(&own)))
}

/// What a caster makes is not, for it may have a state of its own. A list is copied for each caller.
fn is_shareable(object: &Any<'_>) -> bool {
    match object.cast_exact::<PyList>() {
        Ok(list) => list.iter().all(|item| is_constant(&item)),
        Err(_) => is_constant(object) || super::recent::holds(object),
    }
}

#[inline(always)]
fn for_one_caller(answer: Any<'_>) -> Any<'_> {
    match answer.cast_exact::<PyList>() {
        Ok(list) => list.get_slice(0, isize::MAX as usize).into_any(),
        Err(_) => answer,
    }
}

/// Puts the address of each argument into `question`. A list or a tuple stands for its items, and an
/// odd word for their count.
///
/// # Safety
/// The objects are live, and the GIL is held.
#[inline(always)]
unsafe fn describe(question: &mut Question, arguments: &[*mut PyObject]) -> Option<()> {
    for &argument in arguments {
        // SAFETY: the argument is live, and each index is within its list or its tuple.
        unsafe {
            let is_list = ffi::PyList_CheckExact(argument) != 0;
            if !is_list && ffi::PyTuple_CheckExact(argument) == 0 {
                question.push(argument.expose_provenance())?;
                continue;
            }
            let (count, item) = (
                ffi::Py_SIZE(argument),
                if is_list {
                    ffi::PyList_GetItem
                } else {
                    ffi::PyTuple_GetItem
                },
            );
            question.push(count as usize * 2 + 1)?;
            (0..count)
                .try_for_each(|index| question.push(item(argument, index).expose_provenance()))?;
        }
    }
    Some(())
}

/// It answers from memory without any of PyO3's machinery, and otherwise calls `function`.
unsafe extern "C" fn call(
    function: *mut PyObject,
    arguments: *const *mut PyObject,
    count: isize,
    names: *mut PyObject,
) -> *mut PyObject {
    // SAFETY: the interpreter calls this with the GIL.
    let py = unsafe { Python::assume_attached() };
    let mut question = Question::empty();
    // SAFETY: there are `count` arguments, and one more for each name in that tuple, if there is one.
    let is_asked = question.start(function.addr()).and_then(|()| unsafe {
        let named = if names.is_null() {
            0
        } else {
            describe(&mut question, &[names]).map(|()| ffi::Py_SIZE(names))?
        };
        question.push(count as usize * 2 + 1)?;
        match count + named {
            0 => Some(()),
            all => describe(
                &mut question,
                std::slice::from_raw_parts(arguments, all as usize),
            ),
        }
    });
    if let Some(answer) = is_asked.and_then(|()| question.answer(py)) {
        return for_one_caller(answer).into_ptr();
    }
    // They are held from now on, since the function may run code that changes a list.
    let held = is_asked.and_then(|()| {
        let addresses = question.words()[2..].iter().filter(|&&word| word % 2 == 0);
        // SAFETY: `describe` has just found these objects, and no Python code has run since.
        let objects = addresses.map(|&address| unsafe {
            Borrowed::from_ptr(py, std::ptr::with_exposed_provenance_mut(address))
        });
        let constants = objects.clone().filter(|object| is_constant(object));
        let contents = constants.fold(0, |all: u64, object| {
            all.rotate_left(7) ^ object.hash().unwrap_or(0) as u64
        });
        let is_worthy =
            question.is_repeated(py, contents) && objects.clone().all(|object| is_lasting(&object));
        is_worthy.then(|| objects.map(Borrowed::to_owned).collect::<Vec<_>>())
    });
    // SAFETY: `remembered` has checked that this is a built-in function with this convention.
    let made = unsafe {
        let inner = std::mem::transmute::<Option<ffi::PyCFunction>, ffi::PyCFunctionFastWithKeywords>(
            ffi::PyCFunction_GetFunction(function),
        );
        inner(ffi::PyCFunction_GetSelf(function), arguments, count, names)
    };
    if let Some(held) = held.filter(|_| !made.is_null()) {
        Python::attach(|py| {
            // SAFETY: the function has returned a live object.
            let answer = for_one_caller(unsafe { Any::from_borrowed_ptr(py, made) });
            question.remember(&answer, held.into_iter().map(Bound::unbind).collect());
        });
    }
    made
}

/// `function` with a memory. Its result must depend only on its arguments and on the current context.
#[pyfunction]
pub fn remembered<'py>(function: &Bound<'py, PyCFunction>) -> PyResult<Any<'py>> {
    const CONVENTION: std::ffi::c_int = ffi::METH_FASTCALL | ffi::METH_KEYWORDS;
    // SAFETY: it is a built-in function.
    if unsafe { ffi::PyCFunction_GetFlags(function.as_ptr()) } & !ffi::METH_STATIC != CONVENTION {
        return Err(PyTypeError::new_err(format!(
            "{function} does not take a vector of arguments"
        )));
    }
    let text = |name| {
        Ok::<_, PyErr>(
            function
                .getattr(name)?
                .extract::<Option<String>>()?
                .unwrap_or_default(),
        )
    };
    let name = text("__name__")?;
    let doc = format!(
        "{name}{}\n--\n\n{}",
        text("__text_signature__")?,
        text("__doc__")?
    );
    // A function needs its definition for good, and these are made once, as their classes are.
    let definition = Box::leak(Box::new(ffi::PyMethodDef {
        ml_name: CString::new(name)?.into_raw(),
        ml_meth: ffi::PyMethodDefPointer {
            PyCFunctionFastWithKeywords: call,
        },
        ml_flags: CONVENTION,
        ml_doc: CString::new(doc)?.into_raw(),
    }));
    let module = function.getattr("__module__")?;
    // SAFETY: the definition is complete, and the new function holds `function` as its `self`.
    unsafe {
        Any::from_owned_ptr_or_err(
            function.py(),
            ffi::PyCFunction_NewEx(definition, function.as_ptr(), module.as_ptr()),
        )
    }
}
