"""Hugging Face transformers of the Llama and the BERT families. None of their files is executed.

`folder` finds the files and `architecture` reads `config.json`. `calibration` turns the float
`checkpoint` into a `quantised` model, of which `graphs` builds the parts that `inference` runs.
"""
