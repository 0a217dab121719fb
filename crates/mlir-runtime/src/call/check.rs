//! Whether an argument fits its parameter, and what to say when it does not.

use super::Argument;
use crate::signature::comma_separated;
use crate::{Error, ErrorKind, Layout, Parameter, Signature};

/// The first thing that is wrong with an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Misfit {
    Type,
    Rank,
    Size,
    ReadOnly,
    Strides,
    Alignment,
}

#[inline(always)]
fn is_row_major(shape: &[usize], strides: &[isize]) -> bool {
    let (mut expected, mut fits) = (1isize, true);
    for (&size, &stride) in shape.iter().zip(strides).rev() {
        fits &= (stride == expected) | (size == 1);
        expected = expected.wrapping_mul(size as isize);
    }
    fits
}

/// The usual demands of a parameter in one flat record, so that a call can test them in a few
/// instructions. It never passes what [`Parameter::fit`] would refuse; what it does not pass goes there.
#[derive(Clone, Debug)]
pub(crate) struct QuickCheck {
    accepted: u32,
    written: bool,
    any_strides: bool,
    /// `None` for a scalar.
    rank: Option<u8>,
    misalignment: usize,
    /// For each dimension, the bits in which a size must equal that in `sizes`: all, or none.
    fixed: [usize; Self::MOST_DIMENSIONS],
    sizes: [usize; Self::MOST_DIMENSIONS],
}

impl QuickCheck {
    const MOST_DIMENSIONS: usize = 4;

    pub fn new(parameter: &Parameter) -> Self {
        let ty = &parameter.ty;
        let shape = ty
            .shape()
            .filter(|shape| shape.len() <= Self::MOST_DIMENSIONS);
        let any_strides = matches!(&ty.layout, Layout::Strided { strides, .. } if strides.iter().all(Option::is_none));
        let is_usual = shape.is_some() && (any_strides || ty.layout == Layout::Contiguous);
        let size = |axis: usize| *shape?.get(axis)?;
        Self {
            accepted: if is_usual { ty.accepted } else { 0 },
            written: parameter.is_written(),
            any_strides,
            rank: shape
                .filter(|_| ty.is_array())
                .map(|shape| shape.len() as u8),
            misalignment: parameter.alignment - 1,
            fixed: std::array::from_fn(|axis| size(axis).map_or(0, |_| usize::MAX)),
            sizes: std::array::from_fn(|axis| size(axis).unwrap_or(0)),
        }
    }

    #[inline(always)]
    pub fn passes(&self, argument: &Argument<'_>) -> bool {
        let accepted = self.accepted & argument.element().bit() != 0;
        let Some((address, shape, strides)) = argument.geometry() else {
            return accepted && self.rank.is_none();
        };
        let mut wrong_bits = address & self.misalignment;
        for (size, (expected, fixed)) in shape.iter().zip(self.sizes.iter().zip(&self.fixed)) {
            wrong_bits |= (size ^ expected) & fixed;
        }
        accepted
            && self.rank.map(usize::from) == Some(shape.len())
            && wrong_bits == 0
            && (argument.is_writable() || !self.written)
            && (is_row_major(shape, strides) || self.any_strides)
    }
}

impl Parameter {
    #[inline(always)]
    pub(crate) fn fit(&self, argument: &Argument<'_>) -> Result<(), Misfit> {
        let (ty, geometry) = (&self.ty, argument.geometry());
        if !ty.accepts(argument.element()) || ty.is_array() != geometry.is_some() {
            return Err(Misfit::Type);
        }
        let Some((address, shape, strides)) = geometry else {
            return Ok(());
        };
        if let Some(expected) = &ty.shape {
            if expected.len() != shape.len() {
                return Err(Misfit::Rank);
            }
            if shape
                .iter()
                .zip(expected)
                .any(|(&size, expected)| expected.is_some_and(|expected| expected != size))
            {
                return Err(Misfit::Size);
            }
        }
        if self.is_written() && !argument.is_writable() {
            return Err(Misfit::ReadOnly);
        }
        let strides_fit = match &ty.layout {
            Layout::Contiguous => is_row_major(shape, strides),
            Layout::Strided {
                strides: expected, ..
            } => (shape.iter().zip(strides).zip(expected)).all(|((&size, &stride), expected)| {
                size == 1 || expected.is_none_or(|expected| expected == stride)
            }),
            Layout::Any => true,
        };
        match (strides_fit, address & (self.alignment - 1) == 0) {
            (true, true) => Ok(()),
            _ if shape.contains(&0) => Ok(()),
            (false, _) => Err(Misfit::Strides),
            (true, false) => Err(Misfit::Alignment),
        }
    }

