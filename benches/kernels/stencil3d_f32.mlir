// The seven-point Laplacian over the interior of a grid.
!grid = memref<?x?x?xf32>
func.func @kernel(%a: !grid, %out: !grid) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %six = arith.constant 6.0 : f32
  %planes = memref.dim %out, %c0 : !grid
  %rows = memref.dim %out, %c1 : !grid
  %cols = memref.dim %out, %c2 : !grid
  scf.forall (%i, %j, %k) in (%planes, %rows, %cols) {
    %i1 = arith.addi %i, %c1 : index
    %i2 = arith.addi %i, %c2 : index
    %j1 = arith.addi %j, %c1 : index
    %j2 = arith.addi %j, %c2 : index
    %k1 = arith.addi %k, %c1 : index
    %k2 = arith.addi %k, %c2 : index
    %below = memref.load %a[%i, %j1, %k1] : !grid
    %above = memref.load %a[%i2, %j1, %k1] : !grid
    %north = memref.load %a[%i1, %j, %k1] : !grid
    %south = memref.load %a[%i1, %j2, %k1] : !grid
    %west = memref.load %a[%i1, %j1, %k] : !grid
    %east = memref.load %a[%i1, %j1, %k2] : !grid
    %centre = memref.load %a[%i1, %j1, %k1] : !grid
    %s0 = arith.addf %below, %above : f32
    %s1 = arith.addf %s0, %north : f32
    %s2 = arith.addf %s1, %south : f32
    %s3 = arith.addf %s2, %west : f32
    %s4 = arith.addf %s3, %east : f32
    %own = arith.mulf %centre, %six : f32
    %result = arith.subf %s4, %own : f32
    memref.store %result, %out[%i, %j, %k] : !grid
  }
  return
}
