//! The enums and flags of dialects, and the attributes that hold them.

use crate::{Attribute, Context, Error, Result, Type};

macro_rules! dialect_enum {
    (cases $name:ident, $doc:literal, $storage:expr; $($case:ident = $code:literal, $text:literal;)*) => {
        #[doc = $doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`")] $case,)*
        }

        dialect_enum!(coded $name, None, $storage, |value| match value {
            $($name::$case => $code,)*
        }, |code| match code {
            $($code => Some($name::$case),)*
            _ => None,
        }; $($code, $text;)*);
    };
    (flags($separator:literal) $name:ident, $doc:literal, $storage:expr; $($case:ident = $code:literal, $text:literal;)*) => {
        #[doc = concat!($doc, " Combine them with `|`.")]
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        pub struct $name(u64);

        impl $name {
            $(#[doc = concat!("`", $text, "`")] pub const $case: Self = Self($code);)*

            /// Whether every flag of `other` is set.
            #[inline]
            pub const fn contains(self, other: Self) -> bool {
                self.0 & other.0 == other.0
            }
        }

        impl std::ops::BitOr for $name {
            type Output = Self;

            #[inline]
            fn bitor(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }
        }

        impl std::ops::BitAnd for $name {
            type Output = Self;

            #[inline]
            fn bitand(self, other: Self) -> Self {
                Self(self.0 & other.0)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_set().entries(coded::names(self.0, <Self as coded::Coded>::CASES)).finish()
            }
        }

        dialect_enum!(coded $name, Some($separator), $storage, |value| value.0,
            |code| (code & !(0 $(| $code)*) == 0).then_some($name(code)); $($code, $text;)*);
    };
    (coded $name:ident, $separator:expr, $storage:expr, $to_code:expr, $from_code:expr; $($code:literal, $text:literal;)*) => {
        impl coded::Coded for $name {
            const CASES: &'static [(u64, &'static str)] = &[$(($code, $text)),*];
            const SEPARATOR: Option<&'static str> = $separator;
            const TO_CODE: fn(Self) -> u64 = $to_code;
            const FROM_CODE: fn(u64) -> Option<Self> = $from_code;
        }

        impl $name {
            /// The attribute that holds this value.
            #[inline]
            pub fn to_attribute(self, ctx: &crate::Context) -> crate::Result<crate::Attribute> {
                $storage.encode(ctx, self)
            }

            /// The value that an attribute holds.
            #[inline]
            pub fn from_attribute(ctx: &crate::Context, attribute: crate::Attribute) -> crate::Result<Self> {
                $storage.decode(ctx, attribute)
            }
        }
    };
}

/// An enum of a dialect.
pub(crate) trait Coded: Copy {
    const CASES: &'static [(u64, &'static str)];
    /// What stands between flags in text; `None` where only one case holds at a time.
    const SEPARATOR: Option<&'static str>;
    const TO_CODE: fn(Self) -> u64;
    const FROM_CODE: fn(u64) -> Option<Self>;
}

/// How an attribute holds an enum.
#[derive(Clone, Copy)]
pub enum Storage {
    /// As an integer of this width.
    Integer(u32),
    /// As a dialect's attribute, whose text has this before and after the case.
    Text(&'static str, &'static str),
}

type Cases = &'static [(u64, &'static str)];

/// The name of the case that has this code, or else those of the flags that make it up.
pub fn names(code: u64, cases: Cases) -> Vec<&'static str> {
    if let Some(&(_, name)) = cases.iter().find(|&&(case, _)| case == code) {
        return vec![name];
    }
    let set = cases
        .iter()
        .filter(|&&(case, _)| case != 0 && case & code == case);
    set.map(|&(_, name)| name).collect()
}

impl Storage {
    pub fn encode<E: Coded>(self, ctx: &Context, value: E) -> Result<Attribute> {
        self.encode_code(ctx, E::TO_CODE(value), E::CASES, E::SEPARATOR)
    }

    pub fn decode<E: Coded>(self, ctx: &Context, attribute: Attribute) -> Result<E> {
        let code = self.decode_code(ctx, attribute, E::CASES)?;
        // Encoding it again tells this enum's attribute from another's with a case of the same name.
        match code.and_then(E::FROM_CODE).filter(|&value| {
            self.encode(ctx, value)
                .is_ok_and(|again| again == attribute)
        }) {
            Some(value) => Ok(value),
            None => Err(Error::invalid(format!(
                "{} does not hold a {}",
                attribute.to_text(ctx)?,
                std::any::type_name::<E>()
            ))),
        }
    }

    fn encode_code(
        self,
        ctx: &Context,
        code: u64,
        cases: Cases,
        separator: Option<&str>,
    ) -> Result<Attribute> {
        let (before, after) = match self {
            Self::Integer(width) => {
                return Attribute::integer(ctx, Type::integer(ctx, width)?, code.into());
            }
            Self::Text(before, after) => (before, after),
        };
        let quoted: Vec<_> = names(code, cases)
            .iter()
            .map(|name| format!("{name:?}"))
            .collect();
        let text = quoted.join(separator.unwrap_or_default());
        Attribute::parse(ctx, &format!("{before}{text}{after}"))
    }

    fn decode_code(self, ctx: &Context, attribute: Attribute, cases: Cases) -> Result<Option<u64>> {
        if let Self::Integer(width) = self {
            return Ok(attribute
                .to_i64(ctx)
                .ok()
                .map(|code| code as u64 & u64::MAX >> (64 - width)));
        }
        let text = attribute.to_text(ctx)?;
        // The dialect's name and the mnemonic end at the first blank or bracket that follows them.
        let Some((_, named)) = text.split_once(['<', '.']) else {
            return Ok(None);
        };
        let Some((_, value)) = named.split_once(['<', ' ']) else {
            return Ok(None);
        };
        let mut names = value
            .split([',', '|'])
            .map(|name| name.trim_matches(['<', '>', '"', ' ']));
        Ok(names.try_fold(0, |code, name| {
            Some(code | cases.iter().find(|&&(_, case)| case == name)?.0)
        }))
    }
}
