//! Loops and branches.

use super::{Emitter, Operand, Value};
use crate::model::Ty;

/// Hint 0 keeps a loop as it is written, since schedules choose their own unrolling and vectors.
/// Hint 1 also spares it the test for an interrupt: LLVM keeps that mark, and never adds it itself.
pub(super) const LOOP_HINTS: &str = r#"!0 = distinct !{!0, !2, !3}
!1 = distinct !{!1, !2, !3, !4}
!2 = !{!"llvm.loop.unroll.disable"}
!3 = !{!"llvm.loop.isvectorized", i32 1}
!4 = !{!"llvm.loop.licm_versioning.disable"}
!5 = distinct !{!5, !4, !6}
!6 = !{!"llvm.loop.unroll.full"}
"#;
/// How many of the innermost loops of a bounded nest are spared.
const SPARED_LOOPS: u32 = 2;
/// A loop of at most this many iterations is unrolled.
const UNROLLED_TRIPS: i64 = 4;

type Values<'e> = Vec<Value<'e>>;
/// Values, and the block that hands them on.
type Edge<'e> = (Values<'e>, u32);

impl Emitter {
    fn labels<const N: usize>(&self) -> [u32; N] {
        [(); N].map(|()| self.labels.replace(self.labels.get() + 1) + 1)
    }

    fn begin(&self, label: u32) {
        self.line(format_args!("b{label}:"));
        self.function.borrow_mut().block = label;
    }

    fn fork(&self, condition: Value<'_>, [then, otherwise]: [u32; 2], hint: &str) {
        self.line(format_args!(
            "br i1 {condition}, label %b{then}, label %b{otherwise}{hint}"
        ));
    }

    fn jump(&self, label: u32) {
        self.line(format_args!("br label %b{label}"));
    }

