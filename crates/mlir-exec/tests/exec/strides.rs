//! Seeded random element types, shapes, strides and offsets, against ndarray.

use fastrand::Rng;
use half::{bf16, f16};
use mlir_exec::{Buffer, Descriptor, Element, ErrorKind};
use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, Axis, IxDyn, Slice, array, s};
use num_complex::{Complex32, Complex64};

use crate::support::*;

const RANKS: [usize; 4] = [0, 1, 2, 4];

/// How to cut a view of some shape from a larger array.
struct Cut {
    whole: Vec<usize>,
    slices: Vec<Slice>,
    order: Vec<usize>,
}

impl Cut {
    fn random(random: &mut Rng, shape: &[usize]) -> Self {
        let mut order = Vec::from_iter(0..shape.len());
        random.shuffle(&mut order);
        let (mut whole, mut slices) = (vec![0; shape.len()], vec![Slice::from(..); shape.len()]);
        for (&axis, &size) in order.iter().zip(shape) {
            let (start, step) = (
                random.isize(0..3),
                random.choice([1, 1, 1, 2, 3, -1, -2]).unwrap_or(1isize),
            );
            let end = start + size as isize * step.abs();
            (whole[axis], slices[axis]) = (
                end as usize + random.usize(0..2),
                Slice::new(start, Some(end), step),
            );
        }
        Self {
            whole,
            slices,
            order,
        }
    }

    fn of<'a, T>(&self, array: &'a mut ArrayD<T>) -> ArrayViewMutD<'a, T> {
        array
            .slice_each_axis_mut(|axis| self.slices[axis.axis.index()])
            .permuted_axes(self.order.clone())
    }
}

fn compare_with_ndarray<T: Element + PartialEq + std::ops::Add<Output = T>>(
    element: &str,
    seed: u64,
    make: fn(u8) -> T,
) {
    let functions = |rank: usize| {
        let (sizes, strides) = ("?x".repeat(rank), vec!["?"; rank].join(", "));
        let (t, dense) = (
            format!("memref<{sizes}{element}, strided<[{strides}], offset: ?>>"),
            format!("memref<{sizes}{element}>"),
        );
        format!(
            "func.func @add{rank}(%a: {t}, %b: memref<*x{element}>, %out: {t}) -> {t} {{
               %ranked = memref.cast %b : memref<*x{element}> to {t}
               linalg.add ins(%a, %ranked : {t}, {t}) outs(%out : {t})
               return %a : {t}
             }}
             func.func @dense{rank}(%a: {dense}) -> {dense} {{ return %a : {dense} }}"
        )
    };
    let (program, random) = (
        compile(&RANKS.map(functions).concat()),
        &mut Rng::with_seed(seed),
    );
    let rounds = std::env::var("MLIR_LAYOUT_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    for case in 0..120 * rounds {
        let rank = RANKS[case % RANKS.len()];
        let longest = if rank > 2 { 4 } else { 40 };
        let shape: Vec<_> = (0..rank)
            .map(|_| {
                if random.u8(..10) == 0 {
                    random.usize(0..2)
                } else {
                    random.usize(1..longest)
                }
            })
            .collect();
        let cuts = [(); 3].map(|()| Cut::random(random, &shape));
        let [mut a, mut b, mut out] = cuts
            .each_ref()
            .map(|cut| ArrayD::from_shape_simple_fn(IxDyn(&cut.whole), || make(random.u8(..60))));
        let (a, mut b) = (cuts[0].of(&mut a), cuts[1].of(&mut b));
        if rank > 0 && !b.is_empty() && random.bool() {
            b.collapse_axis(Axis(random.usize(..rank)), 0);
        }
        let (a, b): (ArrayViewD<'_, T>, _) = (a.view(), b.broadcast(shape.clone()).unwrap());
        let mut expected = out.clone();
        cuts[2].of(&mut expected).assign(&(&a + &b));

        let what = format!(
            "{element}, case {case}: shape {shape:?}, strides {:?} and {:?}",
            a.strides(),
            b.strides()
        );
        let returned: Buffer<T, IxDyn> = program
            .kernel(&format!("add{rank}"))
            .unwrap()
            .call_as((&a, &b, cuts[2].of(&mut out)))
            .unwrap();
        assert!(out == expected && returned == a, "{what}");
        match program
            .kernel(&format!("dense{rank}"))
            .unwrap()
            .call_as::<ArrayD<T>>((&a,))
        {
            Ok(same) => assert!(a.is_standard_layout() && same == a, "{what}"),
            Err(error) => assert!(
                !a.is_standard_layout() && error.kind() == ErrorKind::Layout,
                "{what}: {error}"
            ),
        }
    }
}

#[test]
fn integers_in_any_layout() {
    compare_with_ndarray("i8", 1, |x| x as i8);
    compare_with_ndarray("i16", 2, u16::from);
    compare_with_ndarray("i32", 3, i32::from);
    compare_with_ndarray("i64", 4, i64::from);
}

#[test]
fn floats_in_any_layout() {
    compare_with_ndarray("f16", 5, f16::from);
    compare_with_ndarray("bf16", 6, bf16::from);
    compare_with_ndarray("f32", 7, f32::from);
    compare_with_ndarray("f64", 8, f64::from);
}

#[test]
fn complex_numbers_in_any_layout() {
    compare_with_ndarray("complex<f32>", 9, |x| {
        Complex32::new(x.into(), -0.5 * f32::from(x))
    });
    compare_with_ndarray("complex<f64>", 10, |x| Complex64::new(x.into(), 7.0));
}

#[test]
fn descriptors_convert_without_copying() {
    let mut grid = array![[1, 2, 3], [4, 5, 6]];
    let view = grid.slice(s![..;-1, 1..]);
    let mut descriptor = Descriptor::<i32, 2>::from_array(&view).unwrap();
    assert_eq!((descriptor.shape, descriptor.strides), ([2, 2], [-3, 1]));
    let back = unsafe { descriptor.view() };
    assert_eq!((back, back.as_ptr()), (view, view.as_ptr()));
    let unranked = descriptor.unranked();
    assert_eq!(unsafe { unranked.view::<i32>() }, view.into_dyn());
    refused(
        unsafe { descriptor.view_mut() },
        ErrorKind::ReadOnly,
        &["read-only"],
    );
    refused(
        Descriptor::<i32, 3>::from_array(&view),
        ErrorKind::Shape,
        &["rank 3", "rank 2"],
    );

    let mut descriptor = Descriptor::<i32, 2>::from_array_mut(&mut grid).unwrap();
    (descriptor.offset, descriptor.shape) = (4, [1, 2]);
    unsafe { descriptor.view_mut() }.unwrap().fill(0);
    descriptor.strides = [3, 0];
    refused(
        unsafe { descriptor.view_mut() },
        ErrorKind::Layout,
        &["overlap"],
    );
    assert_eq!(grid, array![[1, 2, 3], [4, 0, 0]]);
}
