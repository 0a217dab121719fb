// out = a @ b, accumulated in i32
!a = memref<?x?xi8>
!b = memref<?x?xi8>
!out = memref<?x?xi32>
func.func @kernel(%a: !a, %b: !b, %out: !out) {
  %zero = arith.constant 0 : i32
  linalg.fill ins(%zero : i32) outs(%out : !out)
  linalg.matmul
      ins(%a, %b : !a, !b) outs(%out : !out)
  return
}
