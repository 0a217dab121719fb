//! Transform ops and passes, on the edge values that they do not check themselves.

use crate::*;
use mlir_core::PassManager;

const PAYLOAD: &str =
    "func.func @f(%a: tensor<8xf32>, %none: tensor<0xf32>) -> (tensor<8xf32>, tensor<0xf32>) {
  %r = linalg.square ins(%a : tensor<8xf32>) outs(%a : tensor<8xf32>) -> tensor<8xf32>
  %s = linalg.exp ins(%none : tensor<0xf32>) outs(%none : tensor<0xf32>) -> tensor<0xf32>
  return %r, %s : tensor<8xf32>, tensor<0xf32>
}";

/// Runs `step`, in which `%op` is the payload's op of this name, and `%zero` a parameter.
fn apply(target: &str, step: &str) -> Result<()> {
    let (mut ctx, module) = parsed(&format!(
        r#"!h = !transform.any_op  !p = !transform.param<i64>
        module attributes {{transform.with_named_sequence}} {{
          {PAYLOAD}
          transform.named_sequence @__transform_main(%root: !h) {{
            %op = transform.structured.match ops{{["{target}"]}} in %root : (!h) -> !h
            %zero = transform.param.constant 0 : i64 -> !p
            transform.{step}
            transform.yield
          }}
        }}"#
    ));
    PassManager::parse("builtin.module(transform-interpreter)")?.run(&mut ctx, module)
}

#[test]
fn sizes_and_dimensions_that_do_not_fit_are_errors() {
    apply(
        "linalg.square",
        "structured.split %op after 3 {dimension = 0} : !h",
    )
    .unwrap();
    apply(
        "linalg.square",
        "structured.tile_using_for %op tile_sizes [0] : (!h) -> !h",
    )
    .unwrap();
    for (step, words) in [
        (
            "structured.split %op after 0 {dimension = 0} : !h",
            "at least 1, not 0",
        ),
        (
            "structured.split %op after %zero {dimension = 0} : !h, !p",
            "a parameter",
        ),
        (
            "structured.tile_using_for %op tile_sizes [-2] : (!h) -> (!h, !h)",
            "not -2",
        ),
        (
            "structured.tile_using_for %op tile_sizes [2] interchange = [1, 0] : (!h) -> (!h, !h)",
            "dimension 1",
        ),
        (
            "structured.tile_using_forall %op tile_sizes [0] : (!h) -> (!h, !h)",
            "other than 0",
        ),
        (
            "structured.tile_using_forall %op tile_sizes [%zero, 4] : (!h, !p) -> (!h, !h)",
            "other than 0",
        ),
        (
            "structured.multitile_sizes %op {dimension = -1, target_size = 2} : (!h) -> !p",
            "dimension -1",
        ),
        (
            "get_producer_of_operand %op[-1] : (!h) -> !h",
            "operand_number",
        ),
    ] {
        assert_refused(apply("linalg.square", step), ErrorKind::Pass, words);
    }
}

#[test]
fn targets_that_do_not_fit_are_errors() {
    let outline = r#"loop.outline %op {func_name = "g"} : (!h) -> (!h, !h)"#;
    for (target, step, words) in [
        (
            "linalg.exp",
            "structured.split %op after 2 {dimension = 0} : !h",
            "size 0",
        ),
        (
            "linalg.exp",
            "structured.rewrite_in_destination_passing_style %op : (!h) -> !h",
            "tensor.pad",
        ),
        (
            "func.return",
            "bufferization.buffer_loop_hoisting %op : !h",
            "regions",
        ),
        ("func.func", outline, "inside a function"),
        ("builtin.module", outline, "replace the root"),
        (
            "builtin.module",
            "structured.replace %op { builtin.module {} } : (!h) -> !h",
            "replace the root",
        ),
    ] {
        assert_refused(apply(target, step), ErrorKind::Pass, words);
    }
}

#[test]
fn a_copy_of_a_sparse_tensor_keeps_its_source_when_its_levels_are_permuted() {
    for shape in ["?x?", "4x2"] {
        let (mut ctx, module) = parsed(&format!(
            "!t = tensor<{shape}xf64, #sparse_tensor.encoding<{{map = (i, j) -> (j : dense, i : compressed)}}>>
            func.func @f(%a: !t) -> !t {{
              %copy = bufferization.alloc_tensor() copy(%a) : !t
              return %copy : !t
            }}"
        ));
        let mut passes = PassManager::parse("builtin.module(sparse-reinterpret-map)").unwrap();
        passes.run(&mut ctx, module).unwrap();
        assert!(
            text(&ctx, module).contains("copy(%0)"),
            "{}",
            text(&ctx, module)
        );
    }
}
