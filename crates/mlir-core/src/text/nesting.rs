//! Bounds how deep MLIR's parser will recurse on a text, and how deep its result will be, without parsing it.
//!
//! Depth comes from brackets, from chains of affine operators, and from aliases that name one another.

use super::cursor::{Cursor, is_word_byte};
use super::traps::{Traps, division_flaw};
use crate::stack::{self, MAX_SOURCE_NESTING};
use crate::{Error, ErrorKind, Result};
use hashbrown::HashMap;

/// More than the parser's frames take for one bracket.
const STACK_PER_LEVEL: usize = 6 << 10;
/// The parser's time is cubic in a decimal integer's length. This many digits hold 16,384 bits.
const MAX_DIGITS: usize = 5000;
/// LLVM works out a power of five for each digit, in a buffer with room for about this many.
const MAX_FLOAT_DIGITS: usize = 16_000;

/// Runs a parser on enough stack for this text, or refuses the text.
pub(crate) fn with_room_for<T>(text: &[u8], parse: impl FnOnce() -> T) -> Result<T> {
    stack::try_with((512 << 10) + scan(text)?.deepest * STACK_PER_LEVEL, parse)
}

/// Adds the causes that MLIR's error for this text does not show.
pub(crate) fn explain(mut error: Error, text: &[u8]) -> Error {
    let Ok(scanner) = scan(text) else {
        return error;
    };
    let stray = scanner.first_stray.and_then(|at| {
        let character = match text[at..].utf8_chunks().next()?.valid().chars().next() {
            Some(character) => format!("U+{:04X}", u32::from(character)),
            None => format!("the byte 0x{:02X}", text[at]),
        };
        Some((scanner.line_of(at), character))
    });
    if let Some((line, character)) = stray {
        error = error.with_hint(&format!(
            "line {line} has {character}, and only printable ASCII may stand outside strings and comments"
        ));
    }
    if !scanner.outer.is_empty() {
        let line = scanner.line_of(scanner.level.start);
        error = error.because(&format!(
            "a bracket at line {line} is never closed, as if the text were truncated"
        ));
    }
    error
}

/// One open bracket. Its items are separated by commas.
#[derive(Default)]
struct Level {
    start: usize,
    closer: u8,
    operators: usize,
    deepest_part: usize,
    deepest_item: usize,
}

impl Level {
    fn depth(&self) -> usize {
        self.deepest_item.max(self.operators + self.deepest_part)
    }
}

struct Scanner<'t> {
    text: &'t [u8],
    at: usize,
    outer: Vec<Level>,
    level: Level,
    aliases: HashMap<&'t [u8], usize>,
    defining: Option<&'t [u8]>,
    deepest: usize,
    traps: Traps<'t>,
    trapped: Option<String>,
    /// Where the first character is that no token has, such as a no-break space.
    first_stray: Option<usize>,
}

fn scan(text: &[u8]) -> Result<Scanner<'_>> {
    let mut scanner = Scanner {
        text,
        at: 0,
        outer: Vec::new(),
        level: Level::default(),
        aliases: HashMap::new(),
        defining: None,
        deepest: 0,
        traps: Traps::default(),
        trapped: None,
        first_stray: None,
    };
    while scanner.at < text.len() {
        if scanner.step() && scanner.measure() > MAX_SOURCE_NESTING {
            let line = scanner.line_of(scanner.at);
            let message = format!(
                "the text nests deeper than the limit of {MAX_SOURCE_NESTING} levels, at line {line}"
            );
            return Err(Error::new(ErrorKind::TooDeep, message));
        }
        if let Some(cause) = &scanner.trapped {
            let message = format!(
                "the text could not be parsed, at line {}: {cause}",
                scanner.line_of(scanner.at)
            );
            return Err(Error::new(ErrorKind::Parse, message));
        }
    }
    Ok(scanner)
}

impl<'t> Scanner<'t> {
    fn measure(&mut self) -> usize {
        self.deepest = self.deepest.max(self.outer.len() + self.level.depth());
        self.deepest
    }

    fn line_of(&self, at: usize) -> usize {
        let read = &self.text[..at];
        1 + read.iter().filter(|&&byte| byte == b'\n').count()
    }

    fn peek(&self) -> Option<u8> {
        self.text.get(self.at).copied()
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        let rest = &self.text[self.at..];
        self.at += rest
            .iter()
            .position(|&byte| !wanted(byte))
            .unwrap_or(rest.len());
    }

