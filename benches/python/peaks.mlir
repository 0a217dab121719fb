// The machine's limits, from loops that the optimizer only shares among the threads.
!v = vector<16xf32>
!sums = vector<12x16xf32>

// Twelve independent multiply-adds of 16 lanes at each step, for each row.
func.func @multiply_add(%steps: index, %out: memref<?x16xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %half = arith.constant dense<0.5> : !sums
  %seeds = arith.constant dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 11.0, 12.0]> : vector<12xf32>
  %rows = memref.dim %out, %c0 : memref<?x16xf32>
  scf.forall (%i) in (%rows) {
    %row = vector.load %out[%i, %c0] : memref<?x16xf32>, !v
    %zeros = arith.constant dense<0.0> : !sums
    %first = vector.outerproduct %seeds, %row, %zeros : vector<12xf32>, !v
    %last = scf.for %step = %c0 to %steps step %c1 iter_args(%sums = %first) -> !sums {
      %next = vector.fma %sums, %half, %half : !sums
      scf.yield %next : !sums
    }
    %flat = vector.shape_cast %last : !sums to vector<192xf32>
    %total = vector.reduction <add>, %flat : vector<192xf32> into f32
    memref.store %total, %out[%i, %c0] : memref<?x16xf32>
  }
  return
}

// Reads every row, whose length is a multiple of 64.
func.func @read(%a: memref<?x?xf32>, %out: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %zeros = arith.constant dense<0.0> : vector<64xf32>
  %rows = memref.dim %a, %c0 : memref<?x?xf32>
  %cols = memref.dim %a, %c1 : memref<?x?xf32>
  scf.forall (%i) in (%rows) {
    %sums = scf.for %j = %c0 to %cols step %c64 iter_args(%partial = %zeros) -> vector<64xf32> {
      %values = vector.load %a[%i, %j] : memref<?x?xf32>, vector<64xf32>
      %next = arith.addf %partial, %values : vector<64xf32>
      scf.yield %next : vector<64xf32>
    }
    %total = vector.reduction <add>, %sums fastmath<reassoc> : vector<64xf32> into f32
    memref.store %total, %out[%i] : memref<?xf32>
  }
  return
}
