from hypothesis import settings

# The same examples on every run, and no verdict that depends on how busy the machine is.
settings.register_profile("systolica", derandomize=True, deadline=None)
settings.load_profile("systolica")
