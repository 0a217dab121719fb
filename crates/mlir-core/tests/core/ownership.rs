use crate::*;
use mlir_core::ErrorKind::{ForeignContext, InUse, Stale};
use mlir_core::{
    AffineExpr, AffineMap, AffineOperator, Attribute, AttributeKind, PassManager, StaleCause, Type,
    sys,
};
use std::sync::Arc;

#[test]
fn an_object_has_one_id_however_it_is_reached() {
    let (ctx, module) = parsed(FUNCTION);
    let (add, ret) = (
        find(&ctx, module, "arith.addi"),
        find(&ctx, module, "func.return"),
    );
    let operand = ctx.op(ret).unwrap().operand(0).unwrap();
    assert_eq!(operand.defining_op().unwrap().id(), add);
    assert_eq!(operand.id(), ctx.result(add, 0).unwrap());
    let (view, function) = (ctx.op(add).unwrap(), find(&ctx, module, "func.func"));
    assert_eq!(view.root().id(), module);
    assert_eq!(
        view.block().unwrap().region().id(),
        ctx.region_of(function, 0).unwrap()
    );
    let (block, argument) = (view.block().unwrap(), view.operand(0).unwrap());
    // SAFETY: the handles are live.
    unsafe {
        assert_eq!(ctx.op_from_raw(view.as_raw()).unwrap(), add);
        assert_eq!(
            ctx.block_from_raw(block.as_raw()).unwrap(),
            ctx.body(function).unwrap()
        );
        assert_eq!(
            ctx.value_from_raw(argument.as_raw()).unwrap(),
            ctx.arguments(block.id()).unwrap()[0]
        );
        assert_refused(
            context().op_from_raw(view.as_raw()),
            ForeignContext,
            "operation",
        );
    }
    assert_eq!(Context::id_of_raw(ctx.as_raw()), Some(ctx.id()));
}

#[test]
fn a_tree_from_the_c_api_is_adopted() {
    let ctx = context();
    // SAFETY: the module is new, and is given up to the context.
    let module = unsafe {
        let raw = sys::mlirModuleCreateEmpty(sys::mlirLocationUnknownGet(ctx.as_raw()));
        ctx.op_from_raw(sys::mlirModuleGetOperation(raw)).unwrap()
    };
    assert_eq!(ctx.roots(), [module]);
}

#[test]
fn a_stale_id_says_why_even_after_its_slot_and_address_are_reused() {
    let (mut ctx, module) = parsed(FUNCTION);
    let (dead, add, function) = (
        find(&ctx, module, "arith.constant"),
        find(&ctx, module, "arith.addi"),
        find(&ctx, module, "func.func"),
    );
    let (value, block, region) = (
        ctx.result(dead, 0).unwrap(),
        ctx.body(function).unwrap(),
        ctx.region_of(function, 0).unwrap(),
    );
    let argument = ctx.arguments(block).unwrap()[0];
    ctx.erase(dead).unwrap();
    let reuser = create(&mut ctx, OpSpec::new("t.a"), InsertionPoint::Before(add)).unwrap();
    assert_ne!(reuser, dead);
    assert_refused(ctx.op(dead), Stale(StaleCause::Erased), "it was erased");
    assert_refused(ctx.value(value), Stale(StaleCause::Erased), "value");
    assert_refused(ctx.erase(dead), Stale(StaleCause::Erased), "erased");
    ctx.erase(function).unwrap();
    let parent = Stale(StaleCause::ParentErased);
    assert_refused(ctx.op(add), parent, "parent was erased");
    assert_refused(ctx.block(block), parent, "block");
    assert_refused(ctx.value(argument), parent, "value");
    assert_refused(ctx.region(region), Stale(StaleCause::Erased), "region");
    assert_refused(
        create(&mut ctx, OpSpec::new("t.a"), InsertionPoint::End(block)),
        parent,
        "block",
    );
    assert_refused(
        create(&mut ctx, OpSpec::new("t.a"), InsertionPoint::After(add)),
        parent,
        "operation",
    );
}

#[test]
fn a_pass_stales_only_what_is_inside_its_op() {
    let (mut ctx, module) = parsed(&format!(
        "{FUNCTION} func.func @g() {{ \"t.kept\"() : () -> ()  return }}"
    ));
    let (function, add, kept) = (
        find(&ctx, module, "func.func"),
        find(&ctx, module, "arith.addi"),
        find(&ctx, module, "t.kept"),
    );
    PassManager::parse("func.func(cse)")
        .unwrap()
        .run(&mut ctx, function)
        .unwrap();
    assert_refused(ctx.op(add), Stale(StaleCause::Pass), "a pass");
    assert!(ctx.is_valid(function) && ctx.is_valid(kept));
    assert_ne!(find(&ctx, module, "arith.addi"), add);
}

