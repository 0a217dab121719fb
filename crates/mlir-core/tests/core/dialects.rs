use crate::*;
use mlir_core::dialects::{affine, arith, cf, func, linalg, math, memref, scf, vector};
use mlir_core::{AffineMap, Builder, Error, Type};

/// Builds a function of these arguments, verifies it, and gives its context and module.
fn function(
    inputs: &[&str],
    body: impl FnOnce(&mut Builder<'_>, &[ValueId]) -> Result<()>,
) -> Result<(Box<Context>, OpId)> {
    let (mut ctx, module) = parsed("");
    let (inputs, at) = (
        inputs
            .iter()
            .map(|ty| Type::parse(&ctx, ty))
            .collect::<Result<Vec<_>>>()?,
        InsertionPoint::End(ctx.body(module)?),
    );
    let built = func::func(
        &mut Builder::new(&mut ctx, at),
        "f",
        &inputs,
        &[],
        |b, arguments| body(b, arguments).map(|()| Vec::new()),
    );
    assert_eq!(built.is_ok(), !names(&ctx, module).is_empty());
    built.and(ctx.op(module)?.verify())?;
    Ok((ctx, module))
}

#[test]
fn builders_infer_results_and_views_read_them_back() -> Result<()> {
    let flags = arith::FastMathFlags::NNAN | arith::FastMathFlags::CONTRACT;
    let (ctx, module) = function(
        &["i32", "memref<?xf32>", "vector<4xf32>"],
        |b, arguments| {
            let sum = arith::addi(b, arguments[0], arguments[0])?;
            let less = arith::cmpi(b, arith::CmpIPredicate::Slt, sum, arguments[0])?;
            cf::assert(b, less, "say \"no\"")?;
            let (zero, f32) = (arith::constant_index(b, 0)?, Type::f32(b));
            let x = memref::load(b, arguments[1], &[zero])?;
            let root = math::sqrt_with(b, x, math::SqrtOptions::new().fastmath(flags))?;
            vector::reduction(b, f32, vector::CombiningKind::Add, arguments[2], Some(root))
                .map(drop)
        },
    )?;
    let op = |name| ctx.op(find(&ctx, module, name)).unwrap();
    let compare = arith::CmpiOp::new(op("arith.cmpi")).unwrap();
    assert_eq!(
        (compare.predicate()?, compare.lhs()?),
        (arith::CmpIPredicate::Slt, op("arith.addi").result(0)?)
    );
    assert_eq!(
        cf::AssertOp::new(op("cf.assert")).unwrap().msg()?,
        "say \"no\""
    );
    assert_eq!(
        memref::LoadOp::new(op("memref.load"))
            .unwrap()
            .indices()?
            .len(),
        1
    );
    assert_eq!(
        math::SqrtOp::new(op("math.sqrt")).unwrap().fastmath()?,
        Some(flags)
    );
    let reduction = vector::ReductionOp::new(op("vector.reduction")).unwrap();
    assert_eq!(
        (reduction.kind()?, reduction.acc()?),
        (vector::CombiningKind::Add, Some(op("math.sqrt").result(0)?))
    );
    assert!(arith::AddiOp::new(op("arith.cmpi")).is_none());
    assert_invalid(
        arith::FastMathFlags::from_attribute(
            &ctx,
            op("arith.addi").attribute("overflowFlags").unwrap(),
        ),
        "does not hold",
    );
    Ok(())
}

#[test]
fn control_flow_takes_closures() -> Result<()> {
    let (ctx, module) = function(&["index", "i1"], |b, arguments| {
        let (n, flag, index, one) = (
            arguments[0],
            arguments[1],
            Type::index(b),
            arith::constant_index(b, 1)?,
        );
        let sum = scf::for_(b, one, n, one, &[one], |b, i, carried| {
            Ok(vec![arith::addi(b, carried[0], i)?])
        })?;
        let chosen = scf::if_(b, flag, &[index], |_| Ok(sum), |_| Ok(vec![n]))?;
        scf::while_(
            b,
            &chosen,
            |b, x| arith::cmpi(b, arith::CmpIPredicate::Ult, x[0], n),
            |b, x| Ok(vec![arith::addi(b, x[0], one)?]),
        )?;
        scf::parallel(b, &[one], &[n], &[one], |b, i| {
            scf::forall(b, &[i[0], n], |_, _| Ok(())).map(drop)
        })?;
        affine::for_(b, 0..8, 2, &[n], |_, i, _| Ok(vec![i])).map(drop)
    })?;
    let after = text(&ctx, module);
    assert!(
        [
            "scf.for ",
            "scf.if",
            "scf.while",
            "scf.parallel",
            "scf.forall",
            "0 to 8 step 2"
        ]
        .iter()
        .all(|words| after.contains(words))
    );
    let view = scf::ForOp::new(ctx.op(find(&ctx, module, "scf.for"))?).unwrap();
    assert_eq!(
        (view.init_args()?.len(), view.region()?.blocks().count()),
        (1, 1)
    );
    Ok(())
}

#[test]
fn linalg_ops_get_their_bodies() -> Result<()> {
    let (ctx, module) = function(
        &["tensor<4x4xf16>", "tensor<4x4xf32>", "f32"],
        |b, arguments| {
            let filled = linalg::fill(b, &[arguments[2]], &[arguments[1]])?;
            let outputs = b.results(filled)?;
            linalg::matmul(b, &[arguments[0]; 2], &outputs)?;
            linalg::elementwise(b, &outputs, &outputs, linalg::ElementwiseKind::Exp)?;
            let map = AffineMap::identity(b, 2)?;
            linalg::generic(
                b,
                &[],
                &outputs,
                &[map],
                &[linalg::IteratorType::Parallel; 2],
                |b, x| Ok(vec![arith::negf(b, x[0])?]),
            )
            .map(drop)
        },
    )?;
    assert_eq!(
        names(&ctx, find(&ctx, module, "linalg.matmul")),
        [
            "arith.extf",
            "arith.extf",
            "arith.mulf",
            "arith.addf",
            "linalg.yield"
        ]
    );
    assert_eq!(
        names(&ctx, find(&ctx, module, "linalg.elementwise")),
        ["math.exp", "linalg.yield"]
    );
    assert!(function(&["memref<4xi32>"], |b, x| linalg::exp(b, x, x).map(drop)).is_err());
    assert!(
        function(&["memref<4x4xf32>"], |b, x| linalg::matmul(b, x, x)
            .map(drop))
        .is_err()
    );
    Ok(())
}

#[test]
fn a_failing_closure_leaves_nothing_and_a_malformed_op_reads_as_an_error() -> Result<()> {
    assert_refused(
        function(&[], |_, _| Err(Error::callback("mine"))),
        ErrorKind::Callback,
        "mine",
    );
    assert_refused(
        function(&[], |_, _| panic!("boom")),
        ErrorKind::Callback,
        "boom",
    );
    let mut ctx = context();
    let bare = create(
        &mut ctx,
        OpSpec::new("arith.cmpi").results(&[]),
        InsertionPoint::Detached,
    )?;
    let view = arith::CmpiOp::new(ctx.op(bare)?).unwrap();
    assert_refused(view.rhs(), ErrorKind::Verification, "parts");
    assert_refused(view.predicate(), ErrorKind::Verification, "predicate");
    Ok(())
}
