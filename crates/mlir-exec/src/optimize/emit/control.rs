//! Loops and branches.

use super::{Emitter, Operand, Value, join, names, types};
use crate::optimize::model::Ty;

/// Schedules choose their own unrolling and vectors. LLVM's would only add compile time.
const AS_WRITTEN: &str =
    "vectorize = <disable = true>, interleave = <count = 1 : i32>, unroll = <disable = true>";
/// Spares a loop the test for an interrupt. LLVM keeps this hint, and never adds it itself.
const ENDS_SOON: &str = ", licm = <versioningDisable = true>";
/// How many of the innermost loops of a bounded nest are spared.
const SPARED_LOOPS: u32 = 2;

type Values<'e> = Vec<Value<'e>>;

impl Emitter {
    /// The text that `write` produces, and its result.
    fn region<T>(&self, write: impl FnOnce() -> T) -> (String, T) {
        self.current(|function| function.regions.push(String::new()));
        let result = write();
        (
            self.current(|function| function.regions.pop())
                .expect("the region is open"),
            result,
        )
    }

    /// Runs `write` and throws its code away.
    pub fn rehearse<T>(&self, write: impl FnOnce() -> T) -> T {
        self.open.borrow_mut().push(super::Function::default());
        let result = self.region(write).1;
        self.open.borrow_mut().pop();
        result
    }

    fn fresh_like(&self, values: &[Value<'_>]) -> Values<'_> {
        values
            .iter()
            .map(|value| self.fresh(value.ty, value.lanes))
            .collect()
    }

    fn terminate(&self, terminator: &str, values: &[Value<'_>]) {
        let colon = if values.is_empty() { "" } else { ":" };
        self.line(&format!(
            "{terminator} {} {colon} {}",
            names(values),
            types(values)
        ));
    }

    fn yield_like(&self, values: &[Value<'_>], shapes: &[Value<'_>]) {
        let values: Vec<_> = values
            .iter()
            .zip(shapes)
            .map(|(value, shape)| value.splat(shape.lanes))
            .collect();
        self.terminate("scf.yield", &values);
    }

    fn define_all(&self, shapes: &[Value<'_>], text: &str) -> Values<'_> {
        let results = self.fresh_like(shapes);
        let equals = if results.is_empty() { "" } else { "=" };
        self.line(&format!("{} {equals} {text}", names(&results)));
        results
    }

    /// A loop over `start..end` that carries values from one iteration to the next.
    pub fn fold<'e>(
        &'e self,
        (start, end): (impl Operand<'e>, Value<'e>),
        step: impl Operand<'e>,
        initial: &[Value<'e>],
        body: impl FnOnce(Value<'e>, &[Value<'e>]) -> Values<'e>,
    ) -> Values<'e> {
        let (start, step) = (end.same(start), end.same(step));
        let mut is_unrolled = false;
        if let (Some(first), Some(end), Some(step @ 1..)) =
            (start.known(), end.known(), step.known())
        {
            match end.saturating_sub(first) {
                ..=0 => return initial.to_vec(),
                length if length <= step => {
                    let results = body(start, initial);
                    return results
                        .iter()
                        .zip(initial)
                        .map(|(value, shape)| value.splat(shape.lanes))
                        .collect();
                }
                length if length / step <= 4 => is_unrolled = true,
                _ => {}
            }
        }
        let (counter, carried) = (self.fresh(end.ty, 1), self.fresh_like(initial));
        let outer = self.height.replace(0);
        let (body, ()) = self.region(|| self.yield_like(&body(counter, &carried), initial));
        let height = self.height.get() + u32::from(!is_unrolled);
        self.height.set(outer.max(height));
        let hint = if self.is_bounded && height <= SPARED_LOOPS {
            ENDS_SOON
        } else {
            ""
        };
        let annotation = match is_unrolled {
            true => String::new(),
            false => format!("{{loop_annotation = #llvm.loop_annotation<{AS_WRITTEN}{hint}>}}"),
        };
        let mut head = format!("scf.for {counter} = {start} to {end} step {step}");
        if !initial.is_empty() {
            let pairs = join(carried.iter().zip(initial), |(name, value)| {
                format!("{name} = {value}")
            });
            head += &format!(" iter_args({pairs}) -> ({})", types(initial));
        }
        self.define_all(
            initial,
            &format!("{head} : {} {{\n{body}}} {annotation}", end.ty),
        )
    }

    /// A loop over `start..end`.
    pub fn each<'e>(
        &'e self,
        range: (impl Operand<'e>, Value<'e>),
        step: impl Operand<'e>,
        body: impl FnOnce(Value<'e>),
    ) {
        self.fold(range, step, &[], |counter, _| {
            body(counter);
            Vec::new()
        });
    }

    /// A loop over `start..end` in blocks of `size`, each given as its start and end.
    pub fn blocks<'e>(
        &'e self,
        range: (impl Operand<'e>, Value<'e>),
        size: impl Operand<'e>,
        body: impl FnOnce(Value<'e>, Value<'e>),
    ) {
        self.each(range, size, |start| {
            body(start, (start + size).min(range.1))
        });
    }

    /// `scf.while`: `before` gives the condition, and the values for `after` or for the result.
    pub fn repeat<'e>(
        &'e self,
        initial: &[Value<'e>],
        before: impl FnOnce(&[Value<'e>]) -> (Value<'e>, Values<'e>),
        after: impl FnOnce(&[Value<'e>]) -> Values<'e>,
    ) -> Values<'e> {
        let carried = self.fresh_like(initial);
        let (before, passed) = self.region(|| {
            let (condition, passed) = before(&carried);
            self.terminate(&format!("scf.condition({condition})"), &passed);
            self.fresh_like(&passed)
        });
        let (after, ()) = self.region(|| self.yield_like(&after(&passed), initial));
        let pairs = join(carried.iter().zip(initial), |(name, value)| {
            format!("{name} = {value}")
        });
        let parameters = join(&passed, |value| format!("{value}: {}", value.type_text()));
        let signature = format!("({}) -> ({})", types(initial), types(&passed));
        self.define_all(&passed, &format!("scf.while ({pairs}) : {signature} {{\n{before}}} do {{\n^bb0({parameters}):\n{after}}}"))
    }

    /// A branch with results, which take their lanes from `then`.
    pub fn choose<'e>(
        &'e self,
        condition: Value<'e>,
        then: impl FnOnce() -> Values<'e>,
        otherwise: impl FnOnce() -> Values<'e>,
    ) -> Values<'e> {
        debug_assert!(condition.ty == Ty::BOOL && condition.is_scalar());
        match condition.known() {
            Some(0) => return otherwise(),
            Some(_) => return then(),
            None => {}
        }
        let (then, shapes) = self.region(|| {
            let values = then();
            self.terminate("scf.yield", &values);
            values
        });
        let (otherwise, ()) = self.region(|| self.yield_like(&otherwise(), &shapes));
        let head = format!("scf.if {condition} -> ({})", types(&shapes));
        self.define_all(
            &shapes,
            &format!("{head} {{\n{then}}} else {{\n{otherwise}}}"),
        )
    }

    pub fn branch<'e>(
        &'e self,
        condition: Value<'e>,
        then: impl FnOnce(),
        otherwise: impl FnOnce(),
    ) {
        self.choose(
            condition,
            || (then(), Vec::new()).1,
            || (otherwise(), Vec::new()).1,
        );
    }

    pub fn when<'e>(&'e self, condition: Value<'e>, then: impl FnOnce()) {
        self.branch(condition, then, || {});
    }
}
