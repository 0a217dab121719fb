// out = a.sum(axis=0)
func.func @kernel(%a: memref<?x?xf32>, %out: memref<?xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%out : memref<?xf32>)
  linalg.reduce { arith.addf } ins(%a : memref<?x?xf32>) outs(%out : memref<?xf32>) dimensions = [0]
  return
}
