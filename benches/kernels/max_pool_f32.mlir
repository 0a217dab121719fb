// The maximum of each 3x3 window of an NHWC image, at every second position.
!t = memref<?x?x?x?xf32>
func.func @kernel(%image: !t, %out: !t) {
  %lowest = arith.constant 0xFF800000 : f32
  %window = memref.alloca() : memref<3x3xf32>
  linalg.fill ins(%lowest : f32) outs(%out : !t)
  linalg.pooling_nhwc_max {dilations = dense<1> : tensor<2xi64>, strides = dense<2> : tensor<2xi64>}
      ins(%image, %window : !t, memref<3x3xf32>) outs(%out : !t)
  return
}
