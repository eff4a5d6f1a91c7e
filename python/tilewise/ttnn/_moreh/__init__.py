"""The moreh ops. `ttnn.operations.moreh.X` and `ttnn.moreh_X` both name them."""
