//! k-means clustering: the distances and the assignment in MLIR, and the loop in Rust.

use mlir_exec::{Buffer, Compiler, Kernel, Result};
use ndarray::{Array2, ArrayView2, Ix1, array, s};

const SOURCE: &str = r#"
#ij = affine_map<(i, j) -> (i, j)>
#i = affine_map<(i, j) -> (i)>

// For each point, the index of the nearest centre and the squared distance to it.
func.func @assign(%points: tensor<?x?xf32>, %centres: tensor<?x?xf32>) -> (tensor<?xindex>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %far = arith.constant 0x7F800000 : f32
  %n = tensor.dim %points, %c0 : tensor<?x?xf32>
  %k = tensor.dim %centres, %c0 : tensor<?x?xf32>
  %zeros = tensor.splat %zero[%n, %k] : tensor<?x?xf32>
  %distances = linalg.generic {
      indexing_maps = [affine_map<(i, j, d) -> (i, d)>, affine_map<(i, j, d) -> (j, d)>, affine_map<(i, j, d) -> (i, j)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%points, %centres : tensor<?x?xf32>, tensor<?x?xf32>) outs(%zeros : tensor<?x?xf32>) {
    ^bb0(%p: f32, %c: f32, %sum: f32):
      %step = arith.subf %p, %c : f32
      %square = arith.mulf %step, %step : f32
      %new = arith.addf %sum, %square : f32
      linalg.yield %new : f32
  } -> tensor<?x?xf32>
  %first = tensor.splat %c0[%n] : tensor<?xindex>
  %farthest = tensor.splat %far[%n] : tensor<?xf32>
  %nearest, %least = linalg.generic {indexing_maps = [#ij, #i, #i], iterator_types = ["parallel", "reduction"]}
      ins(%distances : tensor<?x?xf32>) outs(%first, %farthest : tensor<?xindex>, tensor<?xf32>) {
    ^bb0(%distance: f32, %best: index, %lowest: f32):
      %j = linalg.index 1 : index
      %closer = arith.cmpf olt, %distance, %lowest : f32
      %place = arith.select %closer, %j, %best : index
      %value = arith.select %closer, %distance, %lowest : f32
      linalg.yield %place, %value : index, f32
  } -> (tensor<?xindex>, tensor<?xf32>)
  return %nearest, %least : tensor<?xindex>, tensor<?xf32>
}"#;

/// Moves `centres` until no point changes its cluster. Gives the mean squared distance.
fn cluster(assign: &Kernel, points: ArrayView2<f32>, centres: &mut Array2<f32>) -> Result<f32> {
    loop {
        let (nearest, distances): (Buffer<usize, Ix1>, Buffer<f32, Ix1>) =
            assign.call_as((points, &*centres))?;
        let mut sums = Array2::<f64>::zeros(centres.raw_dim());
        let mut counts = vec![0.0; centres.nrows()];
        for (point, &centre) in points.rows().into_iter().zip(nearest.iter()) {
            sums.row_mut(centre)
                .zip_mut_with(&point, |sum, &x| *sum += f64::from(x));
            counts[centre] += 1.0;
        }
        let moved =
            Array2::from_shape_fn(centres.raw_dim(), |(centre, axis)| match counts[centre] {
                0.0 => centres[[centre, axis]],
                count => (sums[[centre, axis]] / count) as f32,
            });
        if moved == *centres {
            return Ok(distances.mean().unwrap_or(0.0));
        }
        *centres = moved;
    }
}

fn main() -> Result<()> {
    let program = Compiler::new().compile_safe(SOURCE)?;
    print!("{}", program.explain());

    // Rings of points around three centres.
    let truth = array![[0.0f32, 0.0], [10.0, 0.0], [0.0, 10.0]];
    let points = Array2::from_shape_fn((300_000, 2), |(point, axis)| {
        truth[[point % 3, axis]] + (point as f32 + 1.57 * axis as f32).sin()
    });
    let mut centres = points.slice(s![..3, ..]).to_owned();
    let error = cluster(&program.kernel("assign")?, points.view(), &mut centres)?;
    println!("centres:\n{centres:.2}\nmean squared distance: {error:.2}");
    assert!((centres - truth).iter().all(|miss| miss.abs() < 0.01));
    Ok(())
}

#[test]
fn finds_the_centres() {
    main().unwrap();
}