#[test]
fn what_is_used_from_another_tree_cannot_be_erased() {
    let (mut ctx, module) = parsed(FUNCTION);
    let (function, before) = (find(&ctx, module, "func.func"), text(&ctx, module));
    assert_refused(
        ctx.erase(find(&ctx, module, "arith.addi")),
        InUse,
        "func.return",
    );
    let block = ctx.body(function).unwrap();
    assert_refused(ctx.erase_argument(block, 0), InUse, "arith.addi");
    let argument = ctx.arguments(block).unwrap()[0];
    let user = detached_user(&mut ctx, argument);
    assert_refused(ctx.erase(module), InUse, "t.use");
    assert_refused(ctx.erase(function), InUse, "t.use");
    assert_refused(ctx.erase_block(block), InUse, "t.use");
    assert_eq!(text(&ctx, module), before);
    assert!(text(&ctx, user).contains("t.use"));
    ctx.erase(user).unwrap();
    ctx.erase(module).unwrap();
    assert_eq!(ctx.live_op_count(), 0);
}

fn cycle_of_roots(ctx: &mut Context) -> [OpId; 2] {
    let types = [Type::i32(ctx)];
    let first = create(
        ctx,
        OpSpec::new("t.a").results(&types),
        InsertionPoint::Detached,
    )
    .unwrap();
    let operands = ctx.results(first).unwrap();
    let second = create(
        ctx,
        OpSpec::new("t.b").results(&types).operands(&operands),
        InsertionPoint::Detached,
    )
    .unwrap();
    ctx.set_operands(first, &ctx.results(second).unwrap())
        .unwrap();
    [first, second]
}

#[test]
fn roots_that_use_each_other_go_with_the_context_or_their_last_pin() {
    let mut ctx = context();
    let (kept, pinned) = (cycle_of_roots(&mut ctx), cycle_of_roots(&mut ctx));
    assert_refused(ctx.erase(kept[0]), InUse, "t.b");
    pinned.iter().for_each(|&op| ctx.pin(op).unwrap());
    for (op, remaining) in pinned.into_iter().zip([4, 2]) {
        ctx.unpin(op);
        ctx.collect();
        assert_eq!(ctx.roots().len(), remaining);
    }
}

#[test]
fn a_pin_holds_the_tree_that_its_object_is_in_now() {
    let (mut ctx, source) = parsed("\"t.a\"() : () -> ()");
    let (target, op) = (ctx.parse_module("").unwrap(), find(&ctx, source, "t.a"));
    ctx.pin(op).unwrap();
    ctx.move_op(op, InsertionPoint::End(ctx.body(target).unwrap()))
        .unwrap();
    ctx.collect();
    assert_eq!(ctx.roots(), [target]);
    ctx.unpin(op);
    ctx.collect();
    assert_eq!(ctx.live_module_count(), 0);
}

#[test]
fn nothing_crosses_between_contexts() {
    let ((mut ctx, module), (other, theirs)) = (parsed(FUNCTION), parsed(FUNCTION));
    let (add, foreign_add, before) = (
        find(&ctx, module, "arith.addi"),
        find(&other, theirs, "arith.addi"),
        text(&ctx, module),
    );
    let (ty, attribute, location) = (
        Type::i32(&other),
        Attribute::unit(&other),
        Location::unknown(&other),
    );
    let (block, own) = (ctx.body(module).unwrap(), Type::i32(&ctx));
    let dim = AffineExpr::dim(&other, 0).unwrap();
    let refusals = [
        ctx.set_operand(add, 0, other.result(foreign_add, 0).unwrap()),
        ctx.set_attribute(add, "note", attribute),
        ctx.set_op_location(add, location),
        ctx.move_op(foreign_add, InsertionPoint::Before(add)),
        ctx.move_op(add, InsertionPoint::Before(foreign_add)),
        ctx.append_argument(block, own, location).map(drop),
        create(
            &mut ctx,
            OpSpec::new("t.a").results(&[ty]),
            InsertionPoint::End(block),
        )
        .map(drop),
        PassManager::new("any").run(&mut ctx, theirs),
        Type::function(&ctx, &[own], &[own, ty]).map(drop),
        Type::tensor_with(&ctx, &[1], own, Some(attribute)).map(drop),
        Attribute::dictionary(&ctx, &[("a", attribute)]).map(drop),
        Location::fused(&ctx, &[], Some(attribute)).map(drop),
        AffineExpr::binary(&ctx, AffineOperator::Add, dim, dim).map(drop),
        AffineMap::new(&ctx, 1, 0, &[dim]).map(drop),
    ];
    refusals
        .into_iter()
        .for_each(|result| assert_refused(result, ForeignContext, "another context"));
    assert_eq!(text(&ctx, module), before);
    drop(other);
    assert_refused(ty.to_text(&context()), ForeignContext, "type");
}

