// out[i, j] = min over k of a[i, k] + b[k, j]: one step of all-pairs shortest paths.
#maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>]
!mat = memref<?x?xf32>
func.func @kernel(%a: !mat, %b: !mat, %out: !mat) {
  %infinity = arith.constant 0x7F800000 : f32
  linalg.fill ins(%infinity : f32) outs(%out : !mat)
  linalg.generic {indexing_maps = #maps, iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : !mat, !mat) outs(%out : !mat) {
  ^bb0(%x: f32, %y: f32, %best: f32):
    %length = arith.addf %x, %y : f32
    %shorter = arith.minimumf %best, %length : f32
    linalg.yield %shorter : f32
  }
  return
}
