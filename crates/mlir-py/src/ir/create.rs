//! From Python's lists of an op's parts to an `OpSpec`.

use mlir_core::{Attribute, BlockId, OpSpec, Type, ValueId};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyMapping};

use super::insertion_point;
use super::lists::operand;
use super::objects::Operation;
use crate::argument::Argument;
use crate::calls::Any;
use crate::context::{Handle, Turns, defaults};
use crate::gil::{self, Few};
use crate::uniqued::{Part, tuple};

pub struct Request<'a, 'py> {
    pub name: &'a str,
    pub results: Option<&'a Any<'py>>,
    pub operands: Option<&'a Any<'py>>,
    pub attributes: Option<&'a Any<'py>>,
    pub successors: Option<&'a Any<'py>>,
    pub regions: usize,
    pub loc: Option<&'a Any<'py>>,
    pub ip: Option<&'a Any<'py>>,
}

/// What TableGen says of an op's regions, and of how its operands and results are grouped.
pub struct Layout<'a, 'py> {
    /// The least number, and whether that is also the most.
    pub regions: (usize, bool),
    /// For each group: 1 for one item, 0 for an optional one, -1 for any number.
    pub operands: Option<&'a Any<'py>>,
    pub results: Option<&'a Any<'py>>,
}

/// The items of all groups, and each group's size if the op records those.
#[derive(Default)]
struct Grouped<T> {
    items: Few<T>,
    sizes: Option<Vec<i32>>,
}

impl<'py> Request<'_, 'py> {
    /// As `Operation.create`.
    #[inline]
    pub fn create_plain(
        &self,
        py: Python<'py>,
        infer_type: bool,
    ) -> PyResult<Bound<'py, Operation>> {
        let operands = self
            .operands
            .map_or_else(|| Ok(Few::new()), |given| gil::each(given, operand))?;
        let results: Few<Type> = self
            .results
            .map_or_else(|| Ok(Few::new()), Argument::extract)?;
        let results = (!infer_type).then_some(&*results);
        self.create(py, &operands, results, [None, None], infer_type)
    }

    /// As the constructors that TableGen generates. Without `results`, they are inferred.
    #[inline]
    pub fn create_laid_out(
        &self,
        py: Python<'py>,
        layout: &Layout<'_, 'py>,
    ) -> PyResult<Bound<'py, Operation>> {
        let (least, is_fixed) = layout.regions;
        if self.regions < least || (is_fixed && self.regions > least) {
            let (name, bound) = (
                self.name,
                if self.regions < least {
                    "minimum"
                } else {
                    "maximum"
                },
            );
            return Err(PyValueError::new_err(format!(
                "Operation \"{name}\" requires a {bound} of {least} regions but was built with regions={}",
                self.regions
            )));
        }
        let operands = self.group(
            ("Operand", "Value"),
            self.operands,
            layout.operands,
            operand,
        )?;
        let results = self.group(
            ("Result", "Type"),
            self.results,
            layout.results,
            <Type as Argument>::extract,
        )?;
        let types = self.results.map(|_| &*results.items);
        self.create(
            py,
            &operands.items,
            types,
            [operands.sizes, results.sizes],
            false,
        )
    }

    #[inline]
    fn group<T>(
        &self,
        (role, class): (&str, &str),
        given: Option<&Any<'py>>,
        spec: Option<&Any<'py>>,
        convert: impl Fn(&Any<'py>) -> PyResult<T>,
    ) -> PyResult<Grouped<T>> {
        let Some(given) = given else {
            return Ok(Grouped {
                items: Few::new(),
                sizes: None,
            });
        };
        let spec: Option<Few<i32>> = spec.map(Argument::extract).transpose()?;
        let (mut items, mut sizes, mut index) = (Few::new(), Vec::new(), 0);
        gil::each(given, |group| {
            let kind = spec
                .as_ref()
                .map_or(1, |spec| spec.get(index).copied().unwrap_or(-1));
            let before = items.len();
            let added = match kind {
                0 | -1 if group.is_none() => Ok(()),
                -1 => gil::each(group, &convert).map(|all| items.extend(all)),
                _ => convert(group).map(|one| items.push(one)),
            };
            added.map_err(|cause| {
                self.misfit(
                    group.py(),
                    role,
                    index,
                    if kind < 0 {
                        format!("Sequence of {class}s")
                    } else {
                        class.into()
                    },
                    cause,
                )
            })?;
            if spec.is_some() {
                sizes.push((items.len() - before) as i32);
            }
            index += 1;
            Ok(())
        })?;
        if let Some(spec) = spec.as_ref().filter(|spec| spec.len() != index) {
            let (name, wanted, role) = (self.name, spec.len(), role.to_lowercase());
            return Err(PyValueError::new_err(format!(
                "Operation \"{name}\" requires {wanted} {role} segments but was provided {index}"
            )));
        }
        Ok(Grouped {
            items,
            sizes: spec.map(|_| sizes),
        })
    }

    #[cold]
    fn misfit(
        &self,
        py: Python<'_>,
        role: &str,
        index: usize,
        wanted: String,
        cause: PyErr,
    ) -> PyErr {
        if !cause.is_instance_of::<PyTypeError>(py) {
            return cause;
        }
        let (name, why) = (self.name, cause.value(py));
        PyValueError::new_err(format!(
            "{role} {index} of operation \"{name}\" must be a {wanted} ({why})"
        ))
    }

    #[inline]
    fn create(
        &self,
        py: Python<'py>,
        operands: &[ValueId],
        results: Option<&[Type]>,
        segment_sizes: [Option<Vec<i32>>; 2],
        must_infer: bool,
    ) -> PyResult<Bound<'py, Operation>> {
        let (context, location) = defaults::location(py, self.loc)?;
        let (mut attributes, mut successors) = (Few::new(), Few::<BlockId>::new());
        if let Some(given) = self.attributes {
            attributes = named_attributes(given)?;
        }
        if let Some(given) = self.successors {
            successors = Argument::extract(given)?;
        }
        let at = insertion_point::resolve_unchecked(py, self.ip)?;
        let created = context.with(|ctx| {
            if insertion_point::follows_terminator(ctx, at)? {
                return Ok(None);
            }
            let mut named = Few::new();
            for (name, value) in &attributes {
                named.push((&**name, *value));
            }
            for (name, sizes) in ["operandSegmentSizes", "resultSegmentSizes"]
                .into_iter()
                .zip(&segment_sizes)
            {
                if let Some(sizes) = sizes {
                    named.push((name, Attribute::i32_array(ctx, sizes)));
                }
            }
            let spec = OpSpec::new(self.name)
                .operands(operands)
                .attributes(&named)
                .successors(&successors)
                .regions(self.regions);
            let op = match results {
                Some(types) => ctx.create_op(spec.results(types), location, at)?,
                None if must_infer => {
                    let types = ctx.infer_result_types(spec, location)?;
                    ctx.create_op(spec.results(&types), location, at)?
                }
                None => ctx.create_op(spec, location, at)?,
            };
            ctx.pin(op).map(|()| Some(op))
        })?;
        let created = created.ok_or_else(insertion_point::after_terminator)?;
        Operation::of_handle(&context, Handle::of_pinned(&context, created))
    }
}

