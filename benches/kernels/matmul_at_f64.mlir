// out = a.T @ b
!a = memref<?x?xf64>
!b = memref<?x?xf64>
!out = memref<?x?xf64>
func.func @kernel(%a: !a, %b: !b, %out: !out) {
  %zero = arith.constant 0.0 : f64
  linalg.fill ins(%zero : f64) outs(%out : !out)
  linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : !a, !b) outs(%out : !out)
  return
}
