//! Random element types, sizes and numbers, with many from the edges of their ranges.

use mlir_interpreter::{Float, Number};

use super::types::{Dim, Element, Kind, Ty, is_complex, is_integer};
use super::{Generator, MOST_ELEMENTS};
use crate::case::{part, width};

/// The common ones appear more than once.
pub const ELEMENTS: [Element; 19] = [
    "f32",
    "f32",
    "f32",
    "f32",
    "f32",
    "f64",
    "f64",
    "f16",
    "bf16",
    "i1",
    "i8",
    "i16",
    "i32",
    "i32",
    "i64",
    "index",
    "index",
    "complex<f32>",
    "complex<f64>",
];

impl Generator {
    pub fn element(&self) -> Element {
        self.one_of(&self.elements)
    }

    /// An element type that vectors and the ops of `arith` take.
    pub fn real_element(&self) -> Element {
        let element = self.element();
        part(element).unwrap_or(element)
    }

    pub fn size(&self) -> usize {
        match self.between(0, 39) {
            0 => 0,
            1..=6 => 1,
            7..=30 if self.most_elements > MOST_ELEMENTS => self.between(30, 300),
            7..=26 => self.between(2, 6),
            27..=32 => self.one_of(&[8, 8, 12, 16, 16, 32, 64]),
            _ => self.between(7, 70),
        }
    }

    pub fn sizes(&self, rank: usize, most: usize) -> Vec<usize> {
        let mut sizes = Vec::from_iter((0..rank).map(|_| self.size()));
        while sizes.iter().product::<usize>() > most {
            let size = &mut sizes[self.between(0, rank - 1)];
            *size = size.div_ceil(2);
        }
        sizes
    }

    pub fn dim(&self, size: usize) -> Dim {
        Dim {
            size,
            dynamic: self.chance(self.dynamic_share),
        }
    }

    /// A type with these sizes, some of which it leaves dynamic.
    pub fn shaped(&self, kind: Kind, element: Element, sizes: &[usize]) -> Ty {
        match kind {
            Kind::Vector => Ty::fixed(kind, element, sizes),
            _ => Ty::new(
                kind,
                element,
                sizes.iter().map(|&size| self.dim(size)).collect(),
            ),
        }
    }

    pub fn random_type(&self, kind: Kind) -> Ty {
        match kind {
            Kind::Scalar => Ty::scalar(self.element()),
            Kind::Vector => Ty::fixed(kind, self.real_element(), &self.vector_sizes()),
            _ => {
                let sizes = self.sizes(
                    self.one_of(&[0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4]),
                    self.most_elements / 2,
                );
                self.shaped(kind, self.element(), &sizes)
            }
        }
    }

    pub fn vector_sizes(&self) -> Vec<usize> {
        let leading = (0..self.one_of(&[0, 0, 0, 1, 1, 2])).map(|_| self.between(1, 3));
        leading
            .chain([self.one_of(&[1, 2, 3, 4, 4, 5, 8, 8, 16])])
            .collect()
    }

    /// Either small whole numbers, whose sums are exact, or any, or a mix with edge values.
    pub fn numbers(&self, element: Element, count: usize) -> Vec<Number> {
        let (whole, edge) =
            self.one_of(&[(1.0, 0.0), (1.0, 0.0), (0.0, 0.0), (0.5, 0.05), (0.5, 0.6)]);
        (0..count)
            .map(|_| self.number(element, whole, edge))
            .collect()
    }

    /// `whole` and `edge` are the chances of a small whole number and of an edge value.
    pub fn number(&self, element: Element, whole: f64, edge: f64) -> Number {
        let float = |element| Float::from(self.float(element, whole, edge));
        if is_complex(element) {
            let part = part(element).unwrap();
            return Number::Complex(float(part), float(part));
        }
        if !is_integer(element) {
            return Number::Float(float(element));
        }
        let unused = 64 - width(element);
        let value = if self.chance(edge) {
            let power = 1i64 << self.one_of(&[7, 8, 15, 16, 24, 31, 32, 32, 53, 63]);
            let (least, most) = (i64::MIN >> unused, i64::MAX >> unused);
            self.one_of(&[
                0,
                1,
                -1,
                2,
                least,
                most,
                power,
                power.wrapping_sub(1),
                power + 3,
                power.wrapping_neg(),
            ])
        } else if self.chance(whole) {
            self.between(0, 16) as i64 - 7
        } else {
            let shift = self.one_of(&[0, 0, 28, 54]);
            self.rng.borrow_mut().i64(..) >> shift
        };
        Number::Integer(value << unused >> unused)
    }

    fn float(&self, element: &str, whole: f64, edge: f64) -> f64 {
        let (least, normal, most) = match element {
            "f16" => (2f64.powi(-24), 2f64.powi(-14), 65504.0),
            "bf16" => (2f64.powi(-133), 2f64.powi(-126), half::bf16::MAX.to_f64()),
            "f32" => (2f64.powi(-149), 2f64.powi(-126), f32::MAX.into()),
            _ => (0f64.next_up(), f64::MIN_POSITIVE, f64::MAX),
        };
        let magnitude = if self.chance(edge) {
            let large = 2f64.powi(self.one_of(&[7, 15, 24, 31, 32, 63])).min(most);
            self.one_of(&[
                0.0,
                0.0,
                1.0,
                1.0,
                0.5,
                2.0,
                2.5,
                f64::NAN,
                f64::INFINITY,
                least,
                3.0 * least,
                normal,
                most,
                large,
            ])
        } else if self.chance(whole) {
            return self.between(0, 12) as f64 - 5.0;
        } else {
            self.between(1, 9999) as f64 / self.one_of(&[100.0, 1000.0, 1000.0, 10000.0])
        };
        if self.chance(0.4) {
            -magnitude
        } else {
            magnitude
        }
    }
}
