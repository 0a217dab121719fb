//! Looking a few tokens ahead in MLIR's text.

/// The text that is still to be read. Each step passes over blanks and comments first.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'t>(pub &'t [u8]);

pub(super) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'.')
}

impl<'t> Cursor<'t> {
    pub fn trimmed(self) -> Self {
        let mut text = self.0.trim_ascii_start();
        while text.starts_with(b"//") {
            text = Self(text)
                .split(|byte| !matches!(byte, b'\r' | b'\n'))
                .1
                .0
                .trim_ascii_start();
        }
        Self(text)
    }

    fn split(self, wanted: impl Fn(u8) -> bool) -> (&'t [u8], Self) {
        let length = self.0.iter().take_while(|&&byte| wanted(byte)).count();
        (&self.0[..length], Self(&self.0[length..]))
    }

    /// The bytes that come next while they are `wanted`, and what follows them.
    pub fn run(self, wanted: impl Fn(u8) -> bool) -> (&'t [u8], Self) {
        self.trimmed().split(wanted)
    }

    /// What follows a token, if that comes next.
    pub fn after(self, token: &str) -> Option<Self> {
        self.trimmed().0.strip_prefix(token.as_bytes()).map(Self)
    }

    /// The first of `ends` that is outside all brackets and strings, and what follows it.
    pub fn skip_to(mut self, ends: &[u8]) -> Option<(u8, Self)> {
        let mut closers = Vec::new();
        loop {
            let (&byte, mut rest) = self.trimmed().0.split_first()?;
            match (byte, rest.first()) {
                _ if closers.is_empty() && ends.contains(&byte) => return Some((byte, Self(rest))),
                (b'-', Some(b'>')) | (b'<' | b'>', Some(b'=')) => rest = &rest[1..],
                (b'"', _) => {
                    while *rest.first()? != b'"' {
                        rest = rest.get(1 + usize::from(rest[0] == b'\\')..)?;
                    }
                    rest = &rest[1..];
                }
                (b'(', _) => closers.push(b')'),
                (b'[' | b'{' | b'<', _) => closers.push(byte + 2),
                (b')' | b']' | b'}' | b'>', _) if closers.pop()? != byte => return None,
                _ => {}
            }
            self = Self(rest);
        }
    }
}
