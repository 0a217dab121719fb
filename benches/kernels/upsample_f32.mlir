// Repeats each pixel of an NHWC image twice along both of its sides.
!t = memref<?x?x?x?xf32>
func.func @kernel(%image: !t, %out: !t) {
  linalg.generic {
    indexing_maps = [affine_map<(n, y, x, c) -> (n, y floordiv 2, x floordiv 2, c)>, affine_map<(n, y, x, c) -> (n, y, x, c)>],
    iterator_types = ["parallel", "parallel", "parallel", "parallel"]
  } ins(%image : !t) outs(%out : !t) {
  ^bb0(%value: f32, %old: f32):
    linalg.yield %value : f32
  }
  return
}
