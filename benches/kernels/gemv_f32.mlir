// out = a @ b, where b is a vector
!a = memref<?x?xf32>
!b = memref<?xf32>
!out = memref<?xf32>
func.func @kernel(%a: !a, %b: !b, %out: !out) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%out : !out)
  linalg.matvec
      ins(%a, %b : !a, !b) outs(%out : !out)
  return
}
