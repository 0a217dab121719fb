//! Types, attributes, locations and affine objects: one native class, whose subclasses are Python.
//!
//! Python builds them with [`make::make`], and reads them with `Uniqued._parts`.

pub mod classes;
mod common;
mod dense;
mod kinds;
mod make;
mod methods;
mod parts;
mod resource;

use pyo3::prelude::*;

pub use classes::{PyTypeId, wrap};
pub(crate) use parts::tuple;
pub use parts::{Part, of_contraction};

use crate::context::entity::Uniqued;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    use {classes::*, dense::*};
    common::register(module)?;
    crate::export!(module: Uniqued, UniquedBuffer, PyTypeId;
        make::make, resource::dense_resource, bind_class, is_of_kind, set_type_caster,
        methods::binary_expr, methods::shape_of, methods::element_type_of, methods::integer_of, methods::text_of,
        dense_elements, dense_of_plain_array)
}
