//! A small array language, from its dialect to a call on real arrays. `docs/dialects.md` walks through it.

#![forbid(unsafe_code)]

use mlir_core::convert::{Conversion, Rewriter, TypeConverter};
use mlir_core::dialects::{arith, linalg, tensor};
use mlir_core::{AffineMap, Context, OpId, Result, Type, ValueId};
use mlir_exec::{Buffer, Compiler, Source};
use ndarray::{Ix2, array};

mod arr {
    use mlir_core::define::Shape;
    use mlir_core::{Error, Result, Type, Value};

    mlir_core::dialect! {
        name = "arr";

        /// A matrix of `f32`, whose sizes may be unknown.
        type Matrix = "matrix" { shape: Shape } with {
            verify: |_, matrix| match matrix.shape.len() {
                2 => Ok(()),
                _ => Err(Error::callback("a matrix has two sizes")),
            },
        };

        op add(AddOp) {
            operands(lhs: Matrix::constraint().bind("T"), rhs: same("T"))
            infers(sum: same("T"))
        } with {
            traits: [Pure, Commutative],
            syntax: "$lhs `,` $rhs `:` type($sum)",
        };

        op scale(ScaleOp) {
            operands(input: Matrix::constraint().bind("T"))
            attributes(factor: f64)
            infers(output: same("T"))
        } with {
            traits: [Pure],
            syntax: "$input `by` $factor `:` type($input)",
            fold: |op, _| {
                let input = op.input()?;
                Ok((op.factor()? == 1.0).then(|| vec![input.into()]))
            },
            canonicalize: |b, op| {
                let outer = ScaleOp::of(b, op)?;
                let Some(inner) = outer.input()?.defining_op().and_then(ScaleOp::new) else {
                    return Ok(None);
                };
                let (input, factor) = (inner.input()?.id(), inner.factor()? * outer.factor()?);
                Ok(Some(vec![scale(b, input, factor)?]))
            },
        };

        op transpose(TransposeOp) {
            operands(input: Matrix::constraint())
            infers(output: Matrix::constraint())
        } with {
            traits: [Pure],
            syntax: "$input `:` type($input)",
            infer: |op| {
                let [rows, columns] = sizes(op.input()?)?;
                Ok(vec![Matrix::get(op.op().context(), [columns, rows])?])
            },
        };

        op matmul(MatmulOp) {
            operands(lhs: Matrix::constraint(), rhs: Matrix::constraint())
            infers(product: Matrix::constraint())
        } with {
            traits: [Pure],
            syntax: "$lhs `,` $rhs `:` type(operands)",
            infer: |op| {
                let ([rows, left], [right, columns]) = (sizes(op.lhs()?)?, sizes(op.rhs()?)?);
                if left != right && left != Type::DYNAMIC && right != Type::DYNAMIC {
                    return Err(Error::callback(format!("cannot multiply {left} columns by {right} rows")));
                }
                Ok(vec![Matrix::get(op.op().context(), [rows, columns])?])
            },
        };
    }

    fn sizes(matrix: Value<'_>) -> Result<[i64; 2]> {
        let shape = Matrix::of(matrix.context(), matrix.ty())?.shape;
        Ok([shape[0], shape[1]])
    }
}

const PROGRAM: &str = "\
func.func private @gram(%x: !arr.matrix<?x2>) -> !arr.matrix<2x2> {
  %t = arr.transpose %x : !arr.matrix<?x2>
  %g = arr.matmul %t, %x : !arr.matrix<2x?>, !arr.matrix<?x2>
  %half = arr.scale %g by 0.5 : !arr.matrix<2x2>
  return %half : !arr.matrix<2x2>
}
func.func @main(%x: !arr.matrix<?x2>, %y: !arr.matrix<?x2>) -> !arr.matrix<2x2> {
  %sum = arr.add %x, %y : !arr.matrix<?x2>
  %g = call @gram(%sum) : (!arr.matrix<?x2>) -> !arr.matrix<2x2>
  %twice = arr.scale %g by 2.0 : !arr.matrix<2x2>
  return %twice : !arr.matrix<2x2>
}";

/// A tensor for the op's result. Each unknown size is read from the tensor and the axis given for it.
fn empty(r: &mut Rewriter<'_>, sizes: [(ValueId, i64); 2]) -> Result<ValueId> {
    let (ty, mut unknown) = (r.result_types()?[0], Vec::new());
    for (size, (from, axis)) in ty.shape(r)?.into_iter().flatten().zip(sizes) {
        if size == Type::DYNAMIC {
            let axis = arith::constant_index(r, axis)?;
            unknown.push(tensor::dim(r, from, axis)?);
        }
    }
    tensor::empty(r, ty, &unknown)
}

