// x * (1 + erf(x / sqrt(2))) / 2
func.func @kernel(%x: memref<?xf32>, %out: memref<?xf32>) {
  %half = arith.constant 0.5 : f32
  %one = arith.constant 1.0 : f32
  %root_half = arith.constant 0.70710678 : f32
  linalg.map ins(%x : memref<?xf32>) outs(%out : memref<?xf32>) (%v: f32, %unused: f32) {
    %scaled = arith.mulf %v, %root_half : f32
    %erf = math.erf %scaled : f32
    %twice = arith.addf %erf, %one : f32
    %share = arith.mulf %twice, %half : f32
    %product = arith.mulf %v, %share : f32
    linalg.yield %product : f32
  }
  return
}
