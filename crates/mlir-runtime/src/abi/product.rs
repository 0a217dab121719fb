//! What the driver of a matrix product and its generated parts tell each other.
//!
//! Each record is a row of 64-bit words. The compiler fills or reads one with its own values for `W`.

/// The rows of a register tile.
pub const TILE_ROWS: i64 = 6;
/// The rows of the left factor that are prepared together.
pub const BLOCK_ROWS: i64 = 48;
/// The most steps of the reduction between visits to the output.
pub const MOST_DEPTH: i64 = 768;

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default)]
        #[repr(C)]
        pub struct $name<W = i64> {
            $($(#[$field_doc])* pub $field: W,)*
        }

        impl<W> $name<W> {
            pub fn into_words(self) -> Vec<W> {
                vec![$(self.$field),*]
            }

            /// The record whose words `next` gives in order.
            pub fn from_words(mut next: impl FnMut() -> W) -> Self {
                Self { $($field: next()),* }
            }
        }
    )*};
}

records! {
    /// `out[batch, m, n]` combines `left[batch, m, k]` and `right[batch, k, n]` over `k`.
    ///
    /// A [`Loop`] follows it for each loop of those four groups, in that order.
    Product {
        /// What each part gets as its first parameter.
        arguments,
        /// The addresses of the first elements, of those that lie in memory as they are used.
        left,
        right,
        out,
        /// How many loops each group has.
        batch_loops,
        row_loops,
        column_loops,
        step_loops,
        /// Roughly how long the whole takes.
        cycles,
        /// The steps of the reduction in one block, at most [`MOST_DEPTH`].
        depth,
        /// The columns of a panel, which fill from one to four registers of `lanes`.
        panel_width,
        lanes,
        /// The bytes that a task's packed panels may take.
        cache_bytes,
        /// The bytes of a packed element of each factor, and the steps that a lane holds.
        left_bytes,
        right_bytes,
        steps_per_lane,
        /// Flags: whether each factor is read without packing.
        left_in_place,
        right_in_place,
        /// A flag: whether the lanes run along the reduction, and a panel holds column after column.
        by_dots,
        /// A flag: whether packing the right factor takes much longer than copying it.
        packs_slowly,
        /// The [`Deferred`](super::Deferred) parts that take a [`Patch`]. Without `pack_right`, the
        /// rows of that factor are copied. Without `pack_left`, its columns are: it then has one
        /// contiguous loop over the rows, one over the steps, and elements of 4 or 8 bytes.
        pack_left,
        pack_right,
        finish,
        /// The parts that take a [`Tile`] of each number of registers in a row.
        tile1,
        tile2,
        tile3,
        tile4,
    }

    /// One loop of a [`Product`], with the bytes between its iterations.
    Loop {
        extent,
        left,
        right,
        out,
    }

    /// A rectangle along the last loops of two groups, for a part to pack or to finish.
    Patch {
        /// The address of the position of each [`Loop`] at its corner.
        corner,
        rows,
        columns,
        /// The packed factor or the sums, and the elements between their rows.
        memory,
        stride,
        /// Where its first row and its first column are in `memory`.
        row,
        column,
        /// Flags: whether the block is the reduction's first, and its last.
        is_first,
        is_last,
    }

    /// [`TILE_ROWS`] rows by one panel, to be summed over one block of the reduction.
    Tile {
        /// The address of the address of each row of the left factor.
        left_rows,
        /// The bytes between its steps. If it has several loops of them, the address of each one's offset.
        left_steps,
        right,
        /// The bytes between the right factor's steps or, for dots, between its columns.
        right_stride,
        steps,
        columns,
        /// Where the results go.
        sums,
    }
}
