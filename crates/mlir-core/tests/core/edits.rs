use crate::*;
use mlir_core::ErrorKind::{InUse, InvalidMove, OutOfRange, Verification};
use mlir_core::{Attribute, PassManager, StaleCause, Type, ValueMap, Walk, WalkOrder};

const NESTED: &str =
    r#""t.outer"() ({ "t.inner"() ({ "t.leaf"() : () -> () }) : () -> () }) : () -> ()"#;
const THREE: &str = r#""t.a"() : () -> ()  "t.b"() : () -> ()  "t.c"() : () -> ()"#;
const BRANCH: &str = "func.func @f(%a: i32) -> i32 { cf.br ^next(%a : i32)  ^next(%b: i32): %c = arith.addi %b, %b : i32  return %c : i32 }";

#[test]
fn moves_keep_ids_and_follow_the_new_parent() {
    let (mut ctx, module) = parsed(THREE);
    let [a, b, c] = ["t.a", "t.b", "t.c"].map(|name| find(&ctx, module, name));
    ctx.move_op(a, InsertionPoint::After(c)).unwrap();
    ctx.move_op(b, InsertionPoint::Before(b)).unwrap();
    ctx.move_op(b, InsertionPoint::After(b)).unwrap();
    ctx.move_op(c, InsertionPoint::Start(ctx.body(module).unwrap()))
        .unwrap();
    assert_eq!(names(&ctx, module), ["t.c", "t.b", "t.a"]);
    ctx.detach(b).unwrap();
    ctx.erase(module).unwrap();
    assert!(ctx.is_valid(b) && !ctx.is_valid(a));
}

#[test]
fn impossible_moves_change_nothing() {
    let (mut ctx, module) = parsed(NESTED);
    let ([outer, inner, leaf], before) = (
        ["t.outer", "t.inner", "t.leaf"].map(|name| find(&ctx, module, name)),
        text(&ctx, module),
    );
    let (block, regions) = (
        ctx.body(outer).unwrap(),
        [outer, inner].map(|op| ctx.region_of(op, 0).unwrap()),
    );
    let loose = create(&mut ctx, OpSpec::new("t.loose"), InsertionPoint::Detached).unwrap();
    assert_refused(
        ctx.move_op(outer, InsertionPoint::End(block)),
        InvalidMove,
        "into itself",
    );
    assert_refused(
        ctx.move_op(outer, InsertionPoint::Before(leaf)),
        InvalidMove,
        "into itself",
    );
    assert_refused(
        ctx.move_op(leaf, InsertionPoint::After(loose)),
        InvalidMove,
        "no block",
    );
    assert_refused(
        ctx.move_block(block, regions[1], None),
        InvalidMove,
        "into itself",
    );
    assert_refused(
        ctx.move_blocks(regions[0], regions[1]),
        InvalidMove,
        "into one of them",
    );
    assert_refused(
        ctx.insert_block(regions[1], Some(block), &[]),
        InvalidMove,
        "another region",
    );
    assert_refused(
        ctx.inline_block(block, InsertionPoint::Before(leaf), &[]),
        InvalidMove,
        "outside it",
    );
    assert_eq!(text(&ctx, module), before);
}

#[test]
fn every_index_is_checked() {
    let (mut ctx, module) = parsed(FUNCTION);
    let add = find(&ctx, module, "arith.addi");
    let (op, value, ty, location) = (
        ctx.op(add).unwrap(),
        ctx.result(add, 0).unwrap(),
        Type::i32(&ctx),
        Location::unknown(&ctx),
    );
    let block = op.block().unwrap().id();
    let refusals = [
        op.operand(2).map(drop),
        op.result(1).map(drop),
        op.region(0).map(drop),
        op.successor(usize::MAX).map(drop),
        op.block().unwrap().argument(1).map(drop),
        ctx.result(add, 1 << 32).map(drop),
        ctx.set_operand(add, 2, value),
        ctx.set_successor(add, 0, block),
        ctx.erase_argument(block, 5),
        ctx.insert_argument(block, 2, ty, location).map(drop),
    ];
    refusals
        .into_iter()
        .for_each(|result| assert_refused(result, OutOfRange, "out of range"));
}

