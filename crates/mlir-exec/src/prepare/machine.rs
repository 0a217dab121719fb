//! Tells a module which machine it is for, before anything in it is folded or sized.

use mlir_core::Attribute;

use crate::ir::Module;
use crate::{Error, Result, Target};

/// The processor and the system of a triple, under one spelling.
fn processor_and_system(triple: &str) -> (&str, Option<&'static str>) {
    let processor = match triple.split('-').next().unwrap_or_default() {
        "arm64" => "aarch64",
        "amd64" => "x86_64",
        other => other,
    };
    let systems = [
        ("linux", "linux"),
        ("darwin", "apple"),
        ("macos", "apple"),
        ("windows", "windows"),
    ];
    let system = systems.into_iter().find(|(word, _)| triple.contains(word));
    (processor, system.map(|(_, system)| system))
}

/// Whether a layout agrees with every machine that we support: little-endian, with 64-bit pointers.
fn suits_us(layout: &str) -> bool {
    let is_foreign = |part: &str| match part.split(':').collect::<Vec<_>>()[..] {
        ["E"] => true,
        ["p" | "p0", bits, ..] => bits != "64",
        _ => false,
    };
    !layout.split('-').any(is_foreign)
}

/// Gives the module the triple and data layout of `target`. One for another machine is refused.
pub(crate) fn adopt_machine(module: &mut Module<'_>, target: &Target) -> Result<()> {
    const TRIPLE: &str = "llvm.target_triple";
    const LAYOUT: &str = "llvm.data_layout";
    let (root, ctx) = (module.root()?, &*module.ctx);
    let text = |name| root.attribute(name).map_or(Ok(""), |text| text.to_str(ctx));
    let (triple, layout) = (text(TRIPLE)?, text(LAYOUT)?);
    let (theirs, ours) = (
        processor_and_system(triple),
        processor_and_system(&target.triple),
    );
    let spec = root
        .attribute("dlti.dl_spec")
        .map_or(Ok(String::new()), |spec| spec.to_text(ctx))?;
    let has_narrow_index = spec.split(['<', ',']).any(|entry| {
        entry
            .trim()
            .strip_prefix("index = ")
            .is_some_and(|bits| !bits.starts_with("64"))
    });
    let foreign = if !triple.is_empty()
        && (theirs.0 != ours.0 || theirs.1.is_some_and(|system| Some(system) != ours.1))
    {
        format!("the target triple {triple}")
    } else if !suits_us(layout) {
        format!("the data layout {layout}")
    } else if has_narrow_index || spec.contains("\"big\"") {
        format!("the data layout {spec}")
    } else {
        for (name, text) in [(TRIPLE, &target.triple), (LAYOUT, &target.data_layout()?)] {
            module
                .ctx
                .set_attribute(module.id, name, Attribute::string(module.ctx, text))?;
        }
        return Ok(());
    };
    Err(Error::compile(format!(
        "the module has {foreign}, but the code is for {}; remove that attribute",
        target.triple
    )))
}
