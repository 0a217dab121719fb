// Adds a bias to each row.
#all = affine_map<(i, j) -> (i, j)>
#col = affine_map<(i, j) -> (j)>
!mat = memref<?x?xbf16>
func.func @kernel(%a: !mat, %bias: memref<?xbf16>, %out: !mat) {
  linalg.elementwise kind=#linalg.elementwise_kind<add> indexing_maps = [#all, #col, #all]
      ins(%a, %bias : !mat, memref<?xbf16>) outs(%out : !mat)
  return
}