#[test]
fn arguments_keep_their_ids_as_others_come_and_go() {
    let (mut ctx, module) = parsed(FUNCTION);
    let block = ctx.body(find(&ctx, module, "func.func")).unwrap();
    let (original, ty, location) = (
        ctx.arguments(block).unwrap()[0],
        Type::f32(&ctx),
        Location::unknown(&ctx),
    );
    let added = ctx.insert_argument(block, 0, ty, location).unwrap();
    assert_eq!(ctx.arguments(block).unwrap(), [added, original]);
    ctx.erase_argument(block, 0).unwrap();
    assert!(!ctx.is_valid(added));
    assert_eq!(ctx.arguments(block).unwrap(), [original]);
}

#[test]
fn uses_can_be_listed_and_replaced() {
    let (mut ctx, module) = parsed(FUNCTION);
    let (constant, add) = (
        find(&ctx, module, "arith.constant"),
        find(&ctx, module, "arith.addi"),
    );
    let (argument, seven) = (
        ctx.op(add).unwrap().operand(0).unwrap().id(),
        ctx.result(constant, 0).unwrap(),
    );
    assert_eq!(
        ctx.value(argument)
            .unwrap()
            .uses()
            .filter(|used| used.user.id() == add)
            .count(),
        2
    );
    ctx.replace_uses_if(argument, seven, |used| used.operand_index == 1)
        .unwrap();
    assert!(text(&ctx, add).contains("%arg0, %c7_i32"));
    assert_invalid(ctx.replace_op(add, &[]), "1 results");
    assert_invalid(
        ctx.replace_op(add, &ctx.results(add).unwrap()),
        "that it defines",
    );
    ctx.replace_op(add, &[seven]).unwrap();
    assert!(text(&ctx, module).contains("return %c7_i32"));
    assert_invalid(ctx.set_operands(constant, &[argument]), "no operands");
}

#[test]
fn a_block_that_is_branched_to_stays_until_the_branch_goes() {
    let (mut ctx, module) = parsed(BRANCH);
    let branch = find(&ctx, module, "cf.br");
    let view = ctx.op(branch).unwrap();
    let (entry, next, argument) = (
        view.block().unwrap(),
        view.successor(0).unwrap(),
        view.operand(0).unwrap().id(),
    );
    assert_eq!(
        (
            entry.successors().collect::<Vec<_>>(),
            next.predecessors().collect::<Vec<_>>()
        ),
        (vec![next], vec![entry])
    );
    let (at, next) = (InsertionPoint::Start(entry.id()), next.id());
    assert_refused(ctx.erase_block(next), InUse, "cf.br");
    assert_refused(
        ctx.inline_block(next, at, &[argument]),
        InUse,
        "branched to",
    );
    ctx.erase(branch).unwrap();
    ctx.inline_block(next, at, &[argument]).unwrap();
    ctx.op(module).unwrap().verify().unwrap();
    assert!(text(&ctx, module).contains("arith.addi %arg0, %arg0"));
}

#[test]
fn clones_made_with_one_map_use_one_another() {
    let (mut ctx, module) = parsed(FUNCTION);
    let [constant, add, ret] =
        ["arith.constant", "arith.addi", "func.return"].map(|name| find(&ctx, module, name));
    let mut map = ValueMap::from([(
        ctx.op(add).unwrap().operand(0).unwrap().id(),
        ctx.result(constant, 0).unwrap(),
    )]);
    let sum = ctx
        .clone_op_mapped(add, InsertionPoint::Before(ret), &mut map)
        .unwrap();
    let end = ctx
        .clone_op_mapped(ret, InsertionPoint::After(ret), &mut map)
        .unwrap();
    ctx.erase(ret).unwrap();
    assert!(text(&ctx, sum).contains("%c7_i32, %c7_i32"));
    assert_eq!(
        ctx.op(end).unwrap().operand(0).unwrap().id(),
        ctx.result(sum, 0).unwrap()
    );
    let copy = ctx.clone_op(module, InsertionPoint::Detached).unwrap();
    assert_eq!(text(&ctx, copy), text(&ctx, module));
}

