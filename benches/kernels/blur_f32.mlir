// One plane convolved with one filter.
!a = memref<?x?xf32>
!b = memref<?x?xf32>
!out = memref<?x?xf32>
func.func @kernel(%a: !a, %b: !b, %out: !out) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%out : !out)
  linalg.conv_2d
      ins(%a, %b : !a, !b) outs(%out : !out)
  return
}