    #[cold]
    pub(crate) fn refuse(&self, argument: &Argument<'_>, misfit: Misfit) -> Error {
        let (ty, element) = (&self.ty, argument.element());
        let Some((address, shape, strides)) = argument.geometry() else {
            return Error::new(
                ErrorKind::Type,
                format!("expected {ty}, but was given a scalar of type {element}"),
            );
        };
        let (kind, given) = match misfit {
            Misfit::Type => (
                ErrorKind::Type,
                format!("an array of {element} with shape {shape:?}"),
            ),
            Misfit::Rank => (
                ErrorKind::Shape,
                format!("an array of rank {} with shape {shape:?}", shape.len()),
            ),
            Misfit::Size => (ErrorKind::Shape, format!("an array with shape {shape:?}")),
            Misfit::ReadOnly => (
                ErrorKind::ReadOnly,
                "a read-only array, and the kernel may write it; pass a mutable one".to_owned(),
            ),
            Misfit::Strides => (
                ErrorKind::Layout,
                format!(
                    "an array with shape {shape:?} and strides {strides:?}; {}",
                    self.layout_fix()
                ),
            ),
            Misfit::Alignment => {
                let fix = format!(
                    "copy it to memory that is aligned to {} bytes",
                    self.alignment
                );
                (
                    ErrorKind::Layout,
                    format!("a misaligned array at {address:#x}; {fix}"),
                )
            }
        };
        Error::new(kind, format!("expected {ty}, but was given {given}"))
    }

    fn layout_fix(&self) -> String {
        let copy = match self.ty.layout {
            Layout::Contiguous => {
                "pass a contiguous row-major array (`as_standard_layout()` makes one)"
            }
            _ => "pass an array with the strides in the type",
        };
        let Some(shape) = &self.ty.shape else {
            return copy.to_owned();
        };
        let any = format!(
            "strided<[{}], offset: ?>",
            comma_separated(shape.iter().map(|_| "?"))
        );
        if self.ty.is_tensor() {
            format!(
                "{copy}, or give the parameter the attribute `{{bufferization.buffer_layout = {any}}}`"
            )
        } else {
            format!("{copy}, or give the parameter the layout `{any}`")
        }
    }
}

impl Signature {
    #[inline(never)]
    pub(crate) fn check(&self, arguments: &[Argument<'_>]) -> Result<(), Error> {
        self.check_count(arguments.len())?;
        for (index, (argument, parameter)) in arguments.iter().zip(&self.parameters).enumerate() {
            if let Err(misfit) = parameter.fit(argument) {
                return Err(self.blame(index, parameter.refuse(argument, misfit)));
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn check_count(&self, given: usize) -> Result<(), Error> {
        if given == self.parameters.len() {
            Ok(())
        } else {
            Err(self.wrong_count(given))
        }
    }

    #[cold]
    fn wrong_count(&self, given: usize) -> Error {
        let count = self.parameters.len();
        let plural = if count == 1 { "" } else { "s" };
        Error::new(
            ErrorKind::Type,
            format!("{self} takes {count} argument{plural}, but was given {given}"),
        )
    }

    /// Says which argument `error` is about.
    #[cold]
    pub(crate) fn blame(&self, index: usize, error: Error) -> Error {
        error.context(format_args!("argument {index} of @{}", self.name))
    }
}
