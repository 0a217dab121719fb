use crate::*;
use mlir_core::ErrorKind::{Export, Parse, Verification};
use mlir_core::{Attribute, PassManager, PrintOptions, Severity, Type};
use std::sync::mpsc;

fn options(set: impl FnOnce(&mut PrintOptions)) -> PrintOptions {
    let mut options = PrintOptions::default();
    set(&mut options);
    options
}

#[test]
fn a_source_parses_the_same_however_it_was_saved() {
    let source = format!("// Café\n{FUNCTION}");
    let (mut ctx, module) = parsed(&source);
    let utf16 = |mark: &str, unit: fn(u16) -> [u8; 2]| {
        format!("{mark}{source}")
            .encode_utf16()
            .flat_map(unit)
            .collect::<Vec<_>>()
    };
    let saved = [
        format!("\u{feff}{}", source.replace('\n', "\r\n")).into_bytes(),
        utf16("\u{feff}", u16::to_le_bytes),
        utf16("\u{feff}", u16::to_be_bytes),
        source.replace('\n', "\r").into_bytes(),
        [
            b"// Caf\xe9 in Latin-1\n",
            FUNCTION.as_bytes(),
            b" // no final newline",
        ]
        .concat(),
        ctx.op(module).unwrap().to_bytecode().unwrap(),
        ctx.op(module).unwrap().to_bytecode_version(1).unwrap(),
    ];
    for bytes in saved {
        let again = ctx.parse_module(bytes).unwrap();
        assert_eq!(text(&ctx, again), text(&ctx, module));
    }
}

#[test]
fn bad_sources_name_the_cause_and_leave_nothing() {
    let (mut ctx, module) = parsed(FUNCTION);
    let error = ctx
        .parse_module_named("\nfunc.func @f( {", "k.mlir")
        .unwrap_err();
    assert_eq!(
        error.diagnostics()[0]
            .position
            .as_ref()
            .unwrap()
            .to_string(),
        "k.mlir:2:14"
    );
    assert_refused(
        ctx.parse_module("func.func private @f() func.func private @f()"),
        Parse,
        "note: see existing symbol",
    );
    let zeroed = format!("{FUNCTION}{}\0\0", "\n".repeat(2000));
    let wrong: [(&[u8], _); 10] = [
        (b"\x93NUMPY\x01\x00", "a NumPy array"),
        (b"BC\xc0\xde\x35\x14", "LLVM bitcode"),
        (b"; ModuleID = 'a.c'", "LLVM IR"),
        (b"\x7fELF\x02\x01", "ELF"),
        (b"\xff\xfe\0\0m\0\0\0", "UTF-32"),
        (b"\xff\xfem\0o", "UTF-16, but is cut short"),
        (b"m\0o\0", "UTF-16 without a byte order mark"),
        (b"\x01\x02\0\x03", "binary data"),
        (zeroed.as_bytes(), "line 2005: it holds a NUL"),
        (
            &FUNCTION.as_bytes()[..FUNCTION.len() - 2],
            "line 1 is never closed",
        ),
    ];
    for (source, words) in wrong {
        assert_refused(ctx.parse_module(source), Parse, words);
    }

    assert_refused(ctx.parse_op_named("", "empty"), Parse, "holds 0");
    assert_refused(
        ctx.parse_op_named("linalg.yield", "orphan"),
        Parse,
        "linalg.yield",
    );
    assert_refused(
        ctx.parse_file("no such file.mlir"),
        ErrorKind::Io,
        "no such file.mlir",
    );
    let bytecode = ctx.op(module).unwrap().to_bytecode().unwrap();
    (1..bytecode.len())
        .for_each(|length| assert_refused(ctx.parse_module(&bytecode[..length]), Parse, ""));
    assert_eq!(ctx.roots(), [module]);
}