    /// Reads one token, and says whether it may have deepened anything.
    fn step(&mut self) -> bool {
        let (start, byte) = (self.at, self.text[self.at]);
        self.at += 1;
        match (byte, self.peek()) {
            (b'"', _) => self.skip_string(),
            // MLIR reads it as a blank, which would hide the loss of a file's end.
            (0, _) => self.trapped = Some("it holds a NUL byte".to_owned()),
            (b'/', Some(b'/')) => self.skip_while(|byte| byte != b'\n' && byte != b'\r'),
            (b'-', Some(b'>')) => self.at += 1,
            (b'<' | b'>', Some(b'=')) if self.level.closer == b')' => self.at += 1,
            (b'(' | b'[' | b'{' | b'<', _) => {
                let closer = if byte == b'(' { b')' } else { byte + 2 };
                self.outer.push(std::mem::replace(
                    &mut self.level,
                    Level {
                        start,
                        closer,
                        ..Level::default()
                    },
                ));
                return true;
            }
            _ if byte == self.level.closer && !self.outer.is_empty() => {
                let depth = 1 + self.level.depth();
                self.level = self.outer.pop().unwrap_or_default();
                return self.add_part(depth);
            }
            (b',', _) => {
                self.level = Level {
                    start: self.level.start,
                    closer: self.level.closer,
                    deepest_item: self.level.depth(),
                    ..Level::default()
                }
            }
            (b'-' | b'+' | b'*', _) => return self.add_operator(),
            (b'#' | b'!', _) => return self.alias(start),
            (b'%' | b'^' | b'@', _) => self.skip_while(is_word_byte),
            (b'0'..=b'9', _) => {
                self.skip_while(|byte| byte.is_ascii_digit());
                let is_float = self.peek() == Some(b'.');
                if is_float {
                    self.at += 1;
                    self.skip_while(|byte| byte.is_ascii_digit());
                }
                let (what, most) = if is_float {
                    ("a float", MAX_FLOAT_DIGITS)
                } else {
                    ("an integer", MAX_DIGITS)
                };
                if self.at - start > most + usize::from(is_float) {
                    self.trapped = Some(format!(
                        "{what} has more than {most} decimal digits; write it in hexadecimal"
                    ));
                }
            }
            _ if is_word_byte(byte) => {
                self.skip_while(is_word_byte);
                let word = &self.text[start..self.at];
                self.trapped = self
                    .traps
                    .check(&self.text[start..], word.len(), self.outer.len());
                if matches!(word, b"floordiv" | b"ceildiv") && !self.outer.is_empty() {
                    let before = &self.text[self.level.start + 1..start];
                    self.trapped = division_flaw(Cursor(before), Cursor(&self.text[self.at..]));
                }
                return matches!(word, b"mod" | b"floordiv" | b"ceildiv") && self.add_operator();
            }
            (b' '..=b'~' | b'\t' | b'\n' | b'\r', _) => {}
            _ => self.first_stray = self.first_stray.or(Some(start)),
        }
        false
    }

    fn skip_string(&mut self) {
        loop {
            self.skip_while(|byte| !matches!(byte, b'"' | b'\\' | b'\n'));
            let escape = self.peek() == Some(b'\\');
            self.at = self.text.len().min(self.at + 1 + usize::from(escape));
            if !escape {
                return;
            }
        }
    }

    /// Affine expressions occur only in round and square brackets.
    fn add_operator(&mut self) -> bool {
        self.level.operators += usize::from(matches!(self.level.closer, b')' | b']'));
        true
    }

    fn add_part(&mut self, depth: usize) -> bool {
        self.level.deepest_part = self.level.deepest_part.max(depth);
        true
    }

    fn alias(&mut self, start: usize) -> bool {
        self.skip_while(|byte| is_word_byte(byte) || byte == b'-');
        let name = &self.text[start..self.at];
        if self.outer.is_empty() && self.is_at_definition() {
            self.traps
                .aliases
                .insert(name, Cursor(&self.text[self.at + 1..]));
            // What follows an alias's value, up to the next definition, counts as part of it: too much, never too little.
            let depth = std::mem::take(&mut self.level).depth();
            self.aliases.extend(
                self.defining
                    .replace(name)
                    .map(|previous| (previous, depth)),
            );
            return false;
        }
        self.trapped = self
            .traps
            .check_dialect(name, Cursor(&self.text[self.at..]));
        let known = self.aliases.get(name).copied();
        let unfinished = (self.defining == Some(name))
            .then(|| self.outer.first().unwrap_or(&self.level).depth());
        if let (None, Some(depth)) = (known, unfinished) {
            self.aliases.insert(name, depth);
            self.defining = None;
        }
        known
            .or(unfinished)
            .is_some_and(|depth| self.add_part(depth))
    }

    fn is_at_definition(&mut self) -> bool {
        self.at = self.text.len() - Cursor(&self.text[self.at..]).trimmed().0.len();
        self.peek() == Some(b'=')
    }
}

#[cfg(test)]
mod tests {
    fn depth(text: &str) -> usize {
        super::scan(text.as_bytes()).unwrap().deepest
    }

    #[test]
    fn counts_brackets_but_not_text_in_strings_or_comments() {
        assert_eq!(depth(r#"f({ "((\"((" }) // (((("#), 2);
        assert_eq!(depth("(a) -> (b) -> tensor<2xvector<4xf32>>"), 2);
        assert_eq!(depth("affine_set<(d0) : (d0 >= 0, d0 <= 9)> (x)"), 2);
    }

    #[test]
    fn counts_operator_chains_within_one_item() {
        assert_eq!(depth("(- - - d0)"), 4);
        assert_eq!(depth("((a + b + c) mod 2 floordiv 2)"), 6);
        assert_eq!(depth("[-1, -2, -3, -4]"), 2);
        assert_eq!(depth("{ c -1  c -2  c -3 }"), 1);
    }

    #[test]
    fn counts_through_aliases() {
        assert_eq!(
            depth("!a = tuple<i1> !b = tuple<!a> !c = tuple<!b> f(!c)"),
            4
        );
    }
}
