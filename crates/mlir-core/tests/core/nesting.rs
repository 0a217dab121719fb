use crate::*;
use mlir_core::ErrorKind::TooDeep;
use mlir_core::{
    AffineExpr, AffineOperator, Attribute, MAX_NESTING, PassManager, PrintOptions, Type, sys,
};

fn on_small_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new()
        .stack_size(128 << 10)
        .spawn(test)
        .unwrap()
        .join()
        .unwrap();
}

fn nested(open: &str, core: &str, close: &str, depth: usize) -> String {
    format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn ir_at_the_limit_goes_through_everything() {
    on_small_stack(|| {
        let (mut ctx, module) = parsed(&nested("module {", "", "}", MAX_NESTING));
        let mut generic = PrintOptions::default();
        generic.generic = true;
        let view = ctx.op(module).unwrap();
        for source in [
            view.to_bytecode().unwrap(),
            view.to_text(&generic).unwrap().into_bytes(),
        ] {
            let again = ctx.parse_module(source).unwrap();
            assert_eq!(names(&ctx, again).len(), MAX_NESTING - 1);
        }
        let copy = ctx.clone_op(module, InsertionPoint::Detached).unwrap();
        PassManager::parse("builtin.module(symbol-dce,cse,canonicalize)")
            .unwrap()
            .run(&mut ctx, copy)
            .unwrap();
        ctx.erase(module).unwrap();
    });
}

#[test]
fn the_deepest_text_that_is_accepted_parses_and_prints() {
    on_small_stack(|| {
        let (ctx, depth) = (context(), 4 * MAX_NESTING - 4);
        let negations = format!("affine_map<(d0) -> ({}d0)>", "- ".repeat(depth));
        let sums = format!("affine_map<(d0)[s0] -> (d0{})>", " mod s0".repeat(depth));
        let forms = [
            ("[", "1", "]"),
            ("{a = ", "1", "}"),
            ("tuple<", "i1", ">"),
            ("(", "i1", ") -> i1"),
            ("!llvm.array<1 x ", "i1", ">"),
        ];
        for text in forms
            .map(|(open, core, close)| nested(open, core, close, depth))
            .into_iter()
            .chain([negations, sums])
        {
            assert!(
                !Attribute::parse(&ctx, &text)
                    .unwrap()
                    .to_text(&ctx)
                    .unwrap()
                    .is_empty()
            );
        }
    });
}

#[test]
fn deeper_text_is_refused() {
    on_small_stack(|| {
        let mut ctx = context();
        let aliases: String = (0..20_000)
            .map(|i| format!("!t{} = tuple<!t{i}>\n", i + 1))
            .collect();
        assert_refused(
            ctx.parse_module(nested("module {", "", "}", MAX_NESTING + 1)),
            TooDeep,
            "1024",
        );
        assert_refused(
            ctx.parse_module(nested("module {", "", "}", 100_000)),
            TooDeep,
            "line 1",
        );
        assert_refused(
            ctx.parse_module(format!("!t0 = i1\n{aliases}")),
            TooDeep,
            "limit",
        );
        assert_refused(
            Type::parse(&ctx, &nested("tuple<", "i1", ">", 100_000)),
            TooDeep,
            "limit",
        );
        for chain in ["- ", "d0 + ", "d0 mod "] {
            assert_refused(
                Attribute::parse(
                    &ctx,
                    &format!("affine_map<(d0) -> ({}d0)>", chain.repeat(100_000)),
                ),
                TooDeep,
                "limit",
            );
        }
        assert_refused(
            PassManager::parse(&nested("builtin.module(", "", ")", 100_000)),
            TooDeep,
            "limit",
        );
        assert!(ctx.roots().is_empty());
    });
}

#[test]
fn deeper_bytecode_is_refused() {
    unsafe extern "C" fn append(text: sys::MlirStringRef, bytes: *mut std::ffi::c_void) {
        // SAFETY: `bytes` is the vector passed below.
        unsafe {
            (*bytes.cast::<Vec<u8>>()).extend(std::slice::from_raw_parts(
                text.data.cast::<u8>(),
                text.length,
            ))
        }
    }
    // Only the C API can make such a file, and only on a large stack.
    let write = |source: String| {
        let (ctx, mut bytes) = (context(), Vec::new());
        let source = std::ffi::CString::new(source).unwrap();
        // SAFETY: the source is valid, and the module is destroyed before its context.
        unsafe {
            let module = sys::mlirModuleCreateParse(
                ctx.as_raw(),
                sys::mlirStringRefCreateFromCString(source.as_ptr()),
            );
            sys::mlirOperationWriteBytecode(
                sys::mlirModuleGetOperation(module),
                Some(append),
                (&raw mut bytes).cast(),
            );
            sys::mlirModuleDestroy(module);
        }
        bytes
    };
    let sources = [
        nested("module {", "", "}", 5_000),
        format!(
            "module attributes {{t.deep = {}}} {{}}",
            nested("[", "", "]", 5_000)
        ),
    ];
    let files = std::thread::Builder::new()
        .stack_size(256 << 20)
        .spawn(move || sources.map(write))
        .unwrap()
        .join()
        .unwrap();
    on_small_stack(move || {
        files
            .iter()
            .for_each(|file| assert_refused(context().parse_module(file), TooDeep, "limit"))
    });
}

/// Wraps a value until that is refused, and gives the deepest.
fn deepest<T: Copy>(start: T, mut wrap: impl FnMut(T) -> Result<T>) -> T {
    let last = (0..MAX_NESTING - 1).fold(start, |value, _| wrap(value).unwrap());
    assert_refused(
        wrap(last).and_then(&mut wrap).and_then(&mut wrap),
        TooDeep,
        "1024",
    );
    last
}

#[test]
fn values_built_in_a_loop_stop_at_the_limit() {
    on_small_stack(|| {
        let ctx = &context();
        let (symbol, unknown) = (AffineExpr::symbol(ctx, 0).unwrap(), Location::unknown(ctx));
        let texts = [
            deepest(Type::f32(ctx), |ty| Type::tuple(ctx, &[ty])).to_text(ctx),
            deepest(Attribute::unit(ctx), |item| Attribute::array(ctx, &[item])).to_text(ctx),
            deepest(Attribute::unit(ctx), |item| Attribute::distinct(ctx, item)).to_text(ctx),
            deepest(unknown, |callee| Location::call_site(ctx, callee, unknown)).to_text(ctx),
            deepest(AffineExpr::dim(ctx, 0).unwrap(), |expr| {
                AffineExpr::binary(ctx, AffineOperator::FloorDiv, expr, symbol)
            })
            .to_text(ctx),
        ];
        assert!(
            texts
                .into_iter()
                .all(|text| text.unwrap().len() > MAX_NESTING)
        );
    });
}

#[test]
fn ops_built_in_a_loop_stop_at_the_limit_from_either_end() {
    on_small_stack(|| {
        let mut ctx = context();
        let mut wrapper = |at| {
            let op = create(&mut ctx, OpSpec::new("t.wrap").regions(1), at)?;
            let block = ctx.append_block(ctx.region_of(op, 0)?, &[])?;
            Ok((op, InsertionPoint::End(block)))
        };
        let (top, inside) = wrapper(InsertionPoint::Detached).unwrap();
        deepest(inside, |at| wrapper(at).map(|(_, inside)| inside));
        let (_, elsewhere) = wrapper(InsertionPoint::Detached).unwrap();
        assert_refused(ctx.move_op(top, elsewhere), TooDeep, "blocks");
        assert_refused(ctx.clone_op(top, elsewhere), TooDeep, "blocks");
        assert_eq!(text(&ctx, top).matches("t.wrap").count(), MAX_NESTING + 1);
    });
}
