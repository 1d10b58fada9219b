"""One wrapper for each kernel in csrc/common/ops, under the same name.

TorchScript compiles only the `is_scripting()` branch of a wrapper, which calls the registered operator.
"""