#[test]
fn inherent_attributes_keep_their_kind_and_their_default() {
    let (mut ctx, module) =
        parsed("func.func @f(%a: i32) { %x = arith.addi %a, %a overflow<nsw> : i32  return }");
    let (function, add, oops) = (
        find(&ctx, module, "func.func"),
        find(&ctx, module, "arith.addi"),
        Attribute::string(&ctx, "oops"),
    );
    assert_invalid(
        ctx.set_attribute(function, "function_type", oops),
        "wrong kind",
    );
    assert_invalid(ctx.set_attribute(function, "", oops), "empty");
    assert_invalid(
        create(
            &mut ctx,
            OpSpec::new("func.func").attributes(&[("function_type", oops)]),
            InsertionPoint::Detached,
        ),
        "wrong kind",
    );
    assert_invalid(
        create(
            &mut ctx,
            OpSpec::new("t.a").attributes(&[("a", oops), ("a", oops)]),
            InsertionPoint::Detached,
        ),
        "twice",
    );
    assert!(
        ctx.remove_attribute(add, "overflowFlags")
            .unwrap()
            .is_some()
    );
    assert_eq!(text(&ctx, add), "%0 = arith.addi %arg0, %arg0 : i32");
    ctx.remove_attribute(function, "function_type").unwrap();
    assert_refused(
        ctx.op(find(&ctx, module, "func.return")).unwrap().verify(),
        Verification,
        "function_type",
    );
}

#[test]
fn inference_refuses_operands_that_its_hook_would_misread() {
    let (mut ctx, module) = parsed("func.func private @f(%a: i32, %m: memref<f32>) { return }");
    let arguments = ctx
        .arguments(ctx.body(find(&ctx, module, "func.func")).unwrap())
        .unwrap();
    let (location, load) = (Location::unknown(&ctx), OpSpec::new("memref.load"));
    assert_eq!(
        ctx.infer_result_types(load.operands(&arguments[1..]), location)
            .unwrap(),
        [Type::f32(&ctx)]
    );
    assert_invalid(
        ctx.infer_result_types(OpSpec::new("t.a"), location),
        "cannot infer",
    );
    assert_invalid(
        create(
            &mut ctx,
            load.operands(&arguments[..1]),
            InsertionPoint::Detached,
        ),
        "operand #0 must be memref",
    );
    assert_invalid(
        create(
            &mut ctx,
            OpSpec::new("arith.addi"),
            InsertionPoint::Detached,
        ),
        "expected 2 operands",
    );
    assert_invalid(
        create(
            &mut ctx,
            OpSpec::new("arith.constant"),
            InsertionPoint::Detached,
        ),
        "requires attribute 'value'",
    );
    assert_eq!(ctx.roots(), [module]);
}

#[test]
fn shapes_are_inferred() {
    let (ctx, module) = parsed("func.func private @f(%a: tensor<2x?xf32>) { return }");
    let arguments = ctx
        .arguments(ctx.body(find(&ctx, module, "func.func")).unwrap())
        .unwrap();
    let shapes = ctx
        .infer_result_shapes(
            OpSpec::new("tosa.abs").operands(&arguments),
            Location::unknown(&ctx),
        )
        .unwrap();
    assert_eq!(shapes[0].shape, Some(vec![2, Type::DYNAMIC]));
}

fn walk(
    source: &str,
    order: WalkOrder,
    mut visit: impl FnMut(&mut Context, OpId, OpId) -> Result<Walk>,
) -> Result<Vec<String>> {
    let ((mut ctx, module), mut seen) = (parsed(source), Vec::new());
    ctx.walk(module, order, |ctx, op| {
        seen.push(ctx.op(op)?.name().replace("builtin.", ""));
        visit(ctx, module, op)
    })?;
    Ok(seen)
}

#[test]
fn a_walk_passes_over_what_its_callback_erases() {
    let erasing = |trigger: &'static str, victim: &'static str| {
        move |ctx: &mut Context, module, op| {
            if ctx.op(op)?.name() == trigger {
                ctx.erase(find(ctx, module, victim))?;
            }
            Ok(Walk::Advance)
        }
    };
    assert_eq!(
        walk(THREE, WalkOrder::Post, erasing("t.a", "t.b")).unwrap(),
        ["t.a", "t.c", "module"]
    );
    assert_eq!(
        walk(NESTED, WalkOrder::Pre, erasing("t.outer", "t.outer")).unwrap(),
        ["module", "t.outer"]
    );
    assert_eq!(
        walk(NESTED, WalkOrder::Post, erasing("t.leaf", "t.outer")).unwrap(),
        ["t.leaf", "module"]
    );
    assert_eq!(
        walk(NESTED, WalkOrder::Pre, |_, module, op| Ok(
            if op == module {
                Walk::Advance
            } else {
                Walk::Skip
            }
        ))
        .unwrap()
        .len(),
        2
    );
    assert_eq!(
        walk(THREE, WalkOrder::Post, |_, _, _| Ok(Walk::Interrupt)).unwrap(),
        ["t.a"]
    );
}

