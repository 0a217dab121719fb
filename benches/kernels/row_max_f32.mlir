// out = a.max(axis=1)
func.func @kernel(%a: memref<?x?xf32>, %out: memref<?xf32>) {
  %lowest = arith.constant 0xFF800000 : f32
  linalg.fill ins(%lowest : f32) outs(%out : memref<?xf32>)
  linalg.reduce { arith.maximumf } ins(%a : memref<?x?xf32>) outs(%out : memref<?xf32>) dimensions = [1]
  return
}
