use mlir_runtime::ndarray::{Array2, array};

mod kernels {
    include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
}

fn main() -> mlir_runtime::Result<()> {
    let (a, b) = (Array2::ones((200, 300)), Array2::ones((300, 100)));
    let mut c = Array2::zeros((200, 100));
    kernels::matmul(&a, &b, &mut c)?;
    assert_eq!(c, a.dot(&b));

    let (squares, count) = kernels::squares(&array![1.0, 2.0, 3.0])?;
    println!("{count} squares: {squares}");

    // Sizes and indices are checked, and a failure is an ordinary error.
    println!("{}", kernels::element(&squares, 3).unwrap_err());
    Ok(())
}
