// max(x @ weights + bias, 0), on tensors.
!mat = tensor<?x?xf32>
func.func @kernel(%x: !mat, %weights: !mat, %bias: tensor<?xf32>) -> !mat {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : !mat
  %cols = tensor.dim %weights, %c1 : !mat
  %empty = tensor.empty(%rows, %cols) : !mat
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !mat) -> !mat
  %product = linalg.matmul ins(%x, %weights : !mat, !mat) outs(%zeros : !mat) -> !mat
  %biases = linalg.broadcast ins(%bias : tensor<?xf32>) outs(%empty : !mat) dimensions = [0]
  %sum = linalg.add ins(%product, %biases : !mat, !mat) outs(%empty : !mat) -> !mat
  %out = linalg.max ins(%sum, %zeros : !mat, !mat) outs(%empty : !mat) -> !mat
  return %out : !mat
}
