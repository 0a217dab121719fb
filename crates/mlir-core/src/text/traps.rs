//! Small mistakes in text that crash MLIR's parser, found while the nesting is measured.

use super::cursor::{Cursor, is_word_byte};
use super::linalg::{self, Aliases};

/// Follows the bare words of a text.
#[derive(Default)]
pub(super) struct Traps<'t> {
    pub aliases: Aliases<'t>,
    /// The depth of a linalg op whose list of axes is still to come.
    axes_due: Option<usize>,
    /// The depth of a linalg op whose operands are still to come, its name, and the text after that.
    operands_due: Option<(usize, &'t [u8], Cursor<'t>)>,
}

impl<'t> Traps<'t> {
    /// What is wrong with a text that starts with a word of this length, if MLIR would crash on it.
    pub fn check(&mut self, text: &'t [u8], length: usize, depth: usize) -> Option<String> {
        let (word, rest) = (&text[..length], Cursor(&text[length..]));
        match word {
            b"ins" | b"outs" => {
                let (_, name, head) = self.operands_due.take_if(|due| due.0 == depth)?;
                return linalg::flaw(
                    str::from_utf8(name).ok()?,
                    head,
                    Cursor(text),
                    &self.aliases,
                );
            }
            b"dimensions" | b"permutation" if self.axes_due == Some(depth) => {
                self.axes_due = None;
                if integer_list(rest.after("=")?).is_none() {
                    return Some("expected a list of integers, such as [1, 0]".to_owned());
                }
            }
            b"array" => {
                rest.after("<")?.after("index")?;
                return Some("a dense array cannot hold index: use array<i64: ...>".to_owned());
            }
            _ => {
                let name = word.strip_prefix(b"linalg.")?;
                let names_attribute = ["=", ",", "}"].iter().any(|end| rest.after(end).is_some());
                if !names_attribute {
                    self.operands_due = Some((depth, name, rest));
                }
                if let b"broadcast" | b"reduce" | b"transpose" = name {
                    self.axes_due = Some(depth);
                }
            }
        }
        None
    }

    /// Whether the text starts with an integer or float type.
    fn has_width(&self, mut element: Cursor<'t>) -> bool {
        // Aliases that name one another have no end, so only so many are followed.
        for _ in 0..self.aliases.len() {
            let (alias, _) = element.run(|byte| is_word_byte(byte) || b"!-".contains(&byte));
            let Some(&value) = self.aliases.get(alias) else {
                break;
            };
            element = value;
        }
        let word = element.run(is_word_byte).0;
        word.iter().any(u8::is_ascii_digit) && word != b"i0"
    }

    /// As [`Traps::check`], for a type or attribute of a dialect, and the text after its name.
    pub fn check_dialect(&self, name: &[u8], rest: Cursor<'t>) -> Option<String> {
        let (xegpu, amdgpu) = (
            name[1..].strip_prefix(b"xegpu"),
            name[1..].strip_prefix(b"amdgpu"),
        );
        let (name, mut rest) = match xegpu.or(amdgpu)?.strip_prefix(b".") {
            Some(name) => (name, rest),
            None => rest.after("<")?.run(is_word_byte),
        };
        rest = rest.after("<")?;
        if name == b"tensor_desc" || name == b"tdm_gather_base" {
            let element = rest.run(|byte| b"0123456789?x ".contains(&byte)).1;
            return (!self.has_width(element)).then(|| {
                let name = name.escape_ascii();
                format!("a {name} holds only integers and floats of a fixed width")
            });
        }
        if name != b"layout" && name != b"mem_layout" {
            return None;
        }
        loop {
            let (key, after_key) = rest.run(is_word_byte);
            let list = after_key.after("=")?;
            let (sizes, _) = list.run(|byte| !b"]>".contains(&byte));
            let is_zero = |size: &[u8]| {
                size.iter().all(|byte| b"[ 0x".contains(byte)) && size.contains(&b'0')
            };
            let unfit = match name {
                b"layout" => key != b"order" && sizes.split(|&byte| byte == b',').any(is_zero),
                _ => matches!(key, b"stride" | b"block") && integer_list(list).is_none(),
            };
            if unfit {
                return Some(format!(
                    "'{}' must be a list of positive integers",
                    key.escape_ascii()
                ));
            }
            rest = list.skip_to(b",>").filter(|&(end, _)| end == b',')?.1;
        }
    }
}

/// `Some` if the text starts with a bracketed list of integers that fit in 64 bits.
fn integer_list(text: Cursor<'_>) -> Option<()> {
    let mut rest = text.after("[")?;
    if rest.after("]").is_some() {
        return Some(());
    }
    loop {
        let (digits, next) = rest
            .after("-")
            .unwrap_or(rest)
            .run(|byte| byte.is_ascii_alphanumeric());
        let digits = str::from_utf8(digits).ok()?;
        let (digits, radix) = digits
            .strip_prefix("0x")
            .map_or((digits, 10), |hex| (hex, 16));
        i64::from_str_radix(digits, radix).ok()?;
        match next.after(",") {
            Some(more) => rest = more,
            None => return next.after("]").map(drop),
        }
    }
}

/// MLIR divides each coefficient of an affine expression by its divisor, which traps for -2⁶³ and -1.
pub(super) fn division_flaw(before: Cursor<'_>, divisor: Cursor<'_>) -> Option<String> {
    divisor.after("-").or(divisor.after("("))?;
    (largest_coefficient(before) >= -(i64::MIN as f64)).then(|| {
        "an affine expression that overflows 64 bits is divided by what may be -1".to_owned()
    })
}

/// A bound on the coefficients in the last term of an affine expression.
fn largest_coefficient(mut text: Cursor<'_>) -> f64 {
    // For each open bracket, the sum of the earlier terms and the product so far.
    let (mut outer, mut sum, mut product, mut after_operand) = (Vec::new(), 0.0, 1.0, false);
    loop {
        let (word, rest) = text.run(is_word_byte);
        if !word.is_empty() {
            let word = String::from_utf8_lossy(word);
            let number = match word.strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16),
                None => word.parse(),
            };
            product *= number.unwrap_or(1).max(1) as f64;
            (text, after_operand) = (rest, !matches!(&*word, "mod" | "floordiv" | "ceildiv"));
            continue;
        }
        let Some((&sign, rest)) = rest.0.split_first() else {
            return product;
        };
        match sign {
            b'(' => outer.push((
                std::mem::take(&mut sum),
                std::mem::replace(&mut product, 1.0),
            )),
            b')' => {
                let inner = sum + product;
                (sum, product) = outer.pop().unwrap_or((0.0, 1.0));
                product *= inner;
            }
            b'+' | b'-' if after_operand => sum += std::mem::replace(&mut product, 1.0),
            b',' => (sum, product) = (0.0, 1.0),
            _ => {}
        }
        (text, after_operand) = (Cursor(rest), sign == b')');
    }
}
