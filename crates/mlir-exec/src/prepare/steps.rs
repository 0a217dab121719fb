//! Pass pipelines and transform-dialect schedules.

use mlir_core::{Context, InsertionPoint, Op, OpId, PassManager, PrintOptions, TransformOptions};

use crate::{Error, Result};

pub(super) const MAIN: &str = "__transform_main";
pub(super) const HOLDS_SEQUENCES: &str = "transform.with_named_sequence";

/// Whether text or bytecode names the entry of a schedule.
pub(crate) fn may_embed_schedule(source: &[u8]) -> bool {
    memchr::memmem::find(source, MAIN.as_bytes()).is_some()
}

/// Something that the user asked to run before the default pipeline.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) enum Step {
    Pipeline(String),
    Schedule(String),
}

impl Step {
    pub(crate) fn pipeline(&self) -> Option<&str> {
        match self {
            Self::Pipeline(text) => Some(text),
            Self::Schedule(_) => None,
        }
    }

    /// The same work as steps that cannot be cut further, so that checks can go in between.
    pub(super) fn parts(&self) -> Result<Vec<Self>> {
        let Self::Pipeline(text) = self else {
            return Ok(vec![self.clone()]);
        };
        // This also refuses a pipeline that does not parse, as a whole and before any of it runs.
        drop(manager(text)?);
        let inside = nested(text.trim()).filter(|(anchor, _)| *anchor == "builtin.module");
        let passes = single_passes(inside.map_or(text, |(_, inside)| inside));
        let whole = |pass| Self::Pipeline(format!("builtin.module({pass})"));
        Ok(passes.into_iter().map(whole).collect())
    }

    /// Whether this may put ops out of the checks' reach, by lowering them to the LLVM dialect.
    pub(super) fn may_reach_llvm(&self) -> Result<bool> {
        Ok(match self {
            // Printing spells out the passes of a named pipeline.
            Self::Pipeline(text) => manager(text)?.to_string().contains("llvm"),
            Self::Schedule(text) => text.contains("llvm"),
        })
    }

    pub(super) fn run(&self, ctx: &mut Context, module: OpId) -> Result<()> {
        match self {
            Self::Pipeline(text) => Ok(manager(text)?.run(ctx, module)?),
            Self::Schedule(text) => {
                let library = ctx.parse_module_named(text, "schedule")?;
                apply_library(ctx, module, library)
            }
        }
    }
}

fn manager(pipeline: &str) -> Result<PassManager<'static>> {
    let pipeline = pipeline.trim();
    if pipeline.starts_with("builtin.module(") {
        return Ok(PassManager::parse(pipeline)?);
    }
    let mut manager = PassManager::new("builtin.module");
    manager.add_pipeline(pipeline)?;
    Ok(manager)
}

/// The anchor and the contents of `anchor(...)`.
fn nested(item: &str) -> Option<(&str, &str)> {
    let (anchor, rest) = item
        .split_once('(')
        .filter(|(anchor, _)| !anchor.contains('{'))?;
    Some((anchor.trim(), rest.strip_suffix(')')?))
}

/// Each pass of a pipeline that parses, inside the anchors that it has there.
fn single_passes(pipeline: &str) -> Vec<String> {
    let (mut depth, mut quote) = (0, None);
    let ends_item = |character| {
        match (character, quote) {
            (_, Some(open)) => quote = Some(open).filter(|_| character != open),
            ('"' | '\'', _) => quote = Some(character),
            ('(' | '{', _) => depth += 1,
            (')' | '}', _) => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0 && quote.is_none()
    };
    let items = pipeline
        .split(ends_item)
        .map(str::trim)
        .filter(|item| !item.is_empty());
    let passes = |item: &str| match nested(item) {
        Some((anchor, inside)) => (single_passes(inside)
            .iter()
            .map(|pass| format!("{anchor}({pass})")))
        .collect(),
        None => vec![item.to_owned()],
    };
    items.flat_map(passes).collect()
}

/// Runs the main sequence of `library` on `module`, and erases `library`.
fn apply_library(ctx: &mut Context, module: OpId, library: OpId) -> Result<()> {
    let main = ctx
        .op(library)?
        .descendants()
        .find(|op| op.symbol_name() == Some(MAIN));
    let (main, holder) = main
        .and_then(|main| Some((main.id(), main.parent()?.id())))
        .ok_or_else(|| {
            Error::compile(format!(
                "the schedule has no `transform.named_sequence @{MAIN}`"
            ))
        })?;
    ctx.apply_transform(module, main, holder, &TransformOptions::default())?;
    ctx.erase(library)?;
    Ok(ctx.op(module)?.verify()?)
}

/// Takes out a schedule that the source holds beside its functions.
pub(super) fn take_embedded(ctx: &mut Context, module: OpId) -> Result<Option<Step>> {
    let is_schedule = |op: &Op<'_>| {
        op.name().starts_with("transform.")
            || (op.is_module() && op.attribute(HOLDS_SEQUENCES).is_some())
    };
    let parts: Vec<_> = ctx
        .op(module)?
        .children()
        .filter(is_schedule)
        .map(Op::id)
        .collect();
    if parts.is_empty() {
        return Ok(None);
    }
    let library = ctx.parse_module(format!("module attributes {{{HOLDS_SEQUENCES}}} {{}}"))?;
    let end = InsertionPoint::End(ctx.op(library)?.body()?.id());
    parts
        .into_iter()
        .try_for_each(|part| ctx.move_op(part, end))?;
    let mut options = PrintOptions::default();
    options.locations = true;
    let text = ctx.op(library)?.to_text(&options)?;
    ctx.erase(library)?;
    Ok(Some(Step::Schedule(text)))
}
