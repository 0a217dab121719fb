"""OpDSL: a `linalg` op written as an assignment between indexed tensors."""