#[test]
fn damaged_bytecode_is_refused() {
    let (mut ctx, module) = parsed(FUNCTION);
    let bytes = ctx.op(module).unwrap().to_bytecode().unwrap();
    for length in 4..bytes.len() {
        assert_refused(ctx.parse_module(&bytes[..length]), Parse, "the bytecode is");
    }
    let header = bytes.iter().position(|&byte| byte == 0).unwrap();
    for at in header + 1..bytes.len() {
        for bit in 0..8 {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1 << bit;
            assert_refused(ctx.parse_module(flipped), Parse, "the bytecode is");
        }
    }
    let as_text = String::from_utf8_lossy(&bytes);
    assert_refused(ctx.parse_module(&*as_text), Parse, "as if it were text");

    // Other writers add no checksum.
    let mut foreign = bytes.clone();
    foreign[5..header].fill(b'x');
    ctx.parse_module(&foreign).unwrap();
    let mut crashes = 0;
    for at in (header + 1..foreign.len()).filter(|_| cfg!(target_os = "linux")) {
        for bit in 0..8 {
            foreign[at] ^= 1 << bit;
            let error = ctx.parse_module(&foreign).err();
            crashes += usize::from(
                error.is_some_and(|error| error.to_string().contains("cannot get through")),
            );
            foreign[at] ^= 1 << bit;
        }
        if crashes > 1 {
            break;
        }
    }
    assert_eq!(crashes > 0, cfg!(target_os = "linux"));
}

#[test]
fn a_resource_survives_elision_and_bytecode_at_any_alignment() -> Result<()> {
    let (mut ctx, module) = parsed("");
    let [none, short, long] = [0, 2, 64].map(|size| Type::tensor(&ctx, &[size], Type::i8(&ctx)));
    let resources = [
        Attribute::dense_resource_from_bytes(&ctx, none?, "none", [], Some(1 << 32))?,
        Attribute::dense_resource(&ctx, short?, "short", vec![0xab_u8; 2])?,
        Attribute::dense_resource(&ctx, long?, "long", vec![0xcd_u8; 64])?,
    ];
    ctx.set_attribute(module, "t.all", Attribute::array(&ctx, &resources)?)?;
    let elided = ctx
        .op(module)?
        .to_text(&options(|o| o.elide_resources_above = Some(40)))?;
    assert!(
        elided.contains("ABAB") && !elided.contains("CD"),
        "{elided}"
    );
    let (whole, bytes) = (text(&ctx, module), ctx.op(module)?.to_bytecode()?);
    assert!(whole.contains(&"CD".repeat(64)));
    let mut other = context();
    let again = other.parse_module(bytes)?;
    assert_eq!(text(&other, again), whole);
    Ok(())
}

#[test]
fn printing_follows_its_options() {
    let (ctx, module) = parsed(
        "func.func @f() { %w = arith.constant dense<[1, 2, 3]> : tensor<3xi8> loc(\"weights\")  return }",
    );
    let (function, constant) = (
        ctx.op(find(&ctx, module, "func.func")).unwrap(),
        ctx.op(find(&ctx, module, "arith.constant")).unwrap(),
    );
    let shows = |options: PrintOptions, words| {
        assert!(
            function.to_text(&options).unwrap().contains(words),
            "{words}"
        )
    };
    shows(options(|o| o.generic = true), "\"arith.constant\"");
    shows(
        options(|o| (o.locations, o.local_scope) = (true, true)),
        "loc(\"weights\")",
    );
    shows(options(|o| o.names_from_locations = true), "%weights");
    shows(options(|o| o.elide_elements_above = Some(2)), "__elided__");
    shows(options(|o| o.skip_regions = true), "{...}");
    let printer = function.printer(&PrintOptions::default()).unwrap();
    assert_eq!(
        printer.value_name(constant.result(0).unwrap()).unwrap(),
        "%cst"
    );
    assert!(function.body().unwrap().to_string().ends_with("return\n"));
    assert_invalid(printer.op(ctx.op(module).unwrap()), "covers only");
}

#[test]
fn ir_that_does_not_verify_prints_generically_and_is_not_exported() {
    let (mut ctx, module) = parsed(FUNCTION);
    let add = find(&ctx, module, "arith.addi");
    ctx.set_operands(add, &[]).unwrap();
    let view = ctx.op(module).unwrap();
    assert!(view.to_string().contains("\"arith.addi\"()"));
    assert_refused(
        view.to_text(&options(|o| o.assume_verified = true)),
        Verification,
        "expected 2 operands",
    );
    assert_refused(view.to_bytecode(), Verification, "expected 2 operands");
    assert_refused(view.to_llvm_ir(), Verification, "expected 2 operands");
}

