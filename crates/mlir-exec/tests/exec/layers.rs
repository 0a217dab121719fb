//! Imports point one way: from each module that `lib.rs` declares to those that it declares earlier.

use std::collections::HashMap;
use std::path::Path;

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !(c.is_alphanumeric() || c == '_'))
}

/// The first name of each path that starts with `crate::`, comments aside.
fn imports(text: &str) -> Vec<String> {
    let lines = text
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    let code: String = lines.collect();
    let names = |rest: &str| -> Vec<String> {
        let items = match rest.strip_prefix('{') {
            Some(list) => list.split(';').next().unwrap().split(',').collect(),
            None => vec![rest],
        };
        let first = items
            .into_iter()
            .filter_map(|item| words(item.trim()).next());
        first.map(str::to_owned).collect()
    };
    code.split("crate::").skip(1).flat_map(names).collect()
}

fn sources(path: &Path) -> Vec<(String, String)> {
    match path.read_dir() {
        Ok(entries) => entries
            .flat_map(|entry| sources(&entry.unwrap().path()))
            .collect(),
        Err(_) if path.extension().is_some_and(|ending| ending == "rs") && path.exists() => {
            vec![(
                path.display().to_string(),
                std::fs::read_to_string(path).unwrap(),
            )]
        }
        Err(_) => Vec::new(),
    }
}

#[test]
fn no_module_imports_a_later_one() {
    assert_eq!(
        imports("use crate::{A, b::C};\n// crate::d\ncrate::e::f()"),
        ["A", "b", "e"]
    );
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let root = std::fs::read_to_string(folder.join("lib.rs")).unwrap();
    let declared = root
        .lines()
        .filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
    let order: Vec<_> = declared.collect();
    // A name that the root passes on stands for the module that it comes from.
    let mut places: HashMap<_, _> = order.iter().copied().zip(0..).collect();
    for statement in root
        .split(';')
        .filter_map(|statement| statement.rsplit_once("use "))
    {
        let mut names = words(statement.1).filter(|name| !name.is_empty());
        if let Some(&place) = names.next().and_then(|module| places.get(module)) {
            places.extend(names.map(|name| (name, place)));
        }
    }
    let mut backwards = Vec::new();
    for (place, module) in order.iter().enumerate() {
        let files = [
            sources(&folder.join(module)),
            sources(&folder.join(format!("{module}.rs"))),
        ]
        .concat();
        assert!(!files.is_empty(), "{module}");
        for (file, text) in files {
            let later = imports(&text)
                .into_iter()
                .filter(|name| places.get(&**name).is_some_and(|&other| other > place));
            backwards.extend(later.map(|name| format!("{file} imports {name}")));
        }
    }
    assert!(backwards.is_empty(), "{backwards:#?}");
}
