//! Hooks and conversion patterns that do things at random. Whatever they do, the IR must stay sound.

use super::{demo, run, with_op};
use crate::text;
use mlir_core::convert::{Conversion, TypeConverter};
use mlir_core::define::{Arity, OpDefinition, Trait};
use mlir_core::dialects::arith;
use mlir_core::{Builder, Error, InsertionPoint, Op, OpId, Result, Type, Value, ValueId};
use proptest::prelude::*;
use std::sync::{Arc, Mutex};

const SOURCE: &str = "func.func @f(%a: i32, %c: i1) -> i32 {
  %x = t.op %a
  %y = demo.scope -> i32 { %i = t.op %x  %j = demo.twice %i : i32  demo.yield %j : i32 }
  cf.cond_br %c, ^left, ^end(%y : i32)
^left:
  %z = t.op %y
  demo.jump ^end(%z : i32)
^end(%r: i32):
  %w = t.op %r
  return %w : i32
}
func.func @g(%a: i32) -> i32 { %x = t.op %a  return %x : i32 }";

/// The choices that are left, and every id that a hook has seen.
#[derive(Default)]
struct Script {
    choices: Vec<u8>,
    ops: Vec<OpId>,
    values: Vec<ValueId>,
}

impl Script {
    fn choose(&mut self, count: usize) -> usize {
        usize::from(self.choices.pop().unwrap_or(0)) % count
    }

    /// Mostly a recent item, since old ones are stale.
    fn pick<T: Copy>(&mut self, all: fn(&Self) -> &Vec<T>) -> T {
        let back = self.choose(all(self).len().min(24));
        all(self)[all(self).len() - 1 - back]
    }

    fn look_around(&mut self, op: Op<'_>) {
        for other in op.root().descendants().chain([op]) {
            self.ops.push(other.id());
            self.values
                .extend(other.results().chain(other.operands()).map(Value::id));
        }
    }

    /// Makes some edits, any of which may be refused, and gives a value or nothing.
    fn edit(&mut self, b: &mut Builder<'_>, op: OpId) -> Result<Option<ValueId>> {
        self.look_around(b.op(op)?);
        let i64 = Type::i64(b);
        for _ in 0..self.choose(5) {
            let (other, value) = (self.pick(|s| &s.ops), self.pick(|s| &s.values));
            let made = match self.choose(12) {
                0..=2 => arith::addi(b, value, self.pick(|s| &s.values)).map(Some),
                3 => demo::twice(&mut b.at(InsertionPoint::Detached), value).map(Some),
                4 => b.erase(other).map(|()| None),
                5 => b
                    .move_op(other, InsertionPoint::Before(self.pick(|s| &s.ops)))
                    .map(|()| None),
                6 => b.set_operand(other, 0, value).map(|()| None),
                7 => b.set_type(value, i64).map(|()| None),
                8 => {
                    let at = b.insertion_point();
                    b.clone_op(other, at)
                        .and_then(|copy| b.result(copy, 0))
                        .map(Some)
                }
                9 => run(b, other, "canonicalize").map(|()| None),
                10 => b
                    .pin(other)
                    .map(|()| (b.unpin(other), b.collect_all(), None).2),
                _ => b.op(other).and_then(Op::verify).map(|()| None),
            };
            if let Ok(Some(value)) = made {
                self.values.push(value);
                self.ops.extend(value.defining_op());
            }
        }
        match self.choose(8) {
            0 | 1 => Ok(None),
            2 => Err(Error::callback("the script fails here")),
            _ => Ok(Some(self.pick(|s| &s.values))),
        }
    }
}

/// A hook that is re-entered finds the script in use, and does nothing.
fn scripted_op(script: &Arc<Mutex<Script>>) -> OpDefinition {
    let [folder, pattern] = [(); 2].map(|()| Arc::clone(script));
    let op = OpDefinition::new("op").syntax("$x").traits([Trait::Pure]);
    op.operand("x", Arity::One, "i32")
        .result("y", Arity::One, "i32")
        .fold(move |op, _| {
            let Ok(mut script) = folder.try_lock() else {
                return Ok(None);
            };
            script.look_around(op);
            Ok((script.choose(8) == 1).then(|| vec![script.pick(|s| &s.values).into()]))
        })
        .canonicalize(move |b, op| {
            let Ok(mut script) = pattern.try_lock() else {
                return Ok(None);
            };
            Ok(script.edit(b, op)?.map(|value| vec![value]))
        })
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn random_hooks_leave_sound_ir(choices in prop::collection::vec(any::<u8>(), 0..120)) {
        let script = Arc::new(Mutex::new(Script { choices, ..Script::default() }));
        let mut ctx = with_op(scripted_op(&script)).unwrap();
        let module = ctx.parse_module(SOURCE).unwrap();
        for passes in ["canonicalize", "sccp", "inline"] {
            let outcome = run(&mut ctx, module, passes);
            prop_assert!(!format!("{outcome:?}").contains("panicked"), "{outcome:?}");
            prop_assert!(ctx.op(module).unwrap().verify().is_ok(), "{}", text(&ctx, module));
            prop_assert_eq!(ctx.roots(), [module]);
        }
        prop_assert!(script.lock().unwrap().ops.iter().all(|&op| !ctx.is_valid(op)));
    }

    #[test]
    fn random_conversions_finish_or_change_nothing(choices in prop::collection::vec(any::<u8>(), 0..120)) {
        let mut script = Script { choices, ..Script::default() };
        let mut ctx = with_op(scripted_op(&Arc::default())).unwrap();
        let module = ctx.parse_module(SOURCE).unwrap();
        let before = text(&ctx, module);
        let mut conversion = Conversion::new(TypeConverter::new());
        conversion.illegal("t").pattern("t.op", |r| {
            let op = r.matched();
            let value = script.edit(r, op)?.ok_or_else(|| Error::decline("the script declines"))?;
            r.replace(&[value])
        });
        conversion.pattern("t.op", |r| r.replace(&r.all_operands()));
        match conversion.apply_partial(&mut ctx, module) {
            Ok(()) => {
                let after = text(&ctx, module);
                prop_assert!(!after.contains("t.op") && ctx.parse_module(&after).is_ok(), "{after}");
            }
            Err(error) => {
                prop_assert!(!error.to_string().contains("panicked"), "{error}");
                prop_assert_eq!(text(&ctx, module), before);
            }
        }
    }
}
