//! Polynomials with whole coefficients, and whether inequalities between them can all hold.

use std::ops::{Add, Mul, Neg, Sub};

/// A larger system of inequalities is taken to have a solution.
const MOST_ROWS: usize = 400;

/// A sum of terms, each a product of atoms with a coefficient that is not zero.
#[derive(Clone, Debug)]
pub(crate) struct Polynomial<A>(Vec<(Vec<A>, i64)>);

fn is_same_product<A: PartialEq>(a: &[A], b: &[A]) -> bool {
    let count = |atoms: &[A], atom| atoms.iter().filter(|&other| other == atom).count();
    a.len() == b.len() && a.iter().all(|atom| count(a, atom) == count(b, atom))
}

impl<A> From<i64> for Polynomial<A> {
    fn from(constant: i64) -> Self {
        Self(Vec::from_iter(
            (constant != 0).then_some((Vec::new(), constant)),
        ))
    }
}

impl<A: Copy + PartialEq> Polynomial<A> {
    pub fn atom(atom: A) -> Self {
        Self(vec![(vec![atom], 1)])
    }

    pub fn terms(&self) -> impl Iterator<Item = (&[A], i64)> {
        (self.0.iter()).map(|(atoms, coefficient)| (&atoms[..], *coefficient))
    }

    pub fn atoms(&self) -> impl Iterator<Item = A> {
        self.0.iter().flat_map(|term| term.0.iter().copied())
    }

    pub fn known(&self) -> Option<i64> {
        let constant = || self.0.first().map_or(0, |term| term.1);
        self.atoms().next().is_none().then(constant)
    }

    pub fn map<B>(&self, rename: impl Fn(A) -> B) -> Polynomial<B> {
        let renamed = |atoms: &[A]| atoms.iter().copied().map(&rename).collect();
        Polynomial(self.terms().map(|term| (renamed(term.0), term.1)).collect())
    }

    /// The `q` and `r` for which this is `q * atom + r`, where `r` lacks the atom.
    pub fn divide(&self, atom: A) -> (Self, Self) {
        let (mut quotient, mut rest) = (Self::from(0), Self::from(0));
        for (mut atoms, coefficient) in self.0.iter().cloned() {
            match atoms.iter().position(|&other| other == atom) {
                Some(at) => quotient.0.push(((atoms.remove(at), atoms).1, coefficient)),
                None => rest.0.push((atoms, coefficient)),
            }
        }
        (quotient, rest)
    }

    fn add_term(&mut self, atoms: Vec<A>, coefficient: i64) {
        match (self.0.iter_mut()).find(|term| is_same_product(&term.0, &atoms)) {
            Some(term) => term.1 = term.1.wrapping_add(coefficient),
            None => self.0.push((atoms, coefficient)),
        }
        self.0.retain(|term| term.1 != 0);
    }
}

impl<A: Copy + PartialEq> PartialEq for Polynomial<A> {
    fn eq(&self, other: &Self) -> bool {
        (self.clone() - other.clone()).0.is_empty()
    }
}

impl<A: Copy + PartialEq, T: Into<Self>> Add<T> for Polynomial<A> {
    type Output = Self;

    fn add(mut self, other: T) -> Self {
        for (atoms, coefficient) in other.into().0 {
            self.add_term(atoms, coefficient);
        }
        self
    }
}

impl<A: Copy + PartialEq> Neg for Polynomial<A> {
    type Output = Self;

    fn neg(self) -> Self {
        self * -1
    }
}

impl<A: Copy + PartialEq, T: Into<Self>> Sub<T> for Polynomial<A> {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        self + -other.into()
    }
}

impl<A: Copy + PartialEq, T: Into<Self>> Mul<T> for Polynomial<A> {
    type Output = Self;

    fn mul(self, other: T) -> Self {
        let (other, mut product) = (other.into(), Self::from(0));
        for (a, x) in self.terms() {
            for (b, y) in other.terms() {
                product.add_term([a, b].concat(), x.wrapping_mul(y));
            }
        }
        product
    }
}

