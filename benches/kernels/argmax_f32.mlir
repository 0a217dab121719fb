// out = a.argmax(axis=1)
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
func.func @kernel(%a: memref<?x?xf32>, %out: memref<?xi64>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i64
  %lowest = arith.constant 0xFF800000 : f32
  %rows = memref.dim %a, %c0 : memref<?x?xf32>
  %best = memref.alloc(%rows) : memref<?xf32>
  linalg.fill ins(%lowest : f32) outs(%best : memref<?xf32>)
  linalg.fill ins(%zero : i64) outs(%out : memref<?xi64>)
  linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%a : memref<?x?xf32>) outs(%best, %out : memref<?xf32>, memref<?xi64>) {
  ^bb0(%v: f32, %most: f32, %where: i64):
    %j = linalg.index 1 : index
    %here = arith.index_cast %j : index to i64
    %better = arith.cmpf ogt, %v, %most : f32
    %next_most = arith.select %better, %v, %most : f32
    %next_where = arith.select %better, %here, %where : i64
    linalg.yield %next_most, %next_where : f32, i64
  }
  memref.dealloc %best : memref<?xf32>
  return
}
