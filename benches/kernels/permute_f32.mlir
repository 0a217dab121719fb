// NHWC to NCHW.
!t = memref<?x?x?x?xf32>
func.func @kernel(%a: !t, %out: !t) {
  linalg.transpose ins(%a : !t) outs(%out : !t) permutation = [0, 3, 1, 2]
  return
}
