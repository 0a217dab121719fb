// out = a @ b, for each matrix of a batch
!a = memref<?x?x?xf32>
!b = memref<?x?x?xf32>
!out = memref<?x?x?xf32>
func.func @kernel(%a: !a, %b: !b, %out: !out) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%out : !out)
  linalg.batch_matmul
      ins(%a, %b : !a, !b) outs(%out : !out)
  return
}
