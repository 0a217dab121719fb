//! Malformed ops of the dialects for accelerators, which MLIR's verifiers and printers would crash on.

use crate::*;

const ARGUMENTS: &str =
    "%n: i32, %p: !llvm.ptr, %m: memref<4xf32>, %i: memref<4xindex, 3>, %v: vector<4xf64>";

fn function(body: &str) -> String {
    format!("func.func @f({ARGUMENTS}) {{ {body}\n return }}")
}

#[test]
fn ops_whose_parts_do_not_fit_are_refused() {
    let none = "[#acc.device_type<none>]";
    let sizes = |sizes| format!("operandSegmentSizes = array<i32: {sizes}>");
    let cases = [
        (format!(r#""acc.update"(%m) <{{{}}}> : (memref<4xf32>) -> ()"#, sizes("0, 0, 0, 1")), "data ops"),
        (format!(r#""acc.data"(%n) <{{{}}}> ({{}}) : (i32) -> ()"#, sizes("0, 1, 0, 0")), "asyncOperandsDeviceType"),
        (format!(r#""acc.data"() <{{waitOperandsDeviceType = {none}}}> ({{}}) : () -> ()"#), "waitOperandsSegments"),
        (format!(r#""acc.routine"() <{{sym_name = "r", func_name = @f, gangDimDeviceType = {none}}}> : () -> ()"#), "'gangDim'"),
        (format!(r#""omp.taskgroup"(%n) <{{{}}}> ({{}}) : (i32) -> ()"#, sizes("1, 0, 0")), "an allocator"),
        (r#""omp.taskwait"(%p) : (!llvm.ptr) -> ()"#.into(), "depend_kinds"),
        (r#""omp.canonical_loop"(%n) ({}) : (i32) -> ()"#.into(), "induction variable"),
        (r#""omp.declare_mapper"() <{sym_name = "a", type = i32}> ({}) : () -> ()"#.into(), "needs a body"),
        (r#""amdgpu.transpose_load"(%i) : (memref<4xindex, 3>) -> vector<4xindex>"#.into(), "fixed width"),
        (r#""nvgpu.mma.sync"(%v, %v, %v) <{mmaShape = [1]}> : (vector<4xf64>, vector<4xf64>, vector<4xf64>) -> vector<4xf64>"#.into(), "three sizes"),
        (r#""nvgpu.warpgroup.mma.init.accumulator"() : () -> !nvgpu.warpgroup.accumulator<fragmented = vector<f32>>"#.into(), "matrices"),
        (r#""spirv.SpecConstantComposite"() <{type = !spirv.struct<(i32)>, sym_name = "a", constituents = [@g]}> : () -> ()"#.into(), "each name"),
        (r#""spirv.EXT.ConstantCompositeReplicate"() <{value = []}> : () -> vector<4xf32>"#.into(), "has a type"),
        (r#""xegpu.create_mem_desc"(%m) : (memref<4xf32>) -> !xegpu.mem_desc<4xf32>"#.into(), "shared memory"),
        (r#""xegpu.dpas"(%v, %v) : (vector<4xf64>, vector<4xf64>) -> vector<4xf64>"#.into(), "32 bits"),
        (r#"%d = "t.v"() : () -> !xegpu.tensor_desc<8xf32>
            "xegpu.load_nd"(%d) <{transpose = array<i64>}> : (!xegpu.tensor_desc<8xf32>) -> vector<8xf32>"#.into(), "'transpose'"),
        (r#""t.v"() : () -> !xegpu.tensor_desc<16xindex>"#.into(), "fixed width"),
        (r#""t.v"() {a = #xegpu.layout<inst_data = [8, 0]>} : () -> ()"#.into(), "'inst_data'"),
        (r#""t.v"() {a = #xegpu.mem_layout<stride = 3>} : () -> ()"#.into(), "'stride'"),
    ];
    for (op, words) in cases {
        assert_refused(
            context().parse_module(function(&op)),
            ErrorKind::Parse,
            words,
        );
    }
}

#[test]
fn ops_with_all_their_clauses_are_accepted() {
    let (ctx, module) = parsed(&function(
        r#"%d = acc.copyin varPtr(%m : memref<4xf32>) -> memref<4xf32>
        acc.parallel async(%n : i32) dataOperands(%d : memref<4xf32>) num_gangs({%n : i32, %n : i32})
            wait({devnum: %n : i32, %n : i32} [#acc.device_type<nvidia>]) {
          acc.loop gang({num=%n : i32}) tile({%n : i32}) control(%k : i32) = (%n : i32) to (%n : i32) step (%n : i32) {
            acc.yield
          } attributes {independent = [#acc.device_type<none>]}
          acc.yield
        }
        acc.kernels async wait { acc.terminator }
        acc.wait(%n : i32)
        omp.task allocate(%p : !llvm.ptr -> %p : !llvm.ptr) depend(taskdependin -> %p : !llvm.ptr) { omp.terminator }
        %t = "t.v"() : () -> !xegpu.tensor_desc<8x16xf32, #xegpu.layout<lane_layout = [1, 16], lane_data = [1, 1], order = [1, 0]>>"#,
    ));
    let printed = text(&ctx, module);
    let (again, module) = parsed(&printed);
    assert_eq!(text(&again, module), printed);
}
