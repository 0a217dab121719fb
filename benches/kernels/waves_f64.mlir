// sin(a) * log(b) + cos(a) * b ** a
!vec = memref<?xf64>
func.func @kernel(%a: !vec, %b: !vec, %out: !vec) {
  linalg.map ins(%a, %b : !vec, !vec) outs(%out : !vec) (%x: f64, %y: f64, %unused: f64) {
    %sin = math.sin %x : f64
    %cos = math.cos %x : f64
    %log = math.log %y : f64
    %pow = math.powf %y, %x : f64
    %left = arith.mulf %sin, %log : f64
    %right = arith.mulf %cos, %pow : f64
    %sum = arith.addf %left, %right : f64
    linalg.yield %sum : f64
  }
  return
}
