use fastrand::Rng;
use half::f16;
use mlir_exec::{Compiler, DynValue, ElementType, ErrorKind, Foreign, ForeignArray, Scalar};
use num_complex::Complex32;

use crate::support::*;

/// A matrix of `i32` anywhere in a byte buffer.
#[derive(Clone, Debug)]
struct Placement {
    start: usize,
    shape: [usize; 2],
    strides: [isize; 2],
    swapped: bool,
}

impl Placement {
    fn random(random: &mut Rng, shape: [usize; 2], may_repeat: bool) -> Self {
        let step = random.choice([4, 4, 4, 8, -4, 5, 6]).unwrap_or(4isize);
        let outer = |inner: usize, random: &mut Rng| {
            (step.abs() * inner as isize + random.choice([0, 0, 4, 1]).unwrap())
                * random.choice([1, 1, -1]).unwrap()
        };
        let mut strides = if random.u8(..4) > 0 {
            [outer(shape[1], random), step]
        } else {
            [step, outer(shape[0], random)]
        };
        if may_repeat && random.u8(..6) == 0 {
            strides[random.usize(..2)] = 0;
        }
        let start = 1024 + 4 * random.usize(..60) + usize::from(random.u8(..6) == 0);
        Self {
            start,
            shape,
            strides,
            swapped: random.u8(..6) == 0,
        }
    }

    fn positions(&self) -> impl Iterator<Item = usize> {
        let position = |(i, j): (usize, usize)| {
            self.start
                .wrapping_add_signed(i as isize * self.strides[0] + j as isize * self.strides[1])
        };
        ndarray::indices((self.shape[0], self.shape[1]))
            .into_iter()
            .map(position)
    }

    fn order(&self, value: i32) -> i32 {
        if self.swapped {
            value.swap_bytes()
        } else {
            value
        }
    }

    fn array(&self, memory: *mut u8, writable: bool) -> ForeignArray<'_> {
        let array = unsafe {
            ForeignArray::new(
                ElementType::I32,
                memory.add(self.start),
                &self.shape,
                &self.strides,
            )
            .writable(writable)
        };
        array.byte_swapped(self.swapped)
    }
}

#[test]
fn any_placement_and_overlap_gives_the_result_of_separate_clean_arrays() {
    let layouts = [
        "",
        ", strided<[?, ?], offset: ?>",
        ", strided<[2, ?], offset: 3>",
    ];
    let function = |(index, layout)| {
        let t = format!("memref<?x?xi32{layout}>");
        format!(
            "func.func @f{index}(%a: {t}, %out: {t}) {{ linalg.add ins(%a, %out : {t}, {t}) outs(%out : {t})\n return }}"
        )
    };
    let (program, random) = (
        compile(&layouts.iter().enumerate().map(function).collect::<String>()),
        &mut Rng::with_seed(7),
    );
    let kernels = ["f0", "f1", "f2"].map(|name| program.kernel(name).unwrap());
    for case in 0..3000 {
        let shape = [random.usize(0..6), random.usize(0..6)];
        let out = Placement::random(random, shape, false);
        let a = if case % 10 == 0 {
            out.clone()
        } else {
            Placement::random(random, shape, true)
        };
        let mut memory: Vec<u8> = (0..2048).map(|_| random.u8(..)).collect();
        let read =
            |position: usize| i32::from_ne_bytes(memory[position..][..4].try_into().unwrap());
        let mut expected = memory.clone();
        for (from, to) in a.positions().zip(out.positions()) {
            let sum = a.order(read(from)).wrapping_add(out.order(read(to)));
            expected[to..][..4].copy_from_slice(&out.order(sum).to_ne_bytes());
        }
        let base = memory.as_mut_ptr();
        kernels[case % 3]
            .call_foreign(&[
                Foreign::Array(a.array(base, random.bool())),
                Foreign::Array(out.array(base, true)),
            ])
            .unwrap();
        assert!(memory == expected, "case {case}: {a:?} into {out:?}");
    }
}

#[test]
fn what_a_copy_cannot_mend_is_refused() {
    let f = kernel(
        "func.func @f(%a: memref<?x2xi32>) { linalg.add ins(%a, %a : memref<?x2xi32>, memref<?x2xi32>) outs(%a : memref<?x2xi32>)\n return }",
    );
    let mut memory = [1i32; 16];
    let base = memory.as_mut_ptr().cast();
    let clean = Placement {
        start: 0,
        shape: [2, 2],
        strides: [8, 4],
        swapped: false,
    };
    let transposed = Placement {
        strides: [4, 8],
        ..clean
    };
    refused(f.call_foreign(&[]), ErrorKind::Type, &["given 0"]);
    refused(
        f.call_foreign(&[Foreign::Scalar(1.into())]),
        ErrorKind::Type,
        &["scalar"],
    );
    refused(
        f.call_foreign(&[Foreign::Array(transposed.array(base, false))]),
        ErrorKind::ReadOnly,
        &["read-only"],
    );
    refused(
        f.call_foreign(&[Foreign::Array(
            Placement {
                shape: [2, 1],
                ..transposed
            }
            .array(base, true),
        )]),
        ErrorKind::Shape,
        &["[2, 1]"],
    );
    let parameter = &f.signature().parameters()[0];
    parameter.check_foreign(&clean.array(base, true)).unwrap();
    refused(
        parameter.check_foreign(&transposed.array(base, true)),
        ErrorKind::Layout,
        &["strides"],
    );
    refused(
        parameter.check_foreign(&Placement { start: 1, ..clean }.array(base, true)),
        ErrorKind::Layout,
        &["misaligned"],
    );
    refused(
        parameter.check_foreign(
            &Placement {
                swapped: true,
                ..clean
            }
            .array(base, true),
        ),
        ErrorKind::Layout,
        &["byte-swapped"],
    );
    assert_eq!(memory, [1; 16]);
}

