//! The kinds of type and attribute that have a Python class, by name.

use std::ffi::c_void;
use std::sync::{LazyLock, Mutex, PoisonError};

use hashbrown::HashMap;
use mlir_core::{Attribute, Context, Type, TypeId, sys};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::context::entity::Entity;
use crate::context::plain_error;

type IdOf = unsafe extern "C" fn() -> sys::MlirTypeID;

/// Tells apart kinds that share an id, or gathers kinds that do not.
#[derive(Clone, Copy)]
pub enum Test {
    Type(unsafe extern "C" fn(sys::MlirType) -> bool),
    Attribute(unsafe extern "C" fn(sys::MlirAttribute) -> bool),
}

impl Test {
    /// # Safety
    /// `pointer` must be that of `entity`, whose context must be alive.
    pub unsafe fn passes(self, entity: Entity, ptr: *const c_void) -> bool {
        // SAFETY: the caller's promise. A test reads only what never changes, so it needs no turn.
        unsafe {
            match (self, entity) {
                (Self::Type(test), Entity::Type(_)) => test(sys::MlirType { ptr }),
                (Self::Attribute(test), Entity::Attribute(_)) => test(sys::MlirAttribute { ptr }),
                _ => false,
            }
        }
    }
}

/// The id and the test of the kind that Python calls `name`. An attribute's name starts with `#`.
pub fn kind(name: &str) -> PyResult<(Option<TypeId>, Option<Test>)> {
    use sys::*;
    let whole = |id: IdOf| (Some(id), None);
    let part_of = |id: IdOf, test| (Some(id), Some(Test::Attribute(test)));
    let (id, test) = match name {
        "float" => (None, Some(Test::Type(mlirTypeIsAFloat))),
        "shaped" => (None, Some(Test::Type(mlirTypeIsAShaped))),
        "builtin.integer" => whole(mlirIntegerTypeGetTypeID),
        "builtin.index" => whole(mlirIndexTypeGetTypeID),
        "builtin.none" => whole(mlirNoneTypeGetTypeID),
        "builtin.bf16" => whole(mlirBFloat16TypeGetTypeID),
        "builtin.f16" => whole(mlirFloat16TypeGetTypeID),
        "builtin.f32" => whole(mlirFloat32TypeGetTypeID),
        "builtin.f64" => whole(mlirFloat64TypeGetTypeID),
        "builtin.tf32" => whole(mlirFloatTF32TypeGetTypeID),
        "builtin.f4E2M1FN" => whole(mlirFloat4E2M1FNTypeGetTypeID),
        "builtin.f6E2M3FN" => whole(mlirFloat6E2M3FNTypeGetTypeID),
        "builtin.f6E3M2FN" => whole(mlirFloat6E3M2FNTypeGetTypeID),
        "builtin.f8E3M4" => whole(mlirFloat8E3M4TypeGetTypeID),
        "builtin.f8E4M3" => whole(mlirFloat8E4M3TypeGetTypeID),
        "builtin.f8E4M3B11FNUZ" => whole(mlirFloat8E4M3B11FNUZTypeGetTypeID),
        "builtin.f8E4M3FN" => whole(mlirFloat8E4M3FNTypeGetTypeID),
        "builtin.f8E4M3FNUZ" => whole(mlirFloat8E4M3FNUZTypeGetTypeID),
        "builtin.f8E5M2" => whole(mlirFloat8E5M2TypeGetTypeID),
        "builtin.f8E5M2FNUZ" => whole(mlirFloat8E5M2FNUZTypeGetTypeID),
        "builtin.f8E8M0FNU" => whole(mlirFloat8E8M0FNUTypeGetTypeID),
        "builtin.complex" => whole(mlirComplexTypeGetTypeID),
        "builtin.tuple" => whole(mlirTupleTypeGetTypeID),
        "builtin.function" => whole(mlirFunctionTypeGetTypeID),
        "builtin.opaque" => whole(mlirOpaqueTypeGetTypeID),
        "builtin.vector" => whole(mlirVectorTypeGetTypeID),
        "builtin.tensor" => whole(mlirRankedTensorTypeGetTypeID),
        "builtin.unranked_tensor" => whole(mlirUnrankedTensorTypeGetTypeID),
        "builtin.memref" => whole(mlirMemRefTypeGetTypeID),
        "builtin.unranked_memref" => whole(mlirUnrankedMemRefTypeGetTypeID),
        "llvm.ptr" => whole(mlirLLVMPointerTypeGetTypeID),
        "llvm.struct" => whole(mlirLLVMStructTypeGetTypeID),
        "pdl.attribute" => whole(mlirPDLAttributeTypeGetTypeID),
        "pdl.operation" => whole(mlirPDLOperationTypeGetTypeID),
        "pdl.range" => whole(mlirPDLRangeTypeGetTypeID),
        "pdl.type" => whole(mlirPDLTypeTypeGetTypeID),
        "pdl.value" => whole(mlirPDLValueTypeGetTypeID),
        "transform.any_op" => whole(mlirTransformAnyOpTypeGetTypeID),
        "transform.any_param" => whole(mlirTransformAnyParamTypeGetTypeID),
        "transform.any_value" => whole(mlirTransformAnyValueTypeGetTypeID),
        "transform.op" => whole(mlirTransformOperationTypeGetTypeID),
        "transform.param" => whole(mlirTransformParamTypeGetTypeID),
        "quantized" => (None, Some(Test::Type(mlirTypeIsAQuantizedType))),
        "quant.any" => whole(mlirAnyQuantizedTypeGetTypeID),
        "quant.uniform" => whole(mlirUniformQuantizedTypeGetTypeID),
        "quant.uniform_per_axis" => whole(mlirUniformQuantizedPerAxisTypeGetTypeID),
        "quant.uniform_sub_channel" => whole(mlirUniformQuantizedSubChannelTypeGetTypeID),
        "quant.calibrated" => whole(mlirCalibratedQuantizedTypeGetTypeID),
        "amdgpu.tdm_base" => whole(mlirAMDGPUTDMBaseTypeGetTypeID),
        "amdgpu.tdm_descriptor" => whole(mlirAMDGPUTDMDescriptorTypeGetTypeID),
        "amdgpu.tdm_gather_base" => whole(mlirAMDGPUTDMGatherBaseTypeGetTypeID),
        "gpu.async_token" => return like("!gpu.async.token"),
        "nvgpu.tensormap.descriptor" => {
            return like(
                "!nvgpu.tensormap.descriptor<tensor = memref<1xf32>, swizzle = none, l2promo = none, oob = zero, interleave = none>",
            );
        }
        "smt.bool" => return like("!smt.bool"),
        "smt.bv" => return like("!smt.bv<1>"),
        "smt.int" => return like("!smt.int"),
        "#gpu.object" => return like(r#"#gpu.object<#nvvm.target, "">"#),
        "#sparse_tensor.encoding" => {
            return like("#sparse_tensor.encoding<{map = (i) -> (i : dense)}>");
        }
        "#builtin.unit" => whole(mlirUnitAttrGetTypeID),
        "#builtin.integer" => whole(mlirIntegerAttrGetTypeID),
        "#bool" => part_of(mlirIntegerAttrGetTypeID, mlirAttributeIsABool),
        "#builtin.float" => whole(mlirFloatAttrGetTypeID),
        "#builtin.string" => whole(mlirStringAttrGetTypeID),
        "#builtin.type" => whole(mlirTypeAttrGetTypeID),
        "#builtin.symbol_ref" => whole(mlirSymbolRefAttrGetTypeID),
        "#flat_symbol_ref" => part_of(mlirSymbolRefAttrGetTypeID, mlirAttributeIsAFlatSymbolRef),
        "#builtin.array" => whole(mlirArrayAttrGetTypeID),
        "#builtin.dictionary" => whole(mlirDictionaryAttrGetTypeID),
        "#builtin.affine_map" => whole(mlirAffineMapAttrGetTypeID),
        "#builtin.integer_set" => whole(mlirIntegerSetAttrGetTypeID),
        "#builtin.strided_layout" => whole(mlirStridedLayoutAttrGetTypeID),
        "#builtin.opaque" => whole(mlirOpaqueAttrGetTypeID),
        "#bool_array" => part_of(mlirDenseArrayAttrGetTypeID, mlirAttributeIsADenseBoolArray),
        "#i8_array" => part_of(mlirDenseArrayAttrGetTypeID, mlirAttributeIsADenseI8Array),
        "#i16_array" => part_of(mlirDenseArrayAttrGetTypeID, mlirAttributeIsADenseI16Array),
        "#i32_array" => part_of(mlirDenseArrayAttrGetTypeID, mlirAttributeIsADenseI32Array),
        "#i64_array" => part_of(mlirDenseArrayAttrGetTypeID, mlirAttributeIsADenseI64Array),
        "#f32_array" => part_of(mlirDenseArrayAttrGetTypeID, mlirAttributeIsADenseF32Array),
        "#f64_array" => part_of(mlirDenseArrayAttrGetTypeID, mlirAttributeIsADenseF64Array),
        "#dense" => part_of(
            mlirDenseIntOrFPElementsAttrGetTypeID,
            mlirAttributeIsADenseElements,
        ),
        "#dense_int" => part_of(
            mlirDenseIntOrFPElementsAttrGetTypeID,
            mlirAttributeIsADenseIntElements,
        ),
        "#dense_fp" => part_of(
            mlirDenseIntOrFPElementsAttrGetTypeID,
            mlirAttributeIsADenseFPElements,
        ),
        "#builtin.dense_resource_elements" => (
            None,
            Some(Test::Attribute(mlirAttributeIsADenseResourceElements)),
        ),
        _ => {
            return Err(PyValueError::new_err(format!(
                "there is no kind of type or attribute '{name}'"
            )));
        }
    };
    // SAFETY: these functions take nothing, and give a constant.
    Ok((id.map(|id| TypeId::from_raw(unsafe { id() })), test))
}

/// The kind of an example, for one whose id the C API does not give.
fn like(example: &'static str) -> PyResult<(Option<TypeId>, Option<Test>)> {
    static KNOWN: LazyLock<Mutex<HashMap<&str, TypeId>>> = LazyLock::new(Mutex::default);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if !known.contains_key(example) {
        let ctx = Context::new();
        let id = match example.starts_with('#') {
            true => Attribute::parse(&ctx, example).and_then(|parsed| parsed.type_id(&ctx)),
            false => Type::parse(&ctx, example).and_then(|parsed| parsed.type_id(&ctx)),
        };
        known.insert(example, id.map_err(|error| plain_error(&error))?);
    }
    Ok((known.get(example).copied(), None))
}
