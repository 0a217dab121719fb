//! The transform dialect's interpreter.

use crate::context::{destroy_roots, global::register_passes};
use crate::{Context, Error, ErrorKind, InsertionPoint, Op, OpId, Result, stack, sys};
use std::mem::ManuallyDrop;

/// How a transform script is run. Set the fields of [`TransformOptions::default`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransformOptions {
    /// Requires the script to have one top-level transform op. On at first.
    pub single_top_level_op: bool,
}

impl Default for TransformOptions {
    fn default() -> Self {
        Self {
            single_top_level_op: true,
        }
    }
}

/// Copies the symbol table around a sequence. Gives a root that holds the copy, for the caller to
/// destroy; the copy of the sequence; and a library that completes it.
fn copy_script(
    script: Op<'_>,
    library: Op<'_>,
) -> Result<(sys::MlirOperation, sys::MlirOperation, sys::MlirOperation)> {
    let table = script.parent().filter(|table| table.is_module());
    let table = table.ok_or_else(|| Error::invalid("the sequence must be directly in a module"))?;
    let position = table.children().take_while(|&op| op != script).count();
    let (holder, copy) = table.scratch_copy();
    // SAFETY: the copy is live, and no id is asked of it.
    let sequence = unsafe { Op::new(script.context(), copy) }
        .children()
        .nth(position);
    let sequence = sequence.expect("a copy has the same children").as_raw();
    let library = if library.contains(script) {
        copy
    } else {
        library.as_raw()
    };
    Ok((ManuallyDrop::new(holder).op(), sequence, library))
}

impl Context {
    /// Applies a `transform.named_sequence`, which may include others of `library`, to a payload op.
    ///
    /// A script can reach and erase anything in the payload's tree, whose root must be a module. So
    /// every id in that tree goes stale, but the root's. MLIR's checks for stale transform handles are
    /// always on, since a script could otherwise read freed ops. The script runs from a copy of its
    /// module, and fails if it would replace the root of the payload's tree.
    pub fn apply_transform(
        &mut self,
        payload: OpId,
        sequence: OpId,
        library: OpId,
        options: &TransformOptions,
    ) -> Result<()> {
        let (target, script, symbols) = (self.op(payload)?, self.op(sequence)?, self.op(library)?);
        if script.name() != "transform.named_sequence"
            || script
                .body()
                .map_or(true, |body| body.argument_count() == 0)
        {
            return Err(Error::invalid(format!(
                "expected a transform.named_sequence with a body and an argument, not {}",
                script.describe()
            )));
        }
        if !symbols.is_module() || !target.root().is_module() {
            return Err(Error::invalid(
                "the transform library, and the root of the payload's tree, must be modules",
            ));
        }
        script.check_sound_tree()?;
        symbols.check_sound_tree()?;
        register_passes();
        let (root, target) = (target.root().id(), target.as_raw());
        // MLIR merges the library into the script's module, and a script can erase its own tree.
        let (holder, script, symbols) = copy_script(script, symbols)?;
        let applied = self.hand_over(root).and_then(|_| {
            // SAFETY: the ops are live, sound and of the right kinds, and no id names anything that
            // the script can erase. The options are destroyed after their use.
            let applied = self.require(ErrorKind::Pass, "the transform script failed", || unsafe {
                let native = sys::mlirTransformOptionsCreate();
                sys::mlirTransformOptionsEnableExpensiveChecks(native, true);
                sys::mlirTransformOptionsEnforceSingleTopLevelTransformOp(
                    native,
                    options.single_top_level_op,
                );
                let applied = stack::for_ir(|| {
                    sys::mlirTransformApplyNamedSequence(target, script, symbols, native)
                });
                sys::mlirTransformOptionsDestroy(native);
                applied.value != 0
            });
            self.take_back(root)
                .and(self.take_hook_failure())
                .and(applied)
        });
        // SAFETY: the copy is a root that no id names and nothing uses.
        unsafe { destroy_roots(&[holder]) };
        applied
    }

    /// Copies the symbols of `library` into `target`, renaming private ones that clash, and filling
    /// declarations with definitions. If any name clashes, every id inside `target` goes stale.
    pub fn merge_symbols(&mut self, target: OpId, library: OpId) -> Result<()> {
        let (into, from) = (self.op(target)?, self.op(library)?);
        for table in [into, from] {
            table.check_symbol_table()?;
            table.check_sound_tree()?;
        }
        self.check_can_run_on(into)?;
        crate::edit::check_room(into.block(), from.height())?;
        let symbols = into.symbol_table()?;
        let clashes = from
            .children()
            .filter_map(|op| op.symbol_name())
            .any(|name| symbols.get(name).is_some());
        let raw = [into.as_raw(), from.as_raw()];
        drop(symbols);
        // A merge that fails may have renamed symbols, so it is tried on a copy first.
        let merge = |ctx: &Self, into| {
            let merge = || {
                // SAFETY: both are live, sound symbol tables. Only clashing symbols of `into` are erased.
                stack::for_ir(|| unsafe { sys::mlirMergeSymbolsIntoFromClone(into, raw[1]) }).value
                    != 0
            };
            ctx.require(
                ErrorKind::InvalidArgument,
                "the symbols could not be merged",
                merge,
            )
        };
        if clashes {
            let trial = self.clone_op(target, InsertionPoint::Detached)?;
            let merged = merge(self, self.op(trial)?.as_raw());
            self.erase(trial).and(merged)?;
            self.invalidate_inside(target)?;
        }
        self.note_edit();
        self.forget_symbols();
        self.record_edit_of(target, false)?;
        merge(self, raw[0])
    }
}
