from tests.support.gates import make_gate

__all__ = ["make_gate"]
