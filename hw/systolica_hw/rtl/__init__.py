"""The accelerator in Amaranth. `top.Accelerator` is the whole of it."""
