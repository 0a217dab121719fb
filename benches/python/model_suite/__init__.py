"""The models of `cargo xtask bench models`, and the engines that run them."""
