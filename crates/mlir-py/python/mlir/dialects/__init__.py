"""One module a dialect: op classes and builder functions generated from TableGen, and helpers."""
