//! Steps that compute indices with the ops of `affine`.

use itertools::Itertools;

use super::Generator;
use super::types::{Ty, list};

impl Generator {
    fn affine_expression(&self, depth: usize) -> String {
        if depth == 0 {
            return self.word("i i j j n -3 4 4294967296").into();
        }
        let (left, factor) = (self.affine_expression(depth - 1), self.word("1 2 3 4 6 8"));
        match self.word("+ - + * mod floordiv ceildiv") {
            sign @ ("+" | "-") => format!(
                "({left} {sign} {})",
                self.affine_expression(self.between(0, depth - 1))
            ),
            "*" => format!("({left} * {}{factor})", self.maybe(0.3, "-")),
            division => format!(
                "({left} {division} {})",
                self.one_of(&[factor, factor, factor, "n"])
            ),
        }
    }

    pub fn index_arithmetic(&self) -> Option<()> {
        (self.depth.get() == 0).then_some(())?;
        let index = Ty::scalar("index");
        let [i, j] = [(); 2].map(|()| self.any(&index));
        let basis = |count| {
            self.mixed(
                &(0..count)
                    .map(|_| self.dim(self.between(1, 6)))
                    .collect_vec(),
            )
        };
        let (op, results) = match self.between(0, 5) {
            0 => {
                let text = format!(
                    "affine.delinearize_index {i} into ({}) : index, index, index",
                    basis(2)
                );
                self.define_all(&vec![index; 3], text);
                return Some(());
            }
            1 => {
                self.define(
                    &index,
                    format!(
                        "affine.linearize_index [{i}, {j}, {}] by ({}) : index",
                        self.any(&index),
                        basis(2)
                    ),
                );
                return Some(());
            }
            2 => (self.word("min max"), self.between(1, 3)),
            _ => ("apply", 1),
        };
        let results = list((0..results).map(|_| self.affine_expression(self.between(1, 3))));
        self.define(
            &index,
            format!(
                "affine.{op} affine_map<(i, j)[n] -> ({results})>({i}, {j})[{}]",
                self.symbol(self.between(1, 5))
            ),
        );
        Some(())
    }
}
