//! Compiles two kernels, and calls them with ndarray arrays.

#![forbid(unsafe_code)]

use mlir_exec::{Buffer, Compiler};
use ndarray::{Array2, Ix2};

const SOURCE: &str = "
func.func @matmul(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%c : memref<?x?xf32>)
  linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  return
}

func.func @square(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = arith.mulf %x, %x : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}";

fn main() -> mlir_exec::Result<()> {
    let program = Compiler::new().compile_safe(SOURCE)?;

    // Arrays are passed without a copy. One that the kernel writes is passed as `&mut`.
    let a = Array2::from_shape_fn((200, 300), |(i, j)| ((i + j) % 7) as f32);
    let b = Array2::from_shape_fn((300, 100), |(i, j)| ((i * j) % 5) as f32);
    let mut c = Array2::<f32>::zeros((200, 100));
    let matmul = program.kernel("matmul")?;
    matmul.call((&a, &b, &mut c))?;
    assert_eq!(c, a.dot(&b));

    // A returned array owns its memory, and has the methods of any ndarray array.
    let squares: Buffer<f32, Ix2> = program.kernel("square")?.call_as((&c,))?;
    assert_eq!(squares, &c * &c);
    println!(
        "c[1, 2] = {}, and its square is {}",
        c[[1, 2]],
        squares[[1, 2]]
    );

    // A wrong call is an error, and writes nothing.
    if let Err(error) = matmul.call((&a, &a, &mut c)) {
        println!("refused: {error}");
    }
    Ok(())
}
