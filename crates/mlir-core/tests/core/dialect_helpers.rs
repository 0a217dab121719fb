//! LLVM's struct types, and the roles of a linalg op's loops.

use crate::{context, find, parsed};
use mlir_core::{AffineMap, ContractionLoops, ErrorKind, Type};

#[test]
fn a_named_struct_gets_one_body_and_cannot_hold_itself() {
    let ctx = context();
    let (node, f32) = (
        Type::llvm_named_struct(&ctx, "node").unwrap(),
        Type::f32(&ctx),
    );
    assert_eq!(node.llvm_struct_parts(&ctx).unwrap().fields, None);
    let around = Type::llvm_struct(&ctx, &[node], false).unwrap();
    for fields in [node, around, Type::parse(&ctx, "!llvm.void").unwrap()] {
        let refused = node.set_llvm_struct_body(&ctx, &[fields], false);
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
    node.set_llvm_struct_body(&ctx, &[f32], true).unwrap();
    assert!(node.set_llvm_struct_body(&ctx, &[f32, f32], true).is_err());
    assert_eq!(
        node.to_text(&ctx).unwrap(),
        r#"!llvm.struct<"node", packed (f32)>"#
    );

    let fresh = Type::llvm_fresh_struct(&ctx, "node", &[], false).unwrap();
    assert_ne!(fresh.llvm_struct_parts(&ctx).unwrap().name.unwrap(), "node");
    assert!(around.set_llvm_struct_body(&ctx, &[f32], false).is_err());
    assert!(f32.llvm_struct_parts(&ctx).is_err());
}

#[test]
fn loops_are_told_apart_only_in_ops_that_verify() {
    let (mut ctx, module) = parsed(
        "func.func @f(%a: memref<2x2xf32>, %image: memref<4xf32>, %window: memref<2xf32>, %out: memref<3xf32>) {
          linalg.matmul ins(%a, %a : memref<2x2xf32>, memref<2x2xf32>) outs(%a : memref<2x2xf32>)
          linalg.conv_1d ins(%image, %window : memref<4xf32>, memref<2xf32>) outs(%out : memref<3xf32>)
          return
        }",
    );
    let [matmul, conv, other] =
        ["linalg.matmul", "linalg.conv_1d", "linalg.yield"].map(|name| find(&ctx, module, name));
    let loops = ctx
        .op(matmul)
        .unwrap()
        .contraction_loops()
        .unwrap()
        .unwrap();
    assert_eq!((loops.m, loops.n, loops.k), (vec![0], vec![1], vec![2]));
    let loops = ctx.op(conv).unwrap().convolution_loops().unwrap().unwrap();
    assert_eq!((loops.output_image, loops.filter_loop), (vec![0], vec![1]));
    assert!(!ctx.op(conv).unwrap().is_linalg_contraction().unwrap());
    assert_eq!(ctx.op(other).unwrap().contraction_loops().unwrap(), None);

    let maps = [2, 2, 3].map(|dims| AffineMap::identity(&ctx, dims).unwrap());
    assert!(ContractionLoops::of_maps(&ctx, &maps).is_err());
    ctx.set_operands(matmul, &[]).unwrap();
    let refused = ctx.op(matmul).unwrap().contraction_loops();
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Verification);
}
