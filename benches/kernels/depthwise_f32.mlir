// Each channel of an NHWC image convolved with its own filter.
!a = memref<?x?x?x?xf32>
!b = memref<?x?x?xf32>
!out = memref<?x?x?x?xf32>
func.func @kernel(%a: !a, %b: !b, %out: !out) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%out : !out)
  linalg.depthwise_conv_2d_nhwc_hwc {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>}
      ins(%a, %b : !a, !b) outs(%out : !out)
  return
}
