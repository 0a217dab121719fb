// c += a * b
func.func @matmul(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
  linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  return
}

// The squares of x, and how many there are.
func.func @squares(%x: tensor<?xf64>) -> (tensor<?xf64>, index) {
  %c0 = arith.constant 0 : index
  %count = tensor.dim %x, %c0 : tensor<?xf64>
  %squares = arith.mulf %x, %x : tensor<?xf64>
  return %squares, %count : tensor<?xf64>, index
}

func.func @element(%x: tensor<?xf64>, %i: index) -> f64 {
  %element = tensor.extract %x[%i] : tensor<?xf64>
  return %element : f64
}
