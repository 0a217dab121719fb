"""Runs one kernel over an array that is spread across Dask workers.

The kernel is pickled with each task. A worker compiles it once, for its own CPU.
"""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import mlir.jit

SOURCE = """
func.func @softsign(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = linalg.map ins(%x : tensor<?x?xf32>) outs(%x : tensor<?x?xf32>) (%v: f32, %unused: f32) {
    %one = arith.constant 1.0 : f32
    %size = math.absf %v : f32
    %scale = arith.addf %one, %size : f32
    %result = arith.divf %v, %scale : f32
    linalg.yield %result : f32
  }
  return %y : tensor<?x?xf32>
}
"""


def main() -> None:
    softsign = mlir.jit.compile(SOURCE).softsign
    x = da.linspace(-4, 4, 1000 * 600, dtype=np.float32).reshape(1000, 600).rechunk((300, 250))
    y = x.map_blocks(softsign, dtype=np.float32)

    # For several machines, give `Client` the address of their scheduler instead.
    cluster = LocalCluster(n_workers=2, processes=True, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster):
        error = abs(y - x / (1 + abs(x))).max().compute()
    print(f"blocks: {y.npartitions}, largest error: {error:.1e}")


if __name__ == "__main__":
    main()