/// A tensor for the op's result, filled with one number.
fn full(r: &mut Rewriter<'_>, sizes: [(ValueId, i64); 2], number: f64) -> Result<ValueId> {
    let (f32, out) = (Type::f32(r), empty(r, sizes)?);
    let number = arith::constant_float(r, f32, number)?;
    let fill = linalg::fill(r, &[number], &[out])?;
    r.result(fill, 0)
}

fn to_linalg(ctx: &mut Context, module: OpId) -> Result<()> {
    let mut types = TypeConverter::new();
    types.rule(|ctx, ty, _| match arr::Matrix::of(ctx, ty) {
        Ok(matrix) => Ok(Some(vec![Type::tensor(
            ctx,
            &matrix.shape,
            Type::f32(ctx),
        )?])),
        Err(_) => Ok(None),
    });
    let mut conversion = Conversion::new(types);
    conversion.illegal("arr").convert_signatures();
    conversion.pattern("arr.add", |r| {
        let [lhs, rhs] = r.operands()?;
        let out = empty(r, [(lhs, 0), (lhs, 1)])?;
        let sum = linalg::add(r, &[lhs, rhs], &[out])?;
        r.replace(&r.results(sum)?)
    });
    conversion.pattern("arr.scale", |r| {
        let ([input], factor) = (r.operands()?, arr::ScaleOp::of(r, r.matched())?.factor()?);
        let factors = full(r, [(input, 0), (input, 1)], factor)?;
        let product = linalg::mul(r, &[input, factors], &[factors])?;
        r.replace(&r.results(product)?)
    });
    conversion.pattern("arr.transpose", |r| {
        let [input] = r.operands()?;
        let out = empty(r, [(input, 1), (input, 0)])?;
        let maps = [
            AffineMap::permutation(r, &[1, 0])?,
            AffineMap::identity(r, 2)?,
        ];
        let loops = [linalg::IteratorType::Parallel; 2];
        let copy = linalg::generic(r, &[input], &[out], &maps, &loops, |_, x| Ok(vec![x[0]]))?;
        r.replace(&r.results(copy)?)
    });
    conversion.pattern("arr.matmul", |r| {
        let [lhs, rhs] = r.operands()?;
        let zeros = full(r, [(lhs, 0), (rhs, 1)], 0.0)?;
        let product = linalg::matmul(r, &[lhs, rhs], &[zeros])?;
        r.replace(&r.results(product)?)
    });
    conversion.apply_partial(ctx, module)
}

fn main() -> mlir_exec::Result<()> {
    let mut ctx = Context::new();
    ctx.define_dialect(&arr::dialect())?;
    let module = ctx.parse_module(PROGRAM)?;
    mlir_core::PassManager::parse("builtin.module(inline)")?.run(&mut ctx, module)?;
    let names: Vec<_> = ctx.op(module)?.descendants().map(|op| op.name()).collect();
    assert_eq!(
        names,
        [
            "func.func",
            "arr.add",
            "arr.transpose",
            "arr.matmul",
            "func.return"
        ]
    );

    let compiler = Compiler::new()
        .checked(true)
        .dialect(arr::dialect())
        .pass("arr-to-linalg", to_linalg)
        .pipeline("inline,arr-to-linalg");
    let program = compiler.compile_safe(Source::named(PROGRAM, "gram.arr"))?;
    let main = program.kernel("main")?;

    let x = array![[1.0_f32, 2.0], [3.0, 4.0], [5.0, 6.0]];
    let gram: Buffer<f32, Ix2> = main.call_as((&x, &x))?;
    assert_eq!(gram.view(), x.t().dot(&x) * 4.0);

    let error = main.call((&x, &array![[1.0_f32, 2.0]])).unwrap_err();
    assert!(error.to_string().contains("gram.arr:8:10"), "{error}");
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}

#[test]
fn the_manual_shows_this_file() {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let manual = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../docs/dialects.md"
    ))
    .unwrap();
    let source = words(include_str!("array_language.rs"));
    let tutorial = manual
        .split("\n# ")
        .next()
        .unwrap()
        .split("\n## Defining")
        .next()
        .unwrap();
    let blocks: Vec<_> = tutorial.split("```rust\n").skip(1).collect();
    assert!(blocks.len() >= 4);
    for block in blocks {
        let (code, _) = block.split_once("```").unwrap();
        assert!(source.contains(&words(code)), "{code}");
    }
}
