// softmax(scale * q @ k.T) @ v, for each head.
#q = affine_map<(h, i, j, d) -> (h, i, d)>
#k = affine_map<(h, i, j, d) -> (h, j, d)>
#s = affine_map<(h, i, j, d) -> (h, i, j)>
!t = tensor<?x?x?xf32>
func.func @kernel(%scale: f32, %q: !t, %k: !t, %v: !t) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0.0 : f32
  %heads = tensor.dim %q, %c0 : !t
  %queries = tensor.dim %q, %c1 : !t
  %keys = tensor.dim %k, %c1 : !t
  %width = tensor.dim %v, %c2 : !t
  %square = tensor.empty(%heads, %queries, %keys) : !t
  %no_scores = linalg.fill ins(%zero : f32) outs(%square : !t) -> !t
  %scores = linalg.contract indexing_maps = [#q, #k, #s] ins(%q, %k : !t, !t) outs(%no_scores : !t) -> !t
  %scaled = linalg.map ins(%scores : !t) outs(%square : !t) (%score: f32, %unused: f32) {
    %product = arith.mulf %score, %scale : f32
    linalg.yield %product : f32
  }
  %weights = linalg.softmax dimension(2) ins(%scaled : !t) outs(%square : !t) -> !t
  %empty = tensor.empty(%heads, %queries, %width) : !t
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : !t) -> !t
  %out = linalg.batch_matmul ins(%weights, %v : !t, !t) outs(%zeros : !t) -> !t
  return %out : !t
}