/// Whether whole numbers may exist that make none of `polynomials` negative. Only a no is certain.
///
/// This is Fourier and Motzkin's elimination, with each product of atoms as an unknown of its own.
pub(crate) fn may_all_hold<'a, A: Copy + PartialEq + 'a>(
    polynomials: impl Iterator<Item = &'a Polynomial<A>> + Clone,
) -> bool {
    let mut unknowns: Vec<&[A]> = vec![&[]];
    for (atoms, _) in polynomials.clone().flat_map(Polynomial::terms) {
        if !unknowns.iter().any(|known| is_same_product(known, atoms)) {
            unknowns.push(atoms);
        }
    }
    let row = |polynomial: &Polynomial<A>| {
        let coefficient = |unknown: &&[A]| {
            let mut terms = polynomial.terms();
            (terms.find(|term| is_same_product(term.0, unknown))).map_or(0, |term| term.1)
        };
        unknowns.iter().map(coefficient).collect()
    };
    eliminate(polynomials.map(row).collect()) != Some(false)
}

/// Each row has its constant first. There is no answer if the numbers or the rows grow too much.
fn eliminate(mut rows: Vec<Vec<i64>>) -> Option<bool> {
    loop {
        for row in &mut rows {
            let divisor = row[1..]
                .iter()
                .fold(0, |all, one| gcd(all, one.unsigned_abs()));
            match i64::try_from(divisor).ok()? {
                0 if row[0] < 0 => return Some(false),
                0 | 1 => {}
                // Rounding the constant down loses no whole solution.
                divisor => row.iter_mut().for_each(|x| *x = x.div_euclid(divisor)),
            }
        }
        rows.retain(|row| row[1..].iter().any(|&x| x != 0));
        rows.sort_unstable_by(|a, b| a[1..].cmp(&b[1..]).then(a[0].cmp(&b[0])));
        rows.dedup_by(|weaker, stronger| weaker[1..] == stronger[1..]);
        let pairs = |&unknown: &usize| {
            let count = |sign| {
                rows.iter()
                    .filter(|row| row[unknown].signum() == sign)
                    .count()
            };
            let is_inexact = rows.iter().any(|row| row[unknown].unsigned_abs() > 1);
            (is_inexact, count(1) * count(-1))
        };
        let unknowns = 1..rows.first().map_or(0, Vec::len);
        let present = unknowns.filter(|&unknown| rows.iter().any(|row| row[unknown] != 0));
        let Some(unknown) = present.min_by_key(pairs) else {
            return Some(true);
        };
        let (bounds, mut next): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|row| row[unknown] != 0);
        for lower in bounds.iter().filter(|row| row[unknown] > 0) {
            for upper in bounds.iter().filter(|row| row[unknown] < 0) {
                let combine = |(low, up): (&i64, &i64)| {
                    (up.checked_mul(lower[unknown])?).checked_sub(low.checked_mul(upper[unknown])?)
                };
                next.push(
                    lower
                        .iter()
                        .zip(upper)
                        .map(combine)
                        .collect::<Option<_>>()?,
                );
            }
        }
        rows = Some(next).filter(|rows| rows.len() <= MOST_ROWS)?;
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[test]
fn no_system_with_a_solution_is_ruled_out() {
    let (mut rng, mut ruled_out) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..2000 {
        let rows = [(); 5].map(|()| [(); 4].map(|()| rng.i64(-3..=3)));
        let polynomials = rows.map(|row| {
            (0..3).fold(Polynomial::from(row[3]), |sum, x| {
                sum + Polynomial::atom(x) * row[x]
            })
        });
        if !may_all_hold(polynomials.iter()) {
            ruled_out += 1;
            for point in (0..1000).map(|at| [at % 10 - 5, at / 10 % 10 - 5, at / 100 - 5, 1]) {
                let value = |row: &[i64; 4]| (0..4).map(|x| row[x] * point[x]).sum::<i64>();
                assert!(rows.iter().any(|row| value(row) < 0), "{rows:?} {point:?}");
            }
        }
    }
    assert!(ruled_out > 200, "{ruled_out}");
}
