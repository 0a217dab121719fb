//! Kernels beside ndarray with rayon and faer.

fn main() {}