    /// `values` with the lanes of `shapes`, as the current block hands them on.
    fn edge<'e>(&self, values: &[Value<'e>], shapes: &[Value<'_>]) -> Edge<'e> {
        let pairs = values.iter().zip(shapes);
        let values = pairs
            .map(|(value, shape)| value.splat(shape.lanes))
            .collect();
        (values, self.function.borrow().block)
    }

    fn fresh_like(&self, values: &[Value<'_>]) -> Values<'_> {
        (values.iter().map(|value| self.fresh(value.ty, value.lanes))).collect()
    }

    fn phis(results: &[Value<'_>], [(a, from_a), (b, from_b)]: [&Edge<'_>; 2]) -> String {
        let phi = |(result, (a, b)): (&Value<'_>, (_, _))| {
            format!(
                "{result} = phi {} [{a}, %b{from_a}], [{b}, %b{from_b}]\n",
                result.type_text()
            )
        };
        results.iter().zip(a.iter().zip(b)).map(phi).collect()
    }

    /// Begins the block `label`, which both edges lead to.
    fn merge<'e>(&'e self, label: u32, edges: [&Edge<'e>; 2]) -> Values<'e> {
        let results = self.fresh_like(&edges[0].0);
        self.begin(label);
        self.function.borrow_mut().text += &Self::phis(&results, edges);
        results
    }

    /// Begins the block `label`, which is entered by `entry` and again by the edge that `body` gives.
    fn cycle<'e>(
        &'e self,
        label: u32,
        entry: &Edge<'e>,
        body: impl FnOnce(&[Value<'e>]) -> Edge<'e>,
    ) -> Edge<'e> {
        self.begin(label);
        let (carried, place) = (self.fresh_like(&entry.0), self.function.borrow().text.len());
        let back = body(&carried);
        let phis = Self::phis(&carried, [entry, &back]);
        self.function.borrow_mut().text.insert_str(place, &phis);
        back
    }

    /// A loop over `start..end` that carries values from one iteration to the next.
    pub fn fold<'e>(
        &'e self,
        (start, end): (impl Operand<'e>, Value<'e>),
        step: impl Operand<'e>,
        initial: &[Value<'e>],
        body: impl FnOnce(Value<'e>, &[Value<'e>]) -> Values<'e>,
    ) -> Values<'e> {
        self.fold_up_to(
            UNROLLED_TRIPS,
            [end.same(start), end, end.same(step)],
            initial,
            body,
        )
    }

    /// The same for the loops of a register tile, which are not unrolled. Nor do they count as loops
    /// that should look for an interrupt, since a call would push the sums out of their registers.
    pub fn fold_rolled<'e>(
        &'e self,
        (start, end): (Value<'e>, Value<'e>),
        initial: &[Value<'e>],
        body: impl FnOnce(Value<'e>, &[Value<'e>]) -> Values<'e>,
    ) -> Values<'e> {
        self.fold_up_to(0, [start, end, end.same(1)], initial, body)
    }

    fn fold_up_to<'e>(
        &'e self,
        unrolled_trips: i64,
        [start, end, step]: [Value<'e>; 3],
        initial: &[Value<'e>],
        body: impl FnOnce(Value<'e>, &[Value<'e>]) -> Values<'e>,
    ) -> Values<'e> {
        let mut is_unrolled = false;
        if let (Some(first), Some(end), Some(step @ 1..)) =
            (start.known(), end.known(), step.known())
        {
            match end.saturating_sub(first) {
                ..=0 => return initial.to_vec(),
                length if length <= step => return self.edge(&body(start, initial), initial).0,
                length => is_unrolled = length / step <= unrolled_trips,
            }
        }
        let [head, exit] = self.labels();
        let state = [initial, &[start]].concat();
        let mut entry = self.edge(&state, &state);
        self.fork(start.lt(end), [head, exit], "");
        let back = self.cycle(head, &entry, |carried| {
            let (&counter, carried) = carried.split_last().expect("the counter is last");
            let outer = self.height.replace(0);
            let mut next = body(counter, carried);
            let height = self.height.get() + u32::from(!is_unrolled && unrolled_trips > 0);
            self.height.set(outer.max(height));
            next.push(counter + step);
            let back = self.edge(&next, &state);
            let hint = match () {
                () if is_unrolled => ", !llvm.loop !5",
                () if self.is_bounded.get() && height <= SPARED_LOOPS => ", !llvm.loop !1",
                () => ", !llvm.loop !0",
            };
            self.fork(next[initial.len()].lt(end), [head, exit], hint);
            back
        });
        entry.0.pop();
        self.merge(exit, [&entry, &back])
    }

    /// Writes `loops`, of which the innermost end soon if `is_bounded`.
    pub fn bounded<T>(&self, is_bounded: bool, loops: impl FnOnce() -> T) -> T {
        let outer = self.is_bounded.replace(self.is_bounded.get() || is_bounded);
        let result = loops();
        self.is_bounded.set(outer);
        result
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

    /// A loop whose `before` gives the condition, and the values for `after` or for the result.
    pub fn repeat<'e>(
        &'e self,
        initial: &[Value<'e>],
        before: impl FnOnce(&[Value<'e>]) -> (Value<'e>, Values<'e>),
        after: impl FnOnce(&[Value<'e>]) -> Values<'e>,
    ) -> Values<'e> {
        let ([head, body, exit], mut results) = (self.labels(), Vec::new());
        let entry = self.edge(initial, initial);
        self.jump(head);
        self.cycle(head, &entry, |carried| {
            let condition;
            (condition, results) = before(carried);
            self.fork(condition, [body, exit], "");
            self.begin(body);
            let back = self.edge(&after(&results), initial);
            self.jump(head);
            back
        });
        self.begin(exit);
        results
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
        let [taken, not_taken, exit] = self.labels();
        self.fork(condition, [taken, not_taken], "");
        self.begin(taken);
        let shapes = then();
        let first = self.edge(&shapes, &shapes);
        self.jump(exit);
        self.begin(not_taken);
        let second = self.edge(&otherwise(), &shapes);
        self.jump(exit);
        self.merge(exit, [&first, &second])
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
