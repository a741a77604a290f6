from tests.cli.conftest import irscope

__all__ = ["irscope"]
