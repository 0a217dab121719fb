memref.global "private" @calls : memref<i64> = dense<40>

func.func private @from_host(i32) -> i32
func.func private @printI64(i64)

func.func @count() -> i64 {
  %one = arith.constant 1 : i64
  %calls = memref.get_global @calls : memref<i64>
  %before = memref.load %calls[] : memref<i64>
  %now = arith.addi %before, %one : i64
  memref.store %now, %calls[] : memref<i64>
  call @printI64(%now) : (i64) -> ()
  return %now : i64
}

// The name would end a comment in the header.
func.func @"same*/"(%a: i1, %b: i8, %c: f16, %d: complex<f32>, %e: complex<f64>, %f: index)
    -> (i1, i8, f16, complex<f32>, complex<f64>, index) {
  return %a, %b, %c, %d, %e, %f : i1, i8, f16, complex<f32>, complex<f64>, index
}

func.func @ask(%x: i32) -> i32 {
  %y = call @from_host(%x) : (i32) -> i32
  return %y : i32
}

func.func @double(%x: memref<?xf32>, %y: memref<?xf32>) {
  linalg.add ins(%x, %x : memref<?xf32>, memref<?xf32>) outs(%y : memref<?xf32>)
  return
}

func.func @product(%a: tensor<?x64xf32>, %b: tensor<64x64xf32>, %c: tensor<?x64xf32>) -> tensor<?x64xf32> {
  %d = linalg.matmul ins(%a, %b : tensor<?x64xf32>, tensor<64x64xf32>) outs(%c : tensor<?x64xf32>) -> tensor<?x64xf32>
  return %d : tensor<?x64xf32>
}

func.func @depth(%n: i64) -> i64 {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %is_last = arith.cmpi eq, %n, %c0 : i64
  %depth = scf.if %is_last -> i64 {
    scf.yield %c0 : i64
  } else {
    %less = arith.subi %n, %c1 : i64
    %below = func.call @depth(%less) : (i64) -> i64
    %rest = arith.remui %below, %n : i64
    %here = arith.addi %rest, %c1 : i64
    scf.yield %here : i64
  }
  return %depth : i64
}
