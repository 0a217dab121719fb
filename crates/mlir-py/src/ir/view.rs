//! `OpView`: the base of the class that a dialect's module has for each op.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple, PyType};

use super::create::{Layout, Request};
use super::objects::{OpView, Operation, OperationBase};
use crate::calls::Any;
use crate::gil;

#[pymethods]
impl OpView {
    #[classattr]
    const _ODS_REGIONS: (usize, bool) = (0, true);
    #[classattr]
    const _ODS_OPERAND_SEGMENTS: Option<bool> = None;
    #[classattr]
    const _ODS_RESULT_SEGMENTS: Option<bool> = None;

    #[new]
    #[pyo3(signature = (*_args, **_kwargs), text_signature = "(*args, **kwargs)")]
    fn new(
        _args: &Bound<'_, PyTuple>,
        _kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyClassInitializer<Self> {
        PyClassInitializer::from(OperationBase::default()).add_subclass(Self)
    }

    /// Views an operation, or creates one of that name. This is also `__init__`.
    #[pyo3(signature = (name = None, opRegionSpec = (0, true), operandSegmentSpecObj = None, resultSegmentSpecObj = None, results = None, operands = None, attributes = None, successors = None, regions = None, loc = None, ip = None, *, operation = None))]
    #[expect(
        non_snake_case,
        clippy::too_many_arguments,
        reason = "upstream's signature"
    )]
    fn _initialize<'py>(
        slf: &Bound<'py, Self>,
        name: Option<&Any<'py>>,
        opRegionSpec: (usize, bool),
        operandSegmentSpecObj: Option<&Any<'py>>,
        resultSegmentSpecObj: Option<&Any<'py>>,
        results: Option<&Any<'py>>,
        operands: Option<&Any<'py>>,
        attributes: Option<&Any<'py>>,
        successors: Option<&Any<'py>>,
        regions: Option<usize>,
        loc: Option<&Any<'py>>,
        ip: Option<&Any<'py>>,
        operation: Option<&Any<'py>>,
    ) -> PyResult<()> {
        let none = slf.py().None().into_bound(slf.py());
        let first = name.or(operation).unwrap_or(&none);
        let Ok(name) = first.cast::<pyo3::types::PyString>() else {
            let viewed = first
                .cast::<OperationBase>()
                .map_err(|_| gil::wrong_type("an Operation or an op's name", first))?;
            return Self::attach(slf, OperationBase::operation(viewed)?);
        };
        let layout = Layout {
            regions: opRegionSpec,
            operands: operandSegmentSpecObj,
            results: resultSegmentSpecObj,
        };
        let regions = regions.unwrap_or(opRegionSpec.0);
        let request = Request {
            name: name.to_str()?,
            results,
            operands,
            attributes,
            successors,
            regions,
            loc,
            ip,
        };
        Self::attach(
            slf,
            request.create_laid_out(slf.py(), &layout)?.into_super(),
        )
    }

    /// Creates an op of this class from its parts, grouping operands and results as TableGen does.
    #[classmethod]
    #[pyo3(signature = (results = None, operands = None, attributes = None, successors = None, regions = None, loc = None, ip = None))]
    #[expect(clippy::too_many_arguments, reason = "upstream's signature")]
    fn build_generic<'py>(
        cls: &Bound<'py, PyType>,
        results: Option<&Any<'py>>,
        operands: Option<&Any<'py>>,
        attributes: Option<&Any<'py>>,
        successors: Option<&Any<'py>>,
        regions: Option<usize>,
        loc: Option<&Any<'py>>,
        ip: Option<&Any<'py>>,
    ) -> PyResult<Bound<'py, Operation>> {
        let name: pyo3::pybacked::PyBackedStr = cls.getattr("OPERATION_NAME")?.extract()?;
        let segments = |name| {
            cls.getattr(name)
                .map(|spec| Some(spec).filter(|spec| !spec.is_none()))
        };
        let (operand_segments, result_segments) = (
            segments("_ODS_OPERAND_SEGMENTS")?,
            segments("_ODS_RESULT_SEGMENTS")?,
        );
        let layout = Layout {
            regions: cls.getattr("_ODS_REGIONS")?.extract()?,
            operands: operand_segments.as_ref(),
            results: result_segments.as_ref(),
        };
        let regions = regions.unwrap_or(layout.regions.0);
        Request {
            name: &name,
            results,
            operands,
            attributes,
            successors,
            regions,
            loc,
            ip,
        }
        .create_laid_out(cls.py(), &layout)
    }

    /// Parses one op, which must be of this class.
    #[classmethod]
    #[pyo3(signature = (source, *, source_name = "", context = None))]
    fn parse<'py>(
        cls: &Bound<'py, PyType>,
        source: &Any<'py>,
        source_name: &str,
        context: Option<&Any<'py>>,
    ) -> PyResult<Any<'py>> {
        gil::require_subclass::<Self>(cls)?;
        let parsed = Operation::parse(source, source_name, context)?;
        let operation = OperationBase::operation(parsed.cast()?)?;
        let (wanted, found) = (cls.getattr("OPERATION_NAME")?, operation.getattr("name")?);
        if found.ne(&wanted)? {
            let message = format!("Expected a '{wanted}' op, got: '{found}'");
            let no_diagnostics = PyTuple::empty(cls.py());
            let error = operation
                .getattr("context")?
                .call_method1("_failure", (message, no_diagnostics))?;
            return Err(PyErr::from_value(error));
        }
        Self::of_class(cls, operation)
    }
}
