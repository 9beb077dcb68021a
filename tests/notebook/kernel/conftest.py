from tests.notebook.ui.conftest import bare, kernel, kernels

__all__ = ["bare", "kernel", "kernels"]
