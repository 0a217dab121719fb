//! Reads sparse tensors in the Matrix Market and the extended FROSTT formats.

use num_complex::Complex64;

/// A number as a file spells it. An integer keeps all its digits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Number {
    pub integer: Option<i64>,
    pub complex: Complex64,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Entries {
    pub sizes: Vec<u64>,
    /// Those of each entry in turn, from zero.
    pub coordinates: Vec<u64>,
    pub values: Vec<Number>,
}

fn numbers(line: Option<&str>, what: &str) -> Result<Vec<u64>, String> {
    let line = line.ok_or_else(|| format!("it ends before its {what}"))?;
    let parsed = line
        .split_whitespace()
        .map(str::parse)
        .collect::<Result<_, _>>();
    parsed.map_err(|_| format!("`{line}` does not give its {what}"))
}

pub(super) fn parse(text: &str) -> Result<Entries, String> {
    let banner = text.lines().next().unwrap_or_default().to_ascii_lowercase();
    let is_data = |line: &&str| !line.is_empty() && !line.starts_with(['%', '#']);
    let mut lines = text.lines().map(str::trim).filter(is_data);
    let (sizes, count, symmetry) = match banner.split_whitespace().collect::<Vec<_>>()[..] {
        ["%%matrixmarket", "matrix", "coordinate", _, symmetry] => {
            match numbers(lines.next(), "sizes")?[..] {
                [rows, columns, count] if symmetry == "general" || rows == columns => {
                    (vec![rows, columns], count, symmetry)
                }
                _ => return Err("its sizes are not those of such a matrix".to_owned()),
            }
        }
        ["%%matrixmarket", ..] => return Err("it is not a matrix of coordinates".to_owned()),
        _ => match (
            &numbers(lines.next(), "rank and count")?[..],
            numbers(lines.next(), "sizes")?,
        ) {
            (&[rank, count], sizes) if sizes.len() as u64 == rank => (sizes, count, "general"),
            _ => return Err("its rank is not the number of its sizes".to_owned()),
        },
    };
    let mut entries = Entries {
        sizes,
        ..Entries::default()
    };
    for done in 0..count {
        let line = lines
            .next()
            .ok_or_else(|| format!("it has {done} of its {count} entries"))?;
        let (at, value) = entry(line, &entries.sizes)
            .ok_or_else(|| format!("`{line}` is not an entry within its sizes"))?;
        let mirrored = match symmetry {
            "general" => None,
            "symmetric" => Some(value),
            "hermitian" => Some(Number {
                complex: value.complex.conj(),
                ..value
            }),
            "skew-symmetric" => Some(Number {
                integer: value.integer.map(i64::wrapping_neg),
                complex: -value.complex,
            }),
            _ => return Err(format!("`{symmetry}` is not a kind of symmetry")),
        };
        entries.coordinates.extend(&at);
        entries.values.push(value);
        if let Some(mirrored) = mirrored.filter(|_| at[0] != at[1]) {
            entries.coordinates.extend([at[1], at[0]]);
            entries.values.push(mirrored);
        }
    }
    Ok(entries)
}

/// An entry of a pattern has no value, and stands for one.
fn entry(line: &str, sizes: &[u64]) -> Option<(Vec<u64>, Number)> {
    let mut words = line.split_whitespace();
    let coordinate = |&size: &u64| {
        words
            .next()?
            .parse::<u64>()
            .ok()?
            .checked_sub(1)
            .filter(|&at| at < size)
    };
    let at = sizes.iter().map(coordinate).collect::<Option<_>>()?;
    let (real, imaginary) = (words.next().unwrap_or("1"), words.next().unwrap_or("0"));
    let complex = Complex64::new(real.parse().ok()?, imaginary.parse().ok()?);
    Some((
        at,
        Number {
            integer: real.parse().ok(),
            complex,
        },
    ))
}