#[test]
fn the_leak_report_names_each_live_op() {
    let (ctx, module) = parsed("func.func private @f() loc(\"model.py\":7:1)");
    find(&ctx, module, "func.func");
    let lines: Vec<_> = ctx.leak_report().iter().map(ToString::to_string).collect();
    assert_eq!(
        lines,
        [
            "builtin.module at loc(\"-\":0:0) (root)",
            "func.func at loc(\"model.py\":7:1)"
        ]
    );
    assert_eq!((ctx.live_module_count(), ctx.live_op_count()), (1, 2));
    assert!(Context::live_count() >= 1);
    let (raw, id) = (ctx.as_raw(), ctx.id());
    drop(ctx);
    assert_ne!(Context::id_of_raw(raw), Some(id));
}

#[test]
fn a_resource_borrows_its_buffer_until_the_context_drops_on_any_thread() {
    let (ctx, buffer): (_, Arc<[i32]>) = (context(), Arc::from([1, 2, 3, 4]));
    let ty = Type::parse(&ctx, "tensor<3xi32>").unwrap();
    let resource = Attribute::dense_resource(&ctx, ty, "weights", Arc::clone(&buffer)).unwrap();
    let AttributeKind::DenseResource {
        name: "weights",
        bytes: Some(bytes),
        ..
    } = resource.kind(&ctx).unwrap()
    else {
        panic!()
    };
    assert_eq!((bytes.as_ptr().cast(), bytes.len()), (buffer.as_ptr(), 12));
    assert_eq!(Arc::strong_count(&buffer), 2);
    std::thread::spawn(move || drop(ctx)).join().unwrap();
    assert_eq!(Arc::strong_count(&buffer), 1);
}

#[test]
fn a_resource_that_is_too_small_misaligned_or_mistyped_is_refused_and_released() {
    struct Shifted(Vec<u32>);
    impl AsRef<[u8]> for Shifted {
        fn as_ref(&self) -> &[u8] {
            &bytemuck::cast_slice(&self.0)[1..]
        }
    }
    let (ctx, buffer): (_, Arc<[i32]>) = (context(), Arc::from([1, 2]));
    let ty = |text| Type::parse(&ctx, text).unwrap();
    assert_invalid(
        Attribute::dense_resource(&ctx, ty("tensor<3xi32>"), "r", Arc::clone(&buffer)),
        "needs 12 bytes",
    );
    assert_invalid(
        Attribute::dense_resource(&ctx, ty("tensor<2xf32>"), "r", Arc::clone(&buffer)),
        "does not match",
    );
    assert_invalid(
        Attribute::dense_resource(&ctx, ty("tensor<?xi32>"), "r", Arc::clone(&buffer)),
        "static",
    );
    assert_invalid(
        Attribute::dense_resource_from_bytes(
            &ctx,
            ty("tensor<2xi32>"),
            "r",
            Shifted(vec![0; 4]),
            None,
        ),
        "aligned",
    );
    assert_eq!(Arc::strong_count(&buffer), 1);
}

#[test]
fn dialects_load_when_first_needed() {
    let mut ctx = Context::new();
    assert_eq!(ctx.loaded_dialect_count(), 1);
    create(
        &mut ctx,
        OpSpec::new("func.return"),
        InsertionPoint::Detached,
    )
    .unwrap();
    assert!((2..10).contains(&ctx.loaded_dialect_count()));
    assert_refused(ctx.load_dialect("nothing"), ErrorKind::NotFound, "nothing");
    assert_refused(
        create(
            &mut ctx,
            OpSpec::new("func.nothing"),
            InsertionPoint::Detached,
        ),
        ErrorKind::NotFound,
        "no operation",
    );
    assert_refused(
        create(&mut ctx, OpSpec::new("t.a"), InsertionPoint::Detached),
        ErrorKind::NotFound,
        "unregistered",
    );
}
