import importlib.util

# test_gpu.py runs on machines that have only pytest, NumPy and PyTorch.
if importlib.util.find_spec("hypothesis"):
    from hypothesis import settings

    settings.register_profile(
        "seeded", derandomize=True, deadline=None, database=None, max_examples=300
    )
    settings.load_profile("seeded")
