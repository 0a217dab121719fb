//! Rust names from TableGen's, each by one rule.

use heck::{ToShoutySnakeCase, ToSnakeCase, ToUpperCamelCase};
use std::collections::HashSet;

const KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else enum extern false final fn \
    for gen if impl in let loop macro match mod move mut override priv pub ref return self Self static struct super trait true try \
    type typeof unsafe unsized use virtual where while yield";

/// The names given out in one scope. A keyword, or a name that is taken, gets a trailing underscore.
#[derive(Default)]
pub struct Names(HashSet<String>);

impl Names {
    pub fn without(reserved: &[&str]) -> Self {
        Self(reserved.iter().map(|&name| name.to_owned()).collect())
    }

    pub fn snake(&mut self, name: &str) -> String {
        self.claim(name.to_snake_case(), "n")
    }

    pub fn camel(&mut self, name: &str) -> String {
        self.claim(name.to_upper_camel_case(), "N")
    }

    pub fn shouty(&mut self, name: &str) -> String {
        self.claim(name.to_shouty_snake_case(), "N")
    }

    fn claim(&mut self, mut name: String, letter: &str) -> String {
        if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            name.insert_str(0, letter);
        }
        while KEYWORDS.split(' ').any(|keyword| keyword == name) || !self.0.insert(name.clone()) {
            name.push('_');
        }
        name
    }
}