#[inline]
fn named_attributes(given: &Any<'_>) -> PyResult<Few<(PyBackedStr, Attribute)>> {
    let entry = |(name, value): (Any<'_>, Any<'_>)| {
        Ok((Argument::extract(&name)?, Argument::extract(&value)?))
    };
    match given.cast::<PyDict>() {
        Ok(dict) => dict.iter().map(entry).collect(),
        Err(_) => gil::each(given.cast::<PyMapping>()?.items()?.as_any(), |item| {
            entry(item.extract()?)
        }),
    }
}

#[pyfunction]
pub fn implements_inference(
    context: &crate::context::Ctx<'_>,
    name: &str,
    shapes: bool,
) -> PyResult<bool> {
    context.attempt(|ctx| {
        if shapes {
            ctx.infers_result_shapes(name)
        } else {
            ctx.infers_result_types(name)
        }
    })
}

/// The result types, or for each result its shape, element type and attribute.
#[pyfunction]
pub fn infer_results<'py>(
    name: &str,
    operands: &Any<'py>,
    attributes: &Any<'py>,
    regions: usize,
    loc: &Any<'py>,
    shapes: bool,
) -> PyResult<Any<'py>> {
    let (context, location) = defaults::location(loc.py(), Some(loc))?;
    let (operands, attributes) = (gil::each(operands, operand)?, named_attributes(attributes)?);
    let named: Few<_> = attributes
        .iter()
        .map(|(name, value)| (&**name, *value))
        .collect();
    let spec = OpSpec::new(name)
        .operands(&operands)
        .attributes(&named)
        .regions(regions);
    let inferred = context.with(|ctx| {
        if !shapes {
            return ctx.infer_result_types(spec, location).map(Part::from);
        }
        let all = ctx.infer_result_shapes(spec, location)?.into_iter();
        Ok(Part::List(
            all.map(|one| tuple!(one.shape, one.element, one.attribute))
                .collect(),
        ))
    })?;
    inferred.into_python(&context)
}