#[test]
fn a_use_of_another_tree_does_not_verify() {
    let (mut ctx, module) =
        parsed("%t = arith.constant true  scf.if %t { \"t.use\"(%t) : (i1) -> () }");
    let (constant, branch) = (
        find(&ctx, module, "arith.constant"),
        find(&ctx, module, "scf.if"),
    );
    assert_refused(
        ctx.op(branch).unwrap().to_bytecode(),
        Export,
        "self-contained",
    );
    let alone = ctx.op(constant).unwrap().to_bytecode().unwrap();
    let alone = ctx.parse_op_named(alone, "constant").unwrap();
    assert_eq!(text(&ctx, alone), "%true = arith.constant true\n");
    ctx.detach(constant).unwrap();
    assert_refused(
        ctx.op(branch).unwrap().verify(),
        Verification,
        "another tree",
    );
    assert!(text(&ctx, module).contains("UNKNOWN SSA VALUE"));
}

#[test]
fn lowered_ir_exports_to_llvm() {
    let (mut ctx, module) = parsed(FUNCTION);
    assert_refused(ctx.op(module).unwrap().to_llvm_ir(), Export, "func.func");
    PassManager::parse("builtin.module(convert-to-llvm)")
        .unwrap()
        .run(&mut ctx, module)
        .unwrap();
    assert!(
        ctx.op(module)
            .unwrap()
            .to_llvm_ir()
            .unwrap()
            .contains("add i32 %0, %0")
    );
    assert_refused(
        ctx.op(find(&ctx, module, "llvm.func"))
            .unwrap()
            .to_llvm_ir(),
        Export,
        "only a module",
    );
}

#[test]
fn handlers_are_asked_newest_first_and_may_panic() {
    let (ctx, (sender, received)) = (context(), mpsc::channel());
    let location = Location::file(&ctx, "a.src", 1, 2);
    ctx.attach_diagnostic_handler(move |diagnostic| sender.send(diagnostic.to_string()).is_ok());
    let quiet = ctx.attach_diagnostic_handler(|diagnostic| diagnostic.message == "quiet");
    for message in ["quiet", "loud"] {
        ctx.emit(Severity::Warning, location, message).unwrap();
    }
    assert_eq!(
        received.try_iter().collect::<Vec<_>>(),
        ["a.src:1:2: warning: loud"]
    );
    assert!(ctx.detach_diagnostic_handler(quiet) && !ctx.detach_diagnostic_handler(quiet));
    ctx.attach_diagnostic_handler(|_| panic!("boom"));
    assert_refused(
        ctx.emit(Severity::Remark, location, "any"),
        ErrorKind::Callback,
        "boom",
    );
}

#[test]
fn a_decimal_integer_too_long_to_parse_soon_is_refused() {
    let (ctx, digits) = (context(), "1".repeat(30_000));
    let parse = |text: String| mlir_core::Attribute::parse(&ctx, &text);
    let decimal = parse(format!("{digits} : i131072"));
    assert_refused(decimal, ErrorKind::Parse, "write it in hexadecimal");
    parse(format!("0x{digits} : i131072")).unwrap();
}

#[test]
fn a_character_that_cannot_be_seen_is_named() {
    for (source, words) in [
        ("// é\nmodule {\u{a0}}".as_bytes(), "line 2 has U+00A0"),
        ("module {} \u{feff}".as_bytes(), "U+FEFF"),
        (b"module {\xa0}", "0xA0"),
    ] {
        assert_refused(context().parse_module(source), ErrorKind::Parse, words);
    }
}

#[test]
fn a_float_of_too_many_digits_is_refused() {
    let ctx = context();
    let third =
        |digits| mlir_core::Attribute::parse(&ctx, &format!("0.{} : f64", "3".repeat(digits)));
    assert_eq!(third(15_999).unwrap().to_f64(&ctx).unwrap(), 1.0 / 3.0);
    assert_refused(third(40_000), ErrorKind::Parse, "digits");
}

#[test]
fn a_name_loses_only_the_bytes_that_are_not_utf8() {
    let (ctx, module) = parsed(r#"module attributes {"t.\E9x"} {} loc("caf\E9.py":1:2)"#);
    let op = ctx.op(module).unwrap();
    assert_eq!(op.attributes()[0].0, "t.\u{fffd}x");
    let kind = op.location().kind(&ctx).unwrap();
    assert!(matches!(
        kind,
        mlir_core::LocationKind::File {
            name: "caf\u{fffd}.py",
            ..
        }
    ));
}