#[test]
fn a_pass_or_a_panic_ends_a_walk_with_an_error() {
    let passing = |ctx: &mut Context, module, _| {
        PassManager::new("any")
            .run(ctx, module)
            .map(|()| Walk::Advance)
    };
    assert_refused(
        walk(THREE, WalkOrder::Post, passing),
        ErrorKind::Stale(StaleCause::Pass),
        "a pass",
    );
    assert_refused(
        walk(THREE, WalkOrder::Post, |_, _, _| panic!("boom")),
        ErrorKind::Callback,
        "boom",
    );
}

#[test]
fn symbols_are_found_uniqued_and_renamed() {
    let (mut ctx, module) = parsed("func.func @f() { call @f() : () -> ()  return }");
    let function = find(&ctx, module, "func.func");
    let copy = ctx
        .clone_op(function, InsertionPoint::After(function))
        .unwrap();
    assert_refused(
        ctx.op(module).unwrap().symbol_table(),
        Verification,
        "redefinition",
    );
    assert_invalid(
        ctx.op(function).unwrap().symbol_table(),
        "not a symbol table",
    );
    ctx.detach(copy).unwrap();
    assert_eq!(ctx.insert_symbol(module, copy).unwrap(), "f_0");
    ctx.replace_symbol_uses(module, "f", "f_0").unwrap();
    ctx.erase(function).unwrap();
    let table = ctx.op(module).unwrap().symbol_table().unwrap();
    assert_eq!(
        (table.get("f"), table.get("f_0").map(|op| op.id())),
        (None, Some(copy))
    );
    ctx.op(module).unwrap().verify().unwrap();
}

/// A table this large is indexed once it has been searched a few times.
#[test]
fn lookups_in_a_large_table_follow_every_edit() -> Result<()> {
    let source: String = (0..300)
        .map(|n| format!("func.func private @f{n}() "))
        .collect();
    let (mut ctx, module) = parsed(&source);
    let end = InsertionPoint::End(ctx.body(module)?);
    let lookup = |ctx: &Context, name: &str| {
        let table = ctx.op(module).unwrap();
        let expected = table.children().find(|op| op.symbol_name() == Some(name));
        for _ in 0..10 {
            assert_eq!(table.lookup_symbol(name), expected);
            assert_eq!(table.lookup_symbol("absent"), None);
        }
        expected.map(|op| op.id())
    };
    let [first, second, third] = ["f1", "f2", "f3"].map(|name| lookup(&ctx, name).unwrap());

    ctx.set_attribute(first, "sym_name", Attribute::string(&ctx, "renamed"))?;
    assert_eq!(
        [lookup(&ctx, "renamed"), lookup(&ctx, "f1")],
        [Some(first), None]
    );
    ctx.detach(second)?;
    assert_eq!(lookup(&ctx, "f2"), None);
    let copy = ctx.clone_op(second, end)?;
    assert_eq!(lookup(&ctx, "f2"), Some(copy));
    assert_eq!(ctx.insert_symbol(module, second)?, "f2_0");
    ctx.erase(copy)?;
    assert_eq!(
        [lookup(&ctx, "f2"), lookup(&ctx, "f2_0")],
        [None, Some(second)]
    );
    let twin = ctx.clone_op(third, end)?;
    assert_eq!(lookup(&ctx, "f3"), Some(third));
    ctx.erase(third)?;
    assert_eq!(lookup(&ctx, "f3"), Some(twin));
    let moved = ctx.parse_op("func.func private @moved()")?;
    ctx.move_op(moved, end)?;
    let name = [("sym_name", Attribute::string(&ctx, "made"))];
    let made = create(&mut ctx, OpSpec::new("t.symbol").attributes(&name), end)?;
    assert_eq!(
        [lookup(&ctx, "moved"), lookup(&ctx, "made")],
        [Some(moved), Some(made)]
    );
    let library = ctx.parse_module("func.func private @merged()")?;
    ctx.merge_symbols(module, library)?;
    assert!(lookup(&ctx, "merged").is_some());
    Ok(())
}
