// The steps, up to 200, before z * z + c leaves the circle of radius two.
func.func @kernel(%re: memref<?xf64>, %im: memref<?xf64>, %out: memref<?x?xi32>) {
  %c0 = arith.constant 0 : index
  %none = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %limit = arith.constant 200 : i32
  %zero = arith.constant 0.0 : f64
  %four = arith.constant 4.0 : f64
  %rows = memref.dim %im, %c0 : memref<?xf64>
  %cols = memref.dim %re, %c0 : memref<?xf64>
  scf.forall (%i, %j) in (%rows, %cols) {
    %cx = memref.load %re[%j] : memref<?xf64>
    %cy = memref.load %im[%i] : memref<?xf64>
    %last:3 = scf.while (%x = %zero, %y = %zero, %steps = %none) : (f64, f64, i32) -> (f64, f64, i32) {
      %xx = arith.mulf %x, %x : f64
      %yy = arith.mulf %y, %y : f64
      %size = arith.addf %xx, %yy : f64
      %inside = arith.cmpf ole, %size, %four : f64
      %early = arith.cmpi slt, %steps, %limit : i32
      %more = arith.andi %inside, %early : i1
      scf.condition(%more) %x, %y, %steps : f64, f64, i32
    } do {
    ^bb0(%x: f64, %y: f64, %steps: i32):
      %sum = arith.addf %x, %y : f64
      %difference = arith.subf %x, %y : f64
      %twice = arith.addf %x, %x : f64
      %next_x = math.fma %sum, %difference, %cx : f64
      %next_y = math.fma %twice, %y, %cy : f64
      %count = arith.addi %steps, %one : i32
      scf.yield %next_x, %next_y, %count : f64, f64, i32
    }
    memref.store %last#2, %out[%i, %j] : memref<?x?xi32>
  }
  return
}
