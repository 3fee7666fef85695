"""Products on PyTorch's tensors. Nothing here is imported until a call meets one."""