#[test]
fn scalars_convert_unless_that_loses_them() {
    let function = |ty| format!("func.func @\"{ty}\"(%x: {ty}) -> {ty} {{ return %x : {ty} }}");
    let program = compile(
        &["i1", "i8", "ui8", "si8", "f16", "complex<f32>"]
            .map(function)
            .concat(),
    );
    let pass = |ty, scalar: Scalar| {
        let results = program
            .kernel(ty)
            .unwrap()
            .call_foreign(&[Foreign::Scalar(scalar)])?;
        let [DynValue::Scalar(result)] = results[..] else {
            panic!("{results:?}")
        };
        Ok(result)
    };
    assert_eq!(pass("i8", 255.into()).unwrap(), (-1i8).into());
    assert_eq!(pass("i1", 1.into()).unwrap(), true.into());
    assert_eq!(
        pass("complex<f32>", 3.into()).unwrap(),
        Complex32::new(3.0, 0.0).into()
    );
    // Just above a tie, which rounding by way of f32 would lose.
    assert_eq!(
        pass("f16", (2049.0 + 1e-9).into()).unwrap(),
        f16::from_f32(2050.0).into()
    );
    for (ty, value) in [
        ("i8", 256),
        ("i8", -129),
        ("ui8", -1),
        ("si8", 128),
        ("i1", 2),
        ("f16", 70000),
    ] {
        refused(
            pass(ty, value.into()),
            ErrorKind::Range,
            &[&value.to_string()],
        );
    }
    refused(
        pass("complex<f32>", 1e300.into()),
        ErrorKind::Range,
        &["1e300"],
    );
    assert_eq!(
        pass("f16", f64::INFINITY.into()).unwrap(),
        f16::INFINITY.into()
    );
    refused(pass("i8", 1.5.into()), ErrorKind::Type, &["i8", "1.5"]);
    refused(
        pass("f16", Complex32::I.into()),
        ErrorKind::Type,
        &["f16", "complex"],
    );
}

fn vector<'a, T>(
    element: ElementType,
    first: *mut T,
    size: &'a [usize; 1],
    step: &'a [isize; 1],
) -> Foreign<'a> {
    Foreign::Array(unsafe { ForeignArray::new(element, first.cast(), size, step).writable(true) })
}

#[test]
fn a_copy_hands_back_only_what_the_kernel_changed_even_if_it_fails() {
    let mut memory = [0i32; 6];
    let first = memory.as_mut_ptr();
    let address = first.expose_provenance();
    let meanwhile = move |index: usize| unsafe {
        *std::ptr::with_exposed_provenance_mut::<i32>(address).add(2 * index) += 7
    };
    let source = r#"
        func.func private @meanwhile(index)
        func.func @f(%a: memref<3xi32>, %mine: index, %theirs: index, %ok: i1) {
          %one = arith.constant 1 : i32
          memref.store %one, %a[%mine] : memref<3xi32>
          call @meanwhile(%theirs) : (index) -> ()
          cf.assert %ok, "stopped"
          return
        }"#;
    let program = compile_with(Compiler::new().callback("meanwhile", meanwhile), source);
    let call = |mine: i32, theirs: i32, ok: bool| {
        let [mine, theirs, ok] = [mine.into(), theirs.into(), ok.into()].map(Foreign::Scalar);
        let array = vector(ElementType::I32, first, &[3], &[8]);
        program
            .kernel("f")?
            .call_foreign(&[array, mine, theirs, ok])
    };
    refused(call(0, 1, false), ErrorKind::Kernel, &["stopped"]);
    refused(
        call(2, 2, true),
        ErrorKind::Layout,
        &["argument 0", "a write is lost"],
    );
    assert_eq!(memory, [1, 0, 7, 0, 7, 0]);
}

#[test]
fn outputs_may_interleave_but_not_share_memory() {
    let fill = kernel(
        "func.func @f(%a: memref<?xi32>, %b: memref<?xi32>, %x: i32) {
          linalg.fill ins(%x : i32) outs(%a : memref<?xi32>)
          linalg.fill ins(%x : i32) outs(%b : memref<?xi32>)
          return
        }",
    );
    let mut memory = [0i32; 7];
    let first = memory.as_mut_ptr();
    let call = |start, step, value: i32| {
        fill.call_foreign(&[
            vector(ElementType::I32, first, &[3], &[12]),
            vector(ElementType::I32, first.wrapping_add(start), &[2], &[step]),
            Foreign::Scalar(value.into()),
        ])
    };
    call(2, 8, 1).unwrap();
    refused(
        call(1, 8, 2),
        ErrorKind::Layout,
        &["argument 1", "argument 0"],
    );
    refused(call(1, 0, 3), ErrorKind::Layout, &["its elements share"]);
    assert_eq!(memory, [1, 0, 1, 1, 1, 0, 1]);
}

#[test]
fn any_byte_but_zero_is_true() {
    let copy = kernel(
        "func.func @f(%a: memref<?xi1>, %out: memref<?xi1>) {
          linalg.mul ins(%a, %out : memref<?xi1>, memref<?xi1>) outs(%out : memref<?xi1>)
          return
        }",
    );
    let (mut input, mut output) = ([0u8, 1, 2, 128], [4u8; 4]);
    let arrays =
        [&mut input, &mut output].map(|bytes| vector(ElementType::Bool, bytes, &[4], &[1]));
    copy.call_foreign(&arrays).unwrap();
    assert_eq!((input, output), ([0, 1, 2, 128], [0, 1, 1, 1]));
}
