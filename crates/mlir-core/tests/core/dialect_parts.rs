//! Reading the types and attributes of particular dialects.

use crate::{context, parsed};
use mlir_core::{Attribute, Quantization, Type};

#[test]
fn a_quantized_type_has_parts() {
    let ctx = context();
    let ty = Type::parse(&ctx, "!quant.uniform<u8<1:9>:f32:1, {2.0:3, 0.5}>").unwrap();
    let parts = ty.quantized_parts(&ctx).unwrap();
    assert_eq!((parts.signed, parts.range), (false, (1, 9)));
    assert_eq!(parts.expressed, Some(Type::f32(&ctx)));
    assert_eq!(
        parts.scheme,
        Quantization::PerAxis(1, vec![(2.0, 3), (0.5, 0)])
    );
    assert!(Type::f32(&ctx).quantized_parts(&ctx).is_err());
}

#[test]
fn an_encoding_and_a_gpu_object_have_parts() {
    let ctx = context();
    let text = "#sparse_tensor.encoding<{map = (i) -> (i : compressed), crdWidth = 8}>";
    let encoding = Attribute::parse(&ctx, text).unwrap();
    let parts = encoding.sparse_encoding_parts(&ctx).unwrap();
    assert_eq!((parts.levels, parts.coordinate_width), (vec![1 << 18], 8));
    let object = Attribute::parse(&ctx, r#"#gpu.object<#nvvm.target, bin = "\00a">"#).unwrap();
    let parts = object.gpu_object_parts(&ctx).unwrap();
    assert_eq!(
        (parts.format, parts.object, parts.kernels),
        (3, &b"\0a"[..], None)
    );
    assert!(
        object.sparse_encoding_parts(&ctx).is_err() && encoding.gpu_object_parts(&ctx).is_err()
    );
}

#[test]
fn a_solver_is_exported() {
    let (ctx, module) = parsed("smt.solver() : () -> () { %t = smt.constant true smt.assert %t }");
    let script = ctx.op(module).unwrap().to_smtlib(false, false).unwrap();
    assert!(script.contains("(assert true)"), "{script}");
}

#[test]
fn a_gather_base_of_elements_without_a_width_is_refused() {
    let ctx = context();
    Type::parse(&ctx, "!amdgpu.tdm_gather_base<f32, i32>").unwrap();
    for text in [
        "!amdgpu.tdm_gather_base<index, i32>",
        "!amdgpu<tdm_gather_base<none, i32>>",
    ] {
        let error = Type::parse(&ctx, text).unwrap_err();
        assert!(error.to_string().contains("fixed width"), "{error}");
    }
}
