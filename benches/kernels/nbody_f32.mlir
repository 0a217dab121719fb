// The softened gravitational pull on each of some equal bodies, whose rows are x, y and z.
!points = memref<?x?xf32>
func.func @kernel(%at: !points, %out: !points) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %softening = arith.constant 0.01 : f32
  %n = memref.dim %at, %c0 : !points
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    %x = memref.load %at[%i, %c0] : !points
    %y = memref.load %at[%i, %c1] : !points
    %z = memref.load %at[%i, %c2] : !points
    %pull:3 = scf.for %j = %c0 to %n step %c1 iter_args(%ax = %zero, %ay = %zero, %az = %zero) -> (f32, f32, f32) {
      %xj = memref.load %at[%j, %c0] : !points
      %yj = memref.load %at[%j, %c1] : !points
      %zj = memref.load %at[%j, %c2] : !points
      %dx = arith.subf %xj, %x : f32
      %dy = arith.subf %yj, %y : f32
      %dz = arith.subf %zj, %z : f32
      %r0 = math.fma %dx, %dx, %softening : f32
      %r1 = math.fma %dy, %dy, %r0 : f32
      %r2 = math.fma %dz, %dz, %r1 : f32
      %r = math.sqrt %r2 : f32
      %r3 = arith.mulf %r2, %r : f32
      %weight = arith.divf %one, %r3 : f32
      %nx = math.fma %dx, %weight, %ax : f32
      %ny = math.fma %dy, %weight, %ay : f32
      %nz = math.fma %dz, %weight, %az : f32
      scf.yield %nx, %ny, %nz : f32, f32, f32
    }
    memref.store %pull#0, %out[%i, %c0] : !points
    memref.store %pull#1, %out[%i, %c1] : !points
    memref.store %pull#2, %out[%i, %c2] : !points
    scf.reduce
  }
  return
}
