"""Links from Linux to an accelerator on the same chip, as in a Zynq or a Kria.

`mapped` does all that they share. `uio` and `pynq` each supply the registers, the buffer and its
cache maintenance.
"""
