// Normalizes each row, then scales and shifts it.
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#col = affine_map<(i, j) -> (j)>
!mat = tensor<?x?xf32>
!vec = tensor<?xf32>
func.func @kernel(%x: !mat, %gain: !vec, %shift: !vec) -> !mat {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %epsilon = arith.constant 1.0e-5 : f32
  %rows = tensor.dim %x, %c0 : !mat
  %cols = tensor.dim %x, %c1 : !mat
  %count = arith.index_cast %cols : index to i64
  %n = arith.sitofp %count : i64 to f32
  %vec = tensor.empty(%rows) : !vec
  %zeros = linalg.fill ins(%zero : f32) outs(%vec : !vec) -> !vec
  %sum = linalg.reduce { arith.addf } ins(%x : !mat) outs(%zeros : !vec) dimensions = [1]
  %squares = linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x, %sum : !mat, !vec) outs(%zeros : !vec) {
  ^bb0(%v: f32, %s: f32, %acc: f32):
    %mean = arith.divf %s, %n : f32
    %d = arith.subf %v, %mean : f32
    %dd = arith.mulf %d, %d : f32
    %next = arith.addf %acc, %dd : f32
    linalg.yield %next : f32
  } -> !vec
  %mat = tensor.empty(%rows, %cols) : !mat
  %out = linalg.generic {indexing_maps = [#all, #row, #row, #col, #col, #all], iterator_types = ["parallel", "parallel"]}
      ins(%x, %sum, %squares, %gain, %shift : !mat, !vec, !vec, !vec, !vec) outs(%mat : !mat) {
  ^bb0(%v: f32, %s: f32, %q: f32, %g: f32, %b: f32, %unused: f32):
    %mean = arith.divf %s, %n : f32
    %variance = arith.divf %q, %n : f32
    %padded = arith.addf %variance, %epsilon : f32
    %inverse = math.rsqrt %padded : f32
    %d = arith.subf %v, %mean : f32
    %unit = arith.mulf %d, %inverse : f32
    %scaled = arith.mulf %unit, %g : f32
    %shifted = arith.addf %scaled, %b : f32
    linalg.yield %shifted : f32
  } -> !mat
  return %out : !mat
}
